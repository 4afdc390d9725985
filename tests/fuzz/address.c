/* HOST[:PORT], host lists, and the PEER operand that is made of both. */
#include "fabric/base/address.h"
#include "config/hostlist.h"
#include "tests/fuzz/loading.h"
#include "tests/fuzz/target.h"

#include <errno.h>
#include <string.h>

static bool same_address(const struct address *a, const struct address *b)
{
	return a->port == b->port && !strcmp(a->host, b->host);
}

static void check_address(const char *text)
{
	const struct address before = { "untouched", 1 };
	struct address address = before, again;
	struct error error = { "" };
	int result = address_parse(text, &address, &error);

	if (result) {
		REQUIRE(result == -EINVAL && *error.text && same_address(&address, &before));
		return;
	}
	REQUIRE(*address.host && memchr(address.host, '\0', sizeof(address.host)));
	REQUIRE(strstr(text, address.host) == text + (*text == '['));
	REQUIRE(!strpbrk(address.host, "[]/,= \n"));
	REQUIRE(!address_parse(address_format(&address).text, &again, &error));
	REQUIRE(same_address(&address, &again));
}

/* Nothing is left to expand, so the items, written out, give themselves. */
static void check_expanded(const struct hostlist *list)
{
	struct hostlist again;
	struct error error;
	char *joined = NULL;
	size_t size;
	FILE *out = open_memstream(&joined, &size);

	REQUIRE(out && list->count >= 1 && list->count <= PEERS_MAX);
	for (size_t i = 0; i < list->count; i++)
		fprintf(out, "%s%s", i ? "," : "", list->items[i]);
	REQUIRE(!fclose(out));
	REQUIRE(!hostlist_expand(&again, joined, &error) && again.count == list->count);
	for (size_t i = 0; i < list->count; i++)
		REQUIRE(*list->items[i] && !strcmp(list->items[i], again.items[i]));
	hostlist_free(&again);
	free(joined);
}

/* Without NAME=, the peers are the list's items, each named as typed. */
static void check_peers_match(const struct config *config, const struct hostlist *list)
{
	struct address address;
	struct error error;

	REQUIRE(config->peer_count == list->count);
	for (size_t i = 0; i < list->count; i++) {
		REQUIRE(!strcmp(config->peers[i].name, list->items[i]));
		REQUIRE(!address_parse(list->items[i], &address, &error));
		REQUIRE(same_address(&address, &config->peers[i].address));
	}
}

bool fuzz_address(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	char name[] = "mount", last_flag[] = "--", mountpoint[] = "/mnt";
	char *argv[] = { name, last_flag, text, mountpoint, NULL };
	struct error error = { "" };
	struct hostlist list;
	struct config config;
	int result;

	REQUIRE(text);
	check_address(text);
	result = hostlist_expand(&list, text, &error);
	REQUIRE(!result || (result == -EINVAL && *error.text));
	if (!result)
		check_expanded(&list);

	error.text[0] = '\0';
	result = config_load(&config, COMMAND_MOUNT, 4, argv, &error);
	REQUIRE(result ? result == -EINVAL && *error.text : config.peer_count);
	if (!result)
		loading_require_valid(&config);
	if (!result && !strchr(text, '='))
		check_peers_match(&config, &list);
	config_free(&config);
	hostlist_free(&list);
	free(text);
	return !result;
}
