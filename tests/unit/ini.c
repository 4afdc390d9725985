/* INI files as people write them, and the places where a reader might lose text. */
#include "config/ini_reader.h"
#include "tests/unit/loaded.h"

static const char clean[] = "[fabric]\nprovider = verbs;ofi_rxm\n[mount]\nallow_other = yes\n"
			    "[peer Node]\naddress = [::1]:9\nkey_file = /a b#c\n"
			    "[buffer big]\nsize = 1536M\n";

static void the_clean_file(void **state UNUSED)
{
	struct config config = load("mount /mnt", clean);

	assert_string_equal(config.fabric.provider, "verbs;ofi_rxm");
	assert_true(config.mount.allow_other);
	assert_int_equal(config.peer_count, 1);
	assert_string_equal(config.peers[0].name, "Node");
	assert_string_equal(config.peers[0].address.host, "::1");
	assert_string_equal(config.peers[0].key_file, "/a b#c");
	assert_int_equal(config.buffer_count, 1);
	assert_int_equal(config.buffers[0].size, 1536 * MIB);
	assert_true(config.buffers[0].writable);
	config_free(&config);
}

static char *describe(const char *ini)
{
	struct config config = load("serve", ini);
	char *text = loading_describe(&config, NULL);

	config_free(&config);
	return text;
}

/* Replaces every `from` in the clean file, and expects nothing to change. */
static void assert_means_the_same(const char *from, const char *to)
{
	char *expected = describe(clean), *ini = NULL, *found;
	const char *rest = clean;
	size_t size;
	FILE *out = open_memstream(&ini, &size);

	assert_non_null(strstr(clean, from));
	for (const char *at; (at = strstr(rest, from)); rest = at + strlen(from))
		fprintf(out, "%.*s%s", (int)(at - rest), rest, to);
	fputs(rest, out);
	fclose(out);
	found = describe(ini);
	assert_string_equal(found, expected);
	free(found);
	free(expected);
	free(ini);
}

