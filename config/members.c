/* The peers of a mount and the buffers of a peer, whether from the file or the command line. */
#include "config/hostlist.h"
#include "config/loader.h"
#include "fabric/base/address.h"
#include "fabric/base/array.h"
#include "fabric/base/hash.h"
#include "fabric/base/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A name in use. */
struct claim {
	size_t index;  /* in the config's array */
	unsigned line; /* 0: the command line */
	UT_hash_handle hh;
	char name[];
};

static const char *name_fault(const char *name)
{
	switch (name_check(name) ?: text_check(name)) {
	case 0:
		return NULL;
	case -ENAMETOOLONG:
		return "is longer than 255 bytes";
	case -EILSEQ:
		return "is not UTF-8";
	default:
		return "cannot be a file's name: it is empty, . or .., or has a slash";
	}
}

/*
 * Gives the index for `name`: that of the file's entry which the command line replaces, or else
 * the next free one.
 */
static int claim_name(struct claim **claims, const char *what, const char *name, unsigned line,
                      size_t *index, struct error *error)
{
	const char *fault = name_fault(name);
	size_t length = strlen(name);
	struct claim *claim;

	if (fault)
		return fail(error, -EINVAL, "the %s name \"%.80s\" %s", what, name, fault);
	HASH_FIND(hh, *claims, name, length, claim);
	if (claim && line)
		return fail(error, -EINVAL, "the %s name \"%s\" is used twice, first on line %u",
		            what, name, claim->line);
	if (claim && !claim->line)
		return fail(error, -EINVAL,
		            "the %s name \"%s\" is used twice; give each its own NAME=", what,
		            name);
	if (!claim) {
		claim = calloc(1, sizeof(*claim) + length + 1);
		if (!claim)
			return fail(error, -ENOMEM, "out of memory");
		memcpy(claim->name, name, length + 1);
		claim->index = HASH_COUNT(*claims);
		if (!hash_add(hh, *claims, claim->name, length, claim)) {
			free(claim);
			return fail(error, -ENOMEM, "out of memory");
		}
	}
	claim->line = line;
	*index = claim->index;
	return 0;
}

void claims_free(struct claim **claims)
{
	hash_free_all(*claims);
}

/* Returns the array with a zeroed element after its `count`, or NULL. It doubles when full. */
static void *extend(void *array, size_t count, size_t size)
{
	char *grown = array_grow(array, count, size);

	if (grown)
		memset(grown + count * size, 0, size);
	return grown;
}

static int parse_peer_address(const char *text, struct address *address, struct error *error)
{
	int result = address_parse(text, address, error);

	if (!result && !address->port)
		return fail(error, -EINVAL,
		            "\"%s\": a peer cannot have port 0; give the port that it listens on",
		            text);
	return result;
}

int peers_check_addresses(const char *text, struct error *error)
{
	struct hostlist list;
	struct address address;
	int result = hostlist_expand(&list, text, error);

	for (size_t i = 0; !result && i < list.count; i++)
		result = parse_peer_address(list.items[i], &address, error);
	hostlist_free(&list);
	return result;
}

/* Gives the entry for a name at the top of the mount, which peers and regions share. */
static int claim_peer(struct loader *loader, const char *name, struct peer_settings **claimed,
                      struct error *error)
{
	struct config *config = &loader->config;
	struct peer_settings *peer;
	size_t index;
	int result;

	if (*name == '.')
		return fail(error, -EINVAL,
		            "the peer name \"%s\" starts with a dot, as only status files may",
		            name);
	result = claim_name(&loader->peer_names, "peer", name, loader->line, &index, error);
	if (result)
		return result;
	if (index == PEERS_MAX)
		return fail(error, -EINVAL, "there are more than %d peers, the limit for a mount",
		            PEERS_MAX);
	if (index == config->peer_count) {
		peer = extend(config->peers, index, sizeof(*peer));
		if (!peer)
			return fail(error, -ENOMEM, "out of memory");
		config->peers = peer;
		config->peer_count++;
	}
	peer = &config->peers[index];
	free(peer->region);
	peer->region = NULL;
	*claimed = peer;
	return option_text.parse(name, &peer->name, error);
}

