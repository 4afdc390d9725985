/* The program's own options, and the sections that hold every option. */
#include "config/loader.h"
#include "fabric/base/quantity.h"
#include "fabric/control/placement.h"

#include <errno.h>
#include <strings.h>

static int parse_cache(const char *text, void *field, struct error *error)
{
	for (enum cache_mode mode = CACHE_NONE; mode <= CACHE_AUTO; mode++) {
		if (!strcasecmp(text, cache_mode_name(mode))) {
			*(enum cache_mode *)field = mode;
			return 0;
		}
	}
	return fail(error, -EINVAL, "\"%.80s\" is not auto, none or open", text);
}

static int parse_access(const char *text, void *field, struct error *error)
{
	bool writable = !strcasecmp(text, "rw");

	if (!writable && strcasecmp(text, "ro") != 0)
		return fail(error, -EINVAL, "\"%.80s\" is neither ro nor rw", text);
	*(enum choice *)field = writable ? CHOICE_YES : CHOICE_NO;
	return 0;
}

static int parse_staging(const char *text, void *field, struct error *error)
{
	uint64_t size;
	int result = size_parse(text, &size, error);

	if (result)
		return result;
	if (size < STAGING_MIN || size > STAGING_MAX)
		return fail(error, -EINVAL, "\"%.80s\" is not between 4M and 64G", text);
	*(uint64_t *)field = size;
	return 0;
}

static int parse_capacity(const char *text, void *field, struct error *error)
{
	uint64_t size;
	int result = size_parse(text, &size, error);

	if (result)
		return result;
	if (!size)
		return fail(error, -EINVAL, "a buffer holds at least one byte");
	*(uint64_t *)field = size;
	return 0;
}

static int parse_copies(const char *text, void *field, struct error *error)
{
	uint64_t copies;

	if (!number_parse(text, COPIES_MAX, &copies) || !copies)
		return fail(error, -EINVAL, "\"%.80s\" is neither 1 nor 2", text);
	*(uint64_t *)field = copies;
	return 0;
}

static int parse_id(const char *text, void *field, struct error *error)
{
	uint64_t id;

	if (!number_parse(text, ID_UNSET - 1, &id))
		return fail(error, -EINVAL, "\"%.80s\" is not a numeric id, as id(1) prints it",
		            text);
	*(uint32_t *)field = (uint32_t)id;
	return 0;
}

/* Kept as text until the section ends, but checked now, so that a mistake gets its own line. */
static int parse_addresses(const char *text, void *field, struct error *error)
{
	int result = peers_check_addresses(text, error);

	return result ? result : option_text.parse(text, field, error);
}

static int parse_opposite(const char *text, void *field, struct error *error)
{
	int result = option_boolean.parse(text, field, error);

	if (!result)
		*(bool *)field = !*(bool *)field;
	return result;
}

static const struct option_type cache_type = { "auto|none|open", parse_cache, false };
static const struct option_type access_type = { "ro|rw", parse_access, false };
static const struct option_type staging_type = { "SIZE", parse_staging, false };
static const struct option_type capacity_type = { "SIZE", parse_capacity, false };
static const struct option_type copies_type = { "1|2", parse_copies, false };
static const struct option_type id_type = { "NUMBER", parse_id, false };
static const struct option_type addresses_type = { "HOST[:PORT]", parse_addresses, true };
static const struct option_type opposite_type = { NULL, parse_opposite, false };

#define MOUNT(field) offsetof(struct mount_settings, field)
#define DRAFT(field) offsetof(struct draft, field)
#define LOADER(field) offsetof(struct loader, field)

static const struct option_row mount_options[] = {
	{ "cache", &cache_type, MOUNT(cache), "auto",
	  "auto: under leases; open: until the next open" },
	{ "staging", &staging_type, MOUNT(staging), NULL,
	  "pinned memory (default 32M, or what memlock allows)" },
	{ "allow_offline", &option_boolean, MOUNT(allow_offline), NULL,
	  "mount even if no peer can be reached" },
	{ "ro", &option_boolean, MOUNT(read_only), NULL, "refuse every change" },
	{ "rw", &opposite_type, MOUNT(read_only), NULL, "undo ro" },
	{ "allow_other", &option_boolean, MOUNT(allow_other), NULL, "let other users in" },
	{ "uid", &id_type, MOUNT(uid), NULL, "show this user as the owner of every file" },
	{ "gid", &id_type, MOUNT(gid), NULL, "show this group as the group of every file" },
	{ "peer_root", &option_boolean, MOUNT(peer_root), NULL,
	  "show the one peer as the mountpoint itself" },
	{ "auto_unmount", &option_boolean, MOUNT(auto_unmount), NULL,
	  "unmount if the daemon is killed" },
	{ 0 },
};

static const struct option_row serve_options[] = {
	{ "keep", &option_path, offsetof(struct config, keep), NULL,
	  "the directory that holds the pool between runs" },
	{ "volume", &addresses_type, offsetof(struct config, volume), NULL,
	  "be the head of a volume of these members, a host list" },
	{ "copies", &copies_type, offsetof(struct config, server.copies), "1",
	  "with 2, a volume outlasts the death of any node" },
	{ "ready_file", &option_path, offsetof(struct config, ready_file), NULL,
	  "write HOST:PORT there once serving" },
	{ 0 },
};

static const struct option_row peer_options[] = {
	{ .name = "address", .type = &addresses_type, .offset = DRAFT(address) },
	{ .name = "key_file", .type = &option_path, .offset = DRAFT(key_file) },
	{ 0 },
};

static const struct option_row buffer_options[] = {
	{ .name = "size", .type = &capacity_type, .offset = DRAFT(size) },
	{ .name = "file", .type = &option_path, .offset = DRAFT(file) },
	{ .name = "access", .type = &access_type, .offset = DRAFT(writable) },
	{ 0 },
};

static const struct option_row region_options[] = {
	{ .name = "provider", .type = &region_provider_type, .offset = DRAFT(provider) },
	{ .name = "address", .type = &region_address_type, .offset = DRAFT(fabric_address) },
	{ .name = "rkey", .type = &region_number_type, .offset = DRAFT(key) },
	{ .name = "base", .type = &region_number_type, .offset = DRAFT(base) },
	{ .name = "size", .type = &capacity_type, .offset = DRAFT(size) },
	{ .name = "access", .type = &access_type, .offset = DRAFT(writable) },
	{ 0 },
};

const struct section_kind section_kinds[] = {
	{ "fabric", FOR_FABRIC, { { fabric_options, LOADER(config.fabric) } }, NULL },
	{ "mount",
	  FOR_MOUNT,
	  { { mount_options, LOADER(config.mount) }, { kernel_options, LOADER(kernel_flags) } },
	  NULL },
	{ "serve",
	  FOR_SERVE,
	  { { server_options, LOADER(config.server) }, { serve_options, LOADER(config) } },
	  NULL },
	{ "peer", 0, { { peer_options, LOADER(draft) } }, peers_add_draft },
	{ "buffer", 0, { { buffer_options, LOADER(draft) } }, buffers_add_draft },
	{ "region", 0, { { region_options, LOADER(draft) } }, regions_add_draft },
	{ 0 },
};

const struct section_kind *section_of_key(const char *key, const struct option_row **row,
                                          size_t *offset)
{
	for (const struct section_kind *kind = section_kinds; kind->name; kind++) {
		*row = options_find(kind->groups, key, offset);
		if (*row)
			return kind;
	}
	return NULL;
}