static void habits_change_nothing(void **state UNUSED)
{
	static const char *const habits[][2] = {
		{ "\n", "\r\n" },
		{ "\n", "\r" },
		{ "\n", "\n \t" },
		{ "\n", "  \n\n" },
		{ "\n", " ; it's a \"comment\" = [x]\n" },
		{ "\n", "\t# caf\xe9\n" },
		{ "\n", "\n  ; size = 1\n#[peer other]\n" },
		{ "M\n", "M" },
		{ "[fabric]", "\xef\xbb\xbf[fabric]" },
		{ "[mount]", "\xef\xbb\xbf[MOUNT]" },
		{ "[mount]", "[serve]\n[fabric]\n[ Mount ]" },
		{ "[peer Node]", "[Peer  \"Node\" ]" },
		{ "[mount]", "[mount]\nx-rack #2 = left" },
		{ " = ", "=" },
		{ " = ", ": " },
		{ " = ", "\xc2\xa0=\xc2\xa0" },
		{ "allow_other", "Allow-Other" },
		{ "yes", "On" },
		{ "yes", "\"true\"" },
		{ "verbs;ofi_rxm", "VERBS;ofi_rxm" },
		{ "/a b#c", "'/a b#c' # quoted" },
		{ "1536M", "1.5g" },
		{ "1536M", "1.5 GiB" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(habits); i++)
		assert_means_the_same(habits[i][0], habits[i][1]);
}

static void quotes_keep_everything(void **state UNUSED)
{
	struct config config =
		load("serve", "[buffer ' a ; ]b ']\nfile = \"/it's ; #\xc2\xa0\\\" ; c");

	assert_string_equal(config.buffers[0].name, " a ; ]b ");
	assert_string_equal(config.buffers[0].file, "/it's ; #\xc2\xa0\\");
	config_free(&config);
}

static void long_names_and_lines_are_kept_whole(void **state UNUSED)
{
	char ini[4096], name[256], path[512];

	/* Common readers cut a section's name at 49 bytes, and a line at 199. */
	for (int length = 40; length <= 255; length++) {
		struct config config;

		snprintf(name, sizeof(name), "%0*d", length, 2);
		snprintf(path, sizeof(path), "/%0*d", length, 3);
		snprintf(ini, sizeof(ini),
		         ";%*s size = 9\n[buffer %0*d]\nsize%*s= 1\n[buffer %s]\nfile = %s ; end\n",
		         length, "", length, 1, length, "", name, path);
		config = load("serve", ini);
		assert_int_equal(config.buffer_count, 2);
		assert_int_equal(config.buffers[0].size, 1);
		assert_string_equal(config.buffers[1].name, name);
		assert_string_equal(config.buffers[1].file, path);
		config_free(&config);
	}
}

static void peer_sections_take_host_lists(void **state UNUSED)
{
	struct config config =
		load("mount /mnt", "[peer node[01-16]]\n[peer [::1]:9]\n[peer a, b]\n"
	                           "address = ib[1-2]:7\nkey_file = /k\n[peer last]");

	assert_int_equal(config.peer_count, 20);
	assert_string_equal(config.peers[15].name, "node16");
	assert_string_equal(config.peers[15].address.host, "node16");
	assert_string_equal(config.peers[16].address.host, "::1");
	assert_string_equal(config.peers[18].name, "b");
	assert_string_equal(config.peers[18].address.host, "ib2");
	assert_string_equal(config.peers[17].key_file, "/k");
	assert_string_equal(config.peers[18].key_file, "/k");
	assert_null(config.peers[19].key_file);
	config_free(&config);
}

static void relative_paths_start_at_the_file(void **state UNUSED)
{
	struct config config =
		load("serve --ready-file r",
	             "[fabric]\nkey_file = keys/k\ndomain = d\n[buffer a]\nfile = ../f");

	assert_string_equal(config.fabric.key_file, LOADING_FOLDER "keys/k");
	assert_string_equal(config.buffers[0].file, LOADING_FOLDER "../f");
	assert_false(config.buffers[0].writable);
	assert_string_equal(config.fabric.domain, "d");
	assert_string_equal(config.ready_file, "r");
	config_free(&config);
}

static void mistakes_give_line_and_cause(void **state UNUSED)
{
	static const struct {
		const char *ini;
		unsigned line;
		const char *words;
	} cases[] = {
		{ "\r\n\r\n[fabirc]", 3,
		  "unknown section \"fabirc\"; the nearest known name is fabric" },
		{ "[]", 1, "unknown section" },
		{ "[peer]", 1, "[peer NAME]" },
		{ "[mount a]", 1, "takes no name" },
		{ "[peer n[1-2]", 1, "closing ] is missing" },
		{ "[peer a] address = b", 1, "a line of its own" },
		{ "[peer a ; b]", 1, "comment" },
		{ "timeout = 1", 1, "timeout belongs in a [fabric] section" },
		{ "[mount]\ntimeout = 1", 2, "timeout belongs in a [fabric] section" },
		{ "[mount]\ntimout = 1", 2, "the nearest known name is timeout, in [fabric]" },
		{ "[peer a]\nadress = b", 2, "the nearest known name is address" },
		{ "[mount]\nro\nnonsense = 1", 2, "\"ro\" is not KEY = VALUE" },
		{ "[fabric]\nprovider = verbs\n  +tcp", 3, "is not KEY = VALUE" },
		{ "[mount]\nro ; note: x", 2, "is not KEY = VALUE" },
		{ "[fabric]\n= 1", 2, "is not KEY = VALUE" },
		{ "[fabric]\ndomain = ; none", 2, "domain needs a value" },
		{ "[fabric]\nkey_file = ''", 2, "key_file needs a value" },
		{ "[fabric]\ndomain = \"a", 2, "closing quote is missing" },
		{ "[fabric]\ndomain = \"a\" b", 2, "after the closing quote" },
		{ "[fabric]\ndomain = \u201ca\u201d", 2, "curly" },
		{ "[fabric]\nkey_file = ~/k", 2, "~ is not expanded" },
		{ "[fabric]\nkey_file = $HOME/k", 2, "$ is not expanded" },
		{ "[fabric]\ntimeout = 1\nTIMEOUT = 1", 3, "already set by line 2" },
		{ "[serve]\npool = 1\n[peer a]\n[serve]\npool = 2", 5, "already set by line 2" },
		{ "[mount]\nro = yes\nrw = yes", 3, "already set by line 2" },
		{ "[peer a]\naddress = b\naddress = c", 3, "already set by line 2" },
		{ "[peer n[1-3]]\n[peer n2]\n\n", 2, "used twice, first on line 1" },
		{ "[peer a]\n\naddress = b:0", 3, "port 0" },
		{ "[peer a]\n\naddress = b c", 3, "is not HOST[:PORT]" },
		{ "[peer n[1-2]]\naddress = b", 1, "one name and one address" },
		{ "[peer .a]\naddress = b", 1, "starts with a dot" },
		{ "[buffer a]\n\n[buffer b]\nsize = 1", 1, "needs either size or file" },
		{ "[buffer a]\nsize = 1\nfile = /f", 1, "not both" },
		{ "[buffer a]\nsize = 1,5G", 2, "not a size" },
		{ "[buffer a]\nsize = 1\naccess = w", 3, "neither ro nor rw" },
		{ "[buffer a]\nsize = 1\n[buffer a]\nsize = 1", 3, "used twice" },
		{ "[buffer caf\xe9]\nsize = 1", 1, "not UTF-8" },
	};

	/* Both commands check every section, also those that only the other one uses. */
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_refused("mount z /mnt", cases[i].ini, cases[i].line, cases[i].words);
		assert_refused("serve --pool 1M", cases[i].ini, cases[i].line, cases[i].words);
	}
}

