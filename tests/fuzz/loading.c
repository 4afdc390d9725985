#include "tests/fuzz/loading.h"

#include "config/hostlist.h"
#include "fabric/base/address.h"
#include "fabric/base/text.h"
#include "tests/fuzz/target.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WORDS_MAX 64

static enum command command_named(const char *word)
{
	if (!strcmp(word, "unmount"))
		return COMMAND_UNMOUNT;
	if (!strcmp(word, "keygen"))
		return COMMAND_KEYGEN;
	return strcmp(word, "serve") ? COMMAND_MOUNT : COMMAND_SERVE;
}

int loading_run(struct config *config, const char *line, const void *ini, size_t size,
                struct error *error)
{
	char *words = strdup(line), *rest = words, *argv[WORDS_MAX + 1] = { 0 }, flag[64];
	int file = memfd_create("ini", MFD_CLOEXEC), argc = 0, result;

	REQUIRE(words && file >= 0);
	argv[argc++] = strsep(&rest, " ");
	if (ini) {
		REQUIRE(write(file, ini, size) == (ssize_t)size);
		snprintf(flag, sizeof(flag), "-c" LOADING_FOLDER "%d", file);
		argv[argc++] = flag;
	}
	while (rest && argc < WORDS_MAX)
		argv[argc++] = strsep(&rest, " ");
	result = config_load(config, command_named(argv[0]), argc, argv, error);
	close(file);
	free(words);
	return result;
}

unsigned loading_blamed_line(const struct error *error, const char **cause)
{
	const char *colon = strchr(error->text, ':');
	unsigned long line;
	char *end;

	*cause = error->text;
	if (strncmp(error->text, LOADING_FOLDER, strlen(LOADING_FOLDER)) || !colon)
		return 0;
	line = strtoul(colon + 1, &end, 10);
	*cause = end + strspn(end, ": ");
	return (unsigned)line;
}

struct description {
	FILE *out;
	bool faithful;
};

static void put_quoted(struct description *description, const char *before, const char *text,
                       const char *after)
{
	if (!text)
		return;
	fprintf(description->out, "%s\"%s\"%s\n", before, text, after);
	if (strpbrk(text, "\"\r\n"))
		description->faithful = false;
}

static void put_path(struct description *description, const char *before, const char *path)
{
	put_quoted(description, before, path, "");
	if (path && *path != '/')
		description->faithful = false;
}

static void put_mount(FILE *out, const struct mount_settings *mount)
{
	fprintf(out,
	        "[mount]\ncache=%s\nro=%d\nallow_other=%d\nallow_offline=%d\nauto_unmount=%d\n",
	        mount->cache == CACHE_OPEN ? "open" : "none", mount->read_only, mount->allow_other,
	        mount->allow_offline, mount->auto_unmount);
	if (mount->staging)
		fprintf(out, "staging=%" PRIu64 "\n", mount->staging);
	if (mount->uid != ID_UNSET)
		fprintf(out, "uid=%u\n", mount->uid);
	if (mount->gid != ID_UNSET)
		fprintf(out, "gid=%u\n", mount->gid);
}

static void put_members(struct description *description, const struct config *config)
{
	for (size_t i = 0; i < config->peer_count; i++) {
		const struct peer_settings *peer = &config->peers[i];

		put_quoted(description, "[peer ", peer->name, "]");
		put_quoted(description, "address=", address_format(&peer->address).text, "");
		put_path(description, "key_file=", peer->key_file);
	}
	for (size_t i = 0; i < config->buffer_count; i++) {
		const struct buffer_settings *buffer = &config->buffers[i];

		put_quoted(description, "[buffer ", buffer->name, "]");
		put_path(description, "file=", buffer->file);
		if (buffer->size)
			fprintf(description->out, "size=%" PRIu64 "\n", buffer->size);
		fprintf(description->out, "access=%s\n", buffer->writable ? "rw" : "ro");
	}
}

char *loading_describe(const struct config *config, bool *faithful)
{
	const struct server_settings *server = &config->server;
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	struct description description = { out, true };

	REQUIRE(out);
	fprintf(out, "[fabric]\ntimeout=%" PRIu64 ".%09" PRIu64 "\n",
	        config->fabric.timeout / SECOND, config->fabric.timeout % SECOND);
	put_quoted(&description, "provider=", config->fabric.provider, "");
	put_quoted(&description, "domain=", config->fabric.domain, "");
	put_path(&description, "key_file=", config->fabric.key_file);
	put_mount(out, &config->mount);
	fprintf(out, "[serve]\nlisten=%s\npool=%" PRIu64 "\n", address_format(&server->listen).text,
	        server->pool);
	if (server->data_ports.first)
		fprintf(out, "data_ports=%u-%u\n", server->data_ports.first,
		        server->data_ports.last);
	put_path(&description, "read_key_file=", server->read_key_file);
	put_path(&description, "keep=", config->keep);
	put_path(&description, "ready_file=", config->ready_file);
	put_members(&description, config);
	REQUIRE(!fclose(out));
	if (faithful)
		*faithful = description.faithful;
	return text;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Sorts `names`. */
static void require_usable_names(const char **names, size_t count)
{
	qsort(names, count, sizeof(*names), compare_names);
	for (size_t i = 0; i < count; i++)
		REQUIRE(!name_check(names[i]) && (!i || strcmp(names[i - 1], names[i])));
}

static void require_valid_members(const struct config *config)
{
	const char **names = calloc(config->peer_count + config->buffer_count + 1, sizeof(*names));

	REQUIRE(names && config->peer_count <= PEERS_MAX);
	for (size_t i = 0; i < config->peer_count; i++) {
		const struct peer_settings *peer = &config->peers[i];

		REQUIRE(peer->name[0] != '.' && peer->address.host[0] && peer->address.port);
		names[i] = peer->name;
	}
	require_usable_names(names, config->peer_count);
	for (size_t i = 0; i < config->buffer_count; i++) {
		const struct buffer_settings *buffer = &config->buffers[i];

		REQUIRE(buffer->file ? *buffer->file && !buffer->size : buffer->size);
		REQUIRE(buffer->size <= INT64_MAX);
		names[i] = buffer->name;
	}
	require_usable_names(names, config->buffer_count);
	free(names);
}

void loading_require_valid(const struct config *config)
{
	const struct port_range *ports = &config->server.data_ports;
	uint64_t staging = config->mount.staging;

	REQUIRE(config->fabric.provider && *config->fabric.provider);
	REQUIRE(config->fabric.timeout >= TIMEOUT_MIN && config->fabric.timeout <= TIMEOUT_MAX);
	REQUIRE(!staging || (staging >= STAGING_MIN && staging <= STAGING_MAX));
	REQUIRE(ports->first <= ports->last && (ports->first || !ports->last));
	REQUIRE(config->server.listen.host[0] && config->server.pool <= INT64_MAX);
	require_valid_members(config);
}