static int add_peer(struct loader *loader, const char *name, const char *where, struct error *error)
{
	struct peer_settings *peer;
	struct address address;
	int result = parse_peer_address(where, &address, error);

	if (!result)
		result = claim_peer(loader, name, &peer, error);
	if (result)
		return result;
	peer->address = address;
	if (loader->draft.key_file)
		result = option_text.parse(loader->draft.key_file, &peer->key_file, error);
	return result;
}

int peers_add_region(struct loader *loader, const char *name, struct region_settings *region,
                     struct error *error)
{
	struct peer_settings *peer;
	int result = claim_peer(loader, name, &peer, error);

	if (result)
		free(region);
	else
		peer->region = region;
	return result;
}

/* Both are host lists, and are paired in order. */
static int add_peers(struct loader *loader, const char *name_list, const char *address_list,
                     struct error *error)
{
	struct hostlist names = { 0 }, addresses;
	int result = hostlist_expand(&addresses, address_list, error);

	if (!result)
		result = hostlist_expand(&names, name_list, error);
	if (!result && names.count != addresses.count)
		result = fail(
			error, -EINVAL,
			"each peer needs one name and one address, but \"%.80s\" gives %zu and "
			"\"%.80s\" gives %zu",
			name_list, names.count, address_list, addresses.count);
	for (size_t i = 0; !result && i < names.count; i++)
		result = add_peer(loader, names.items[i], addresses.items[i], error);
	hostlist_free(&names);
	hostlist_free(&addresses);
	return result;
}

static int add_item(struct loader *loader, char *item, struct error *error)
{
	char *address = strchr(item, '=');

	if (!address)
		return add_peers(loader, item, item, error);
	if (address == item || !address[1])
		return fail(error, -EINVAL, "\"%.80s\" is not [NAME=]HOST[:PORT]", item);
	*address++ = '\0';
	return add_peers(loader, item, address, error);
}

int peers_add_operand(struct loader *loader, const char *operand, struct error *error)
{
	const char *at = operand;
	int result;

	do {
		const char *end = hostlist_item_end(at);
		char *item;

		if (end == at)
			return fail(error, -EINVAL, "\"%.80s\": a peer is missing", operand);
		item = strndup(at, (size_t)(end - at));
		result = item ? add_item(loader, item, error)
		              : fail(error, -ENOMEM, "out of memory");
		free(item);
		at = end;
	} while (!result && *at++);
	return result;
}

int config_find_peer(const struct config *config, const char *typed, struct peer_settings *peer,
                     struct error *error)
{
	const char *equals = strchr(typed, '=');
	const char *host = equals ? equals + 1 : typed;

	for (size_t i = 0; i < config->peer_count; i++) {
		if (strcmp(config->peers[i].name, typed) != 0)
			continue;
		if (config->peers[i].region)
			return fail(error, -EINVAL, "%s is a region, which only a mount can reach",
			            typed);
		*peer = config->peers[i];
		return 0;
	}
	if (strchr(host, ',') || (*host != '[' && strchr(host, '[')))
		return fail(error, -EINVAL, "\"%.80s\" is a list; give one peer, as HOST[:PORT]",
		            typed);
	*peer = (struct peer_settings){ .name = (char *)host };
	return parse_peer_address(peer->name, &peer->address, error);
}

int peers_add_draft(struct loader *loader, const char *name, struct error *error)
{
	return add_peers(loader, name, loader->draft.address ? loader->draft.address : name, error);
}

int buffers_add_draft(struct loader *loader, const char *name, struct error *error)
{
	struct config *config = &loader->config;
	struct draft *draft = &loader->draft;
	struct buffer_settings *buffer;
	size_t index;
	int result = claim_name(&loader->buffer_names, "buffer", name, loader->line, &index, error);

	if (result)
		return result;
	if (!draft->size == !draft->file)
		return fail(error, -EINVAL, "the buffer \"%s\" needs either size or file%s", name,
		            draft->file ? ", not both" : "");
	if (index == config->buffer_count) {
		buffer = extend(config->buffers, index, sizeof(*buffer));
		if (!buffer)
			return fail(error, -ENOMEM, "out of memory");
		config->buffers = buffer;
		config->buffer_count++;
	}
	buffer = &config->buffers[index];
	buffer->size = draft->size;
	buffer->writable =
		draft->writable == CHOICE_UNSET ? !draft->file : draft->writable == CHOICE_YES;
	free(buffer->file);
	buffer->file = draft->file;
	draft->file = NULL;
	return option_text.parse(name, &buffer->name, error);
}