static void assert_outcome(const char *line, const void *ini, size_t size, int expected,
                           const char *words)
{
	struct config config;
	struct error error = { "" };

	assert_int_equal(loading_run(&config, line, ini, size, &error), expected);
	if (!strstr(error.text, words))
		fail_msg("wanted <%s>, got <%s>", words, error.text);
	config_free(&config);
}

static void unreadable_files_are_not_wrong_calls(void **state UNUSED)
{
	assert_outcome("serve -c /proc/self/none", NULL, 0, -ENOENT, "cannot read /proc/self/none");
	assert_outcome("serve -c /", NULL, 0, -EISDIR, "cannot read /");
}

static void sizes_and_encodings_are_limited(void **state UNUSED)
{
	static const char serve[] = "serve --pool 1M", utf16[] = "\xff\xfe[\0m\0";
	char *text = test_malloc(INI_FILE_MAX + 1);

	memset(text, '\n', INI_FILE_MAX + 1);
	assert_outcome(serve, text, INI_FILE_MAX, 0, "");
	assert_outcome(serve, text, INI_FILE_MAX + 1, -EINVAL, "larger than 1 MiB");
	memset(text + 1, '#', INI_LINE_MAX + 1);
	assert_outcome(serve, text, 1 + INI_LINE_MAX, 0, "");
	assert_outcome(serve, text, 2 + INI_LINE_MAX, -EINVAL,
	               ":2: the line is longer than 64 KiB");
	assert_outcome(serve, utf16, sizeof(utf16), -EINVAL, "save it as UTF-8");
	assert_outcome("serve -c /dev/zero", NULL, 0, -EINVAL, "larger than 1 MiB");
	test_free(text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_clean_file),
		cmocka_unit_test(habits_change_nothing),
		cmocka_unit_test(quotes_keep_everything),
		cmocka_unit_test(long_names_and_lines_are_kept_whole),
		cmocka_unit_test(peer_sections_take_host_lists),
		cmocka_unit_test(relative_paths_start_at_the_file),
		cmocka_unit_test(mistakes_give_line_and_cause),
		cmocka_unit_test(unreadable_files_are_not_wrong_calls),
		cmocka_unit_test(sizes_and_encodings_are_limited),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
