/* What a reload does to a mount. A peer whose settings have changed is dropped and added anew. */
#include "tools/reload/reload.h"

#include "fabric/control/key.h"
#include "fs/fs.h"
#include "tools/common/daemon.h"

#include <string.h>

static bool same_region(const struct region_settings *one, const struct region_settings *other)
{
	return !strcmp(one->provider, other->provider) &&
	       one->address.size == other->address.size &&
	       !memcmp(one->address.bytes, other->address.bytes, one->address.size) &&
	       one->key == other->key && one->base == other->base && one->size == other->size &&
	       one->writable == other->writable;
}

static bool same_peer(const struct peer_settings *one, const struct peer_settings *other)
{
	if (strcmp(one->name, other->name) != 0)
		return false;
	if (one->region || other->region)
		return one->region && other->region && same_region(one->region, other->region);
	return !strcmp(one->address.host, other->address.host) &&
	       one->address.port == other->address.port &&
	       same_text(one->key_file, other->key_file);
}

static bool has_peer(const struct config *config, const struct peer_settings *peer)
{
	for (size_t i = 0; i < config->peer_count; i++)
		if (same_peer(&config->peers[i], peer))
			return true;
	return false;
}

static const char *kind_of(const struct peer_settings *peer)
{
	return peer->region ? "region" : "peer";
}

static int add_peer(const struct reload *reload, struct fs *fs, const struct peer_settings *peer,
                    struct error *error)
{
	const char *key_file = peer->key_file ? peer->key_file : reload->first->fabric.key_file;
	char default_key[PATH_MAX];
	int status = key_file || peer->region ? 0 : key_default_path(default_key, error);

	if (!status && !peer->region)
		status = reload_reach(reload, key_file ? key_file : default_key, error);
	if (!status)
		status = fs_add_peer(fs, peer, error);
	if (status && !peer->region)
		error_format(error, "peer %s: %s", peer->name, error->text);
	return status;
}

/* Of two with one name, the first is the one that is being replaced. */
static struct peer *first_named(const struct client *client, const char *name)
{
	size_t i = 0;

	while (strcmp(peer_status(client_peer(client, i))->name, name) != 0)
		i++;
	return client_peer(client, i);
}

int reload_peers(const struct reload *reload, struct fs *fs, struct client *client,
                 const struct config *next, struct error *error)
{
	const struct config *running = reload_running(reload);
	int status = 0;

	if (reload->first->mount.peer_root &&
	    (next->peer_count != 1 || !has_peer(running, next->peers)))
		return fail(error, -EINVAL, "with peer_root, the peer cannot change");
	/* Only adding can fail, and it can be undone unseen, since the loop does not run. */
	for (size_t i = 0; i < next->peer_count && !status; i++)
		if (!has_peer(running, &next->peers[i]))
			status = add_peer(reload, fs, &next->peers[i], error);
	while (status && client_peer_count(client) > running->peer_count)
		fs_drop_peer(fs, client_peer(client, running->peer_count));
	if (status)
		return status;

	for (size_t i = 0; i < running->peer_count; i++) {
		const struct peer_settings *peer = &running->peers[i];

		if (has_peer(next, peer))
			continue;
		fs_drop_peer(fs, first_named(client, peer->name));
		log_print(&program_log, LOG_NOTICE,
		          "%s %s is dropped: files that were open on it are stale", kind_of(peer),
		          peer->name);
	}
	for (size_t i = 0; i < next->peer_count; i++)
		if (!has_peer(running, &next->peers[i]))
			log_print(&program_log, LOG_INFO, "%s %s is added",
			          kind_of(&next->peers[i]), next->peers[i].name);
	return 0;
}
