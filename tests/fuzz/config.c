/* Flags, option lists and INI files. */
#include "config/ini_reader.h"
#include "fabric/base/options.h"
#include "tests/fuzz/loading.h"
#include "tests/fuzz/target.h"

#include <errno.h>
#include <string.h>

/* A -c among the fuzzer's words would read whatever file of this machine they happen to name. */
static bool may_name_a_file(const char *line)
{
	for (const char *at = line; (at = strstr(at, " -")); at++)
		if (at[1 + strspn(at + 1, "-fh")] == 'c')
			return true;
	return false;
}

static void require_described_as(const struct config *config, const char *expected)
{
	char *text = loading_describe(config, NULL);

	REQUIRE(!strcmp(text, expected));
	free(text);
}

static void check_round_trip(const struct config *config, const char *text)
{
	const char *line = config->peer_count ? "mount /mnt" : "serve";
	struct config again;
	struct error error;

	/* A short host list can be too much to write out. */
	if (strlen(text) > INI_FILE_MAX)
		return;
	REQUIRE(!loading_run(&again, line, text, strlen(text), &error));
	require_described_as(&again, text);
	config_free(&again);
}

/* Adds a byte-order mark, and an indent and CRLF to each line, none of which means anything. */
static char *restyle(const char *ini, size_t size, size_t *styled_size, unsigned *lines)
{
	char *styled = NULL;
	FILE *out = open_memstream(&styled, styled_size);

	REQUIRE(out);
	fputs("\xef\xbb\xbf", out);
	*lines = 1;
	for (size_t i = 0; i < size; i++) {
		if (ini[i] != '\r' && ini[i] != '\n') {
			fputc(ini[i], out);
			continue;
		}
		i += ini[i] == '\r' && i + 1 < size && ini[i + 1] == '\n';
		/* A byte-order mark counts as one only at the very start of a line. */
		fputs(i + 1 < size && ini[i + 1] == '\xef' ? "\r\n" : "\r\n \t", out);
		++*lines;
	}
	REQUIRE(!fclose(out));
	return styled;
}

static bool check_load(const char *line, const char *ini, size_t size)
{
	struct error error = { "" }, styled_error = { "" };
	struct config config, styled_config;
	size_t styled_size;
	unsigned lines;
	char *styled = restyle(ini, size, &styled_size, &lines);
	int result = loading_run(&config, line, ini, size, &error);
	const char *cause;

	REQUIRE(result ==
	        loading_run(&styled_config, line, ini ? styled : NULL, styled_size, &styled_error));
	if (result) {
		REQUIRE(result == -EINVAL && !strcmp(error.text, styled_error.text));
		REQUIRE(loading_blamed_line(&error, &cause) <= lines && *cause);
	} else if (!config.help) {
		bool faithful;
		char *text = loading_describe(&config, &faithful);

		loading_require_valid(&config);
		require_described_as(&styled_config, text);
		if (faithful && (config.peer_count || config.buffer_count || config.server.pool))
			check_round_trip(&config, text);
		free(text);
	}
	config_free(&config);
	config_free(&styled_config);
	free(styled);
	return !result;
}

/* What the library takes by itself, serve takes after -o, with the same meaning. */
static void check_library(char *list)
{
	static const struct option_group groups[] = {
		{ fabric_options, offsetof(struct config, fabric) },
		{ server_options, offsetof(struct config, server) },
		{ 0 },
	};
	char name[] = "serve", buffer[] = "--buffer=a=1", flag[] = "-o";
	char *argv[] = { name, buffer, flag, list, NULL };
	struct config library = { 0 }, program;
	struct error error = { "" };
	int result;

	REQUIRE(!options_init(groups, &library, &error));
	result = options_parse(groups, &library, list, &error);
	REQUIRE(!result || (result == -EINVAL && *error.text));
	loading_require_valid(&library);
	if (!result) {
		struct config view;
		char *text;

		REQUIRE(!config_load(&program, COMMAND_SERVE, 4, argv, &error));
		view = program;
		view.fabric = library.fabric;
		view.server = library.server;
		text = loading_describe(&view, NULL);
		require_described_as(&program, text);
		free(text);
		config_free(&program);
	}
	options_free(groups, &library);
}

bool fuzz_config(const uint8_t *data, size_t size)
{
	const char *text = (const char *)data, *newline = memchr(text, '\n', size);
	size_t length = newline ? (size_t)(newline - text) : size;
	char *line = strndup(text, length), *last_word;
	bool accepted;

	REQUIRE(line);
	accepted = !may_name_a_file(line) &&
	           check_load(line, newline ? newline + 1 : NULL, newline ? size - length - 1 : 0);
	last_word = strrchr(line, ' ');
	check_library(last_word ? last_word + 1 : line);
	free(line);
	return accepted;
}
