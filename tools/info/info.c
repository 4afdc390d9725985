/* dmafs info */
#include "tools/commands.h"
#include "tools/common/link.h"
#include "tools/common/mount_table.h"
#include "tools/info/output.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int describe_mountpoint(const struct config *config, struct error *error)
{
	const char *name = config->json ? ".info.json" : ".info";
	int fd = mount_table_open(config->path, name, error), status = 0;
	char piece[64 * KIB];
	ssize_t size;

	if (fd < 0)
		return fd;
	while ((size = read(fd, piece, sizeof(piece))) > 0)
		fwrite(piece, 1, (size_t)size, stdout);
	if (size < 0)
		status = fail(error, -errno, "cannot read %s of %s: %m", name, config->path);
	close(fd);
	return status;
}

static void put_space(struct output *output, const struct space *space)
{
	struct section section = { .facts = {
					   { "size", FACT_GAUGE, .number = space->bytes },
					   { "free", FACT_GAUGE, .number = space->free_bytes } } };

	output_group(output, "space", &section);
	section.facts[0].number = space->pool_size;
	section.facts[1] = (struct fact){ "used", FACT_GAUGE, .number = space->pool_used };
	if (space->tells_pool)
		output_group(output, "pool", &section);
	if (space->members)
		output_facts(output,
		             &(struct section){
				     .facts = { { "copies", FACT_GAUGE, .number = space->copies },
		                                { "repair", FACT_TEXT,
		                                  .text = repair_state_name(space->repair) },
		                                { "bytes_to_repair", FACT_GAUGE,
		                                  .number = space->to_repair },
		                                { "bytes_repaired", FACT_COUNTER,
		                                  .number = space->repaired } } });
}

static void put_buffer(struct output *output, const char *name, const struct attributes *attributes,
                       bool bounced)
{
	char mode[sizeof("07777")];
	const struct section section = {
		name,
		{
			{ "length", FACT_GAUGE, .number = attributes->length },
			{ "mode", FACT_TEXT, .text = mode },
			{ "served", FACT_TEXT, .text = bounced ? "bounced" : "direct" },
		}
	};

	snprintf(mode, sizeof(mode), "%04o", attributes->mode & ALLPERMS);
	output_item(output, "buffers", "buffer", &section);
}

static int put_buffers(struct output *output, struct dmafs_peer *peer)
{
	struct dmafs_attributes entry = { .struct_size = sizeof(entry) };
	struct dmafs_listing *listing = NULL;
	int status = dmafs_list(peer, "", 0, &listing);
	const char *name;

	while (!status && !dmafs_listing_next(listing, &name, &entry)) {
		struct attributes attributes;
		bool bounced;
		int found = S_ISREG(entry.mode) ? library_look_up(peer, name, &attributes, &bounced)
		                                : -ENOENT;

		if (!found)
			put_buffer(output, name, &attributes, bounced);
		else if (found != -ENOENT)
			status = found;
	}
	dmafs_listing_free(listing);
	return status;
}

static int put_peer(struct output *output, struct dmafs_peer *peer)
{
	struct transport_info transport;
	struct peer_status known;
	struct section section;
	struct space space;
	int status = library_space(peer, &space);

	if (status)
		return status;
	library_describe(peer, &known, &transport);
	section = describe_transport(&transport);
	output_facts(output, &section);
	output_facts(output, &(struct section){ .facts = { { "address", FACT_TEXT,
	                                                     .text = known.address.text } } });
	put_space(output, &space);
	if (space.members)
		status = output_members(output, peer);
	output_list(output, "buffers");
	return status ?: put_buffers(output, peer) ?: output_clients(output, peer);
}

static int visit_peer(const struct config *config, struct output *output, struct error *error)
{
	struct link link = { 0 };
	struct dmafs_peer *peer;
	char path[PATH_MAX];
	int status = link_connect(&link, &config->fabric, &config->peer, &peer, error);

	if (!status)
		status = put_peer(output, peer);
	if (status && !mount_table_find(config->path, path, error))
		error_format(error, "%s; for the mount of that name, write ./%s",
		             dmafs_last_error(), config->path);
	else if (status)
		error_format(error, "%s", dmafs_last_error());
	link_close(&link);
	return status;
}

static int describe(const struct config *config, struct error *error)
{
	bool short_of_memory = false;
	struct output output = { &short_of_memory, .object = config->json ? json_object() : NULL };
	int status;

	if (config->json && !output.object)
		return fail(error, -ENOMEM, "out of memory");
	status = config->peer.name ? visit_peer(config, &output, error)
	                           : output_file(&output, config->path, error);
	if (!status && short_of_memory)
		status = fail(error, -ENOMEM, "out of memory");
	if (!status && config->json && !json_dumpf(output.object, stdout, JSON_COMPACT))
		putchar('\n');
	json_decref(output.object);
	return status;
}

int command_info(const struct config *config, struct error *error)
{
	char path[PATH_MAX];

	/* The table comes first, since a mountpoint may not answer. */
	if (config->peer.name ||
	    (mount_table_find(config->path, path, error) && is_file_on_mount(config->path)))
		return describe(config, error);
	return describe_mountpoint(config, error);
}
