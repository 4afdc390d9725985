/*
 * The text of .info.
 *
 * Each lookup makes a new inode with its own text. So an open file is one snapshot, and its size
 * is right for the tools that trust stat.
 */
#include "fs/internal.h"

#include "fabric/base/text.h"

#include <inttypes.h>
#include <stdarg.h>

struct page {
	FILE *out;
	const char *peer; /* whose keys are being written, or NULL */
};

static void PRINTF_LIKE(3, 4) put(const struct page *page, const char *key, const char *format, ...)
{
	char value[sizeof(struct error)], escaped[ESCAPED_SIZE(sizeof(value))];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(value, sizeof(value), format, arguments);
	va_end(arguments);
	if (page->peer)
		fprintf(page->out, "peer.%s.", text_escape(escaped, sizeof(escaped), page->peer));
	fprintf(page->out, "%s: %s\n", key, text_escape(escaped, sizeof(escaped), value));
}

static void put_flag(const struct page *page, const char *key, bool value)
{
	put(page, key, "%s", value ? "true" : "false");
}

static void put_number(const struct page *page, const char *key, uint64_t value)
{
	put(page, key, "%" PRIu64, value);
}

static void put_transport(const struct page *page, const struct transport_info *info)
{
	put(page, "provider", "%s", info->provider);
	put_number(page, "addr_format", info->address_format);
	put(page, "mr_mode", "%s", info->mr_mode);
	put(page, "caps", "%s", info->caps);
	put_flag(page, "requires_local_mr", info->requires_local_mr);
	put_flag(page, "uses_virtual_addressing", info->uses_virtual_addressing);
}

static void put_peer(FILE *out, const struct peer_status *peer)
{
	const struct page page = { out, peer->name };

	put(&page, "state", "%s", peer_state_name(peer->state));
	put(&page, "address", "%s", peer->address.text);
	if (peer->transport)
		put_transport(&page, peer->transport);
	put(&page, "last_error", "%s", *peer->last_error.text ? peer->last_error.text : "none");
	put_number(&page, "reads", peer->reads);
	put_number(&page, "writes", peer->writes);
	put_number(&page, "read_bytes", peer->read_bytes);
	put_number(&page, "written_bytes", peer->written_bytes);
	put_number(&page, "messages", peer->messages);
	put_number(&page, "errors", peer->errors);
	put_number(&page, "reconnects", peer->reconnects);
}

static void put_all(FILE *out, const struct fs *fs)
{
	const struct transport_info *transport = client_transport(fs->client);
	const struct staging *staging = client_staging(fs->client);
	/* The slot that this very request came in does not count as in use. */
	size_t free_slots = staging->free_count + 1;
	const struct page page = { out, NULL };

	put_transport(&page, transport);
	put(&page, "version", "%s", DMAFS_VERSION);
	put(&page, "transport_version", "%s", transport->version);
	put(&page, "fabric", "%s", transport->fabric);
	put(&page, "domain", "%s", transport->domain);
	if (*transport->config)
		put(&page, "transport_config", "%s", transport->config);
	put(&page, "cache", "%s", fs->settings.cache == CACHE_OPEN ? "open" : "none");
	put_number(&page, "staging.size", staging->region.size);
	put_flag(&page, "staging.pinned", staging->pinned);
	put_number(&page, "staging.slots", staging->count);
	put_number(&page, "staging.free", free_slots);
	put_number(&page, "staging.pending", staging->count - free_slots);
	for (size_t i = 0; i < client_peer_count(fs->client); i++)
		put_peer(out, peer_status(client_peer(fs->client, i)));
}

struct inode *info_snapshot(struct fs *fs)
{
	struct inode *inode = inode_get(fs, NULL, ++fs->snapshots);
	FILE *out = inode ? open_memstream(&inode->text, &inode->text_size) : NULL;

	if (out) {
		inode->number = NUMBER_INFO;
		clock_gettime(CLOCK_REALTIME, &inode->made);
		put_all(out, fs);
		if (!fclose(out))
			return inode;
	}
	if (inode)
		inode_forget(fs, inode, 1);
	return NULL;
}
