/* The command lines of all commands, and how they combine with a file. */
#define FUSE_USE_VERSION 314

#include "config/loader.h"
#include "tests/unit/loaded.h"

#include <fuse_lowlevel.h>

static void assert_buffer(const struct buffer_settings *buffer, const char *name, const char *file,
                          uint64_t size, bool writable)
{
	assert_string_equal(buffer->name, name);
	assert_string_equal(buffer->file ? buffer->file : "", file);
	assert_int_equal(buffer->size, size);
	assert_int_equal(buffer->writable, writable);
}

static void mount_defaults(void **state UNUSED)
{
	struct config config = load("mount a /mnt", NULL);
	const struct mount_settings *mount = &config.mount;

	assert_string_equal(config.path, "/mnt");
	assert_false(config.foreground || config.help || mount->read_only || mount->allow_other ||
	             mount->allow_offline || mount->auto_unmount);
	assert_int_equal(mount->cache, CACHE_AUTO);
	assert_int_equal(mount->staging, 0);
	assert_int_equal(mount->uid, ID_UNSET);
	assert_int_equal(mount->gid, ID_UNSET);
	assert_null(mount->kernel_flags);
	assert_null(config.peers[0].key_file);
	config_free(&config);
}

static void mount_flags_come_anywhere(void **state UNUSED)
{
	struct config config =
		load("mount -o cache=open,staging=4M a -fouid=0,gid=7 b -o "
	             "ro,allow_other,allow_offline=on,auto_unmount,timeout=2 -- -dir",
	             NULL);
	const struct mount_settings *mount = &config.mount;

	assert_string_equal(config.path, "-dir");
	assert_int_equal(config.peer_count, 2);
	assert_true(config.foreground && mount->read_only && mount->allow_other &&
	            mount->allow_offline && mount->auto_unmount);
	assert_int_equal(mount->cache, CACHE_OPEN);
	assert_int_equal(mount->staging, STAGING_MIN);
	assert_int_equal(mount->uid, 0);
	assert_int_equal(mount->gid, 7);
	assert_int_equal(config.fabric.timeout, 2 * SECOND);
	config_free(&config);
}

static void serve_flags(void **state UNUSED)
{
	struct config config =
		load("serve --listen 0.0.0.0 --buffer a=8G --buffer=.b=1,ro --file /shm/c --file "
	             "d=x,y,rw --file ./e=f,ro --pool 1.5M --ready-file r",
	             NULL);

	assert_string_equal(config.server.listen.host, "0.0.0.0");
	assert_int_equal(config.server.listen.port, DEFAULT_PORT);
	assert_int_equal(config.server.pool, 1536 * KIB);
	assert_string_equal(config.ready_file, "r");
	assert_int_equal(config.buffer_count, 5);
	assert_buffer(&config.buffers[0], "a", "", 8 * GIB, true);
	assert_buffer(&config.buffers[1], ".b", "", 1, false);
	assert_buffer(&config.buffers[2], "c", "/shm/c", 0, false);
	assert_buffer(&config.buffers[3], "d", "x,y", 0, true);
	assert_buffer(&config.buffers[4], "e=f", "./e=f", 0, false);
	config_free(&config);
}

static void unmount_and_keygen_take_a_path(void **state UNUSED)
{
	struct config unmount = load("unmount /mnt", NULL), keygen = load("keygen a,b=c", NULL);

	assert_string_equal(unmount.path, "/mnt");
	assert_string_equal(keygen.path, "a,b=c");
	config_free(&unmount);
	config_free(&keygen);
}

static void wrong_calls_say_why(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{ "mount", "MOUNTPOINT is missing" },
		{ "mount /mnt", "no peer" },
		{ "mount /mnt a", "MOUNTPOINT comes last" },
		{ "unmount", "MOUNTPOINT is missing" },
		{ "unmount a b", "unexpected argument \"b\"" },
		{ "keygen", "FILE is missing" },
		{ "serve", "nothing to expose" },
		{ "serve --pool 0", "nothing to expose" },
		{ "serve --pool 1M a", "unexpected argument \"a\"" },
		{ "serve --pool", "--pool needs a value: SIZE" },
		{ "serve -o", "-o needs a value" },
		{ "serve --bufer a=1", "unknown flag --bufer; the nearest known name is --buffer" },
		{ "serve --timeout=1", "-o timeout=DURATION" },
		{ "mount -fz a /mnt", "unknown flag -z" },
		{ "mount --foreground=1 a /mnt", "--foreground takes no value" },
		{ "serve -f", "-f does not apply to serve, only to mount" },
		{ "mount --pool 1M a /mnt", "--pool does not apply to mount, only to serve" },
		{ "keygen -o timeout=1 k", "-o does not apply to keygen, only to serve, mount, "
		                           "job, cp, info, bench and doctor" },
		{ "serve -o cache=open", "cache does not apply to serve" },
		{ "serve -o noexec", "noexec does not apply to serve" },
		{ "mount -o data_ports=1-2 a /mnt", "data_ports does not apply to mount" },
		{ "serve -o size=1", "[buffer NAME]" },
		{ "mount -o allowother a /mnt", "the nearest known name is allow_other" },
		{ "mount -o cache=yes a /mnt", "is not auto, none or open" },
		{ "mount -o ro=maybe a /mnt", "neither yes nor no" },
		{ "mount -o staging=4095K a /mnt", "between 4M and 64G" },
		{ "mount -o staging=65G a /mnt", "between 4M and 64G" },
		{ "mount -o uid=4294967295 a /mnt", "numeric id" },
		{ "mount -o gid=users a /mnt", "numeric id" },
		{ "serve --buffer 8G", "--buffer 8G: write NAME=SIZE" },
		{ "serve --buffer a=0", "at least one byte" },
		{ "serve --buffer a=1,rx", "not a size" },
		{ "serve --buffer a=99999999T", "too large" },
		{ "serve --buffer ..=1", "cannot be a file's name" },
		{ "serve --buffer a/b=1", "cannot be a file's name" },
		{ "serve --file /shm/", "cannot be a file's name" },
		{ "serve --file a=", "needs a value" },
		{ "serve --buffer a=1 --file /shm/a", "\"a\" is used twice" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(cases[i][0], NULL, 0, cases[i][1]);
	assert_refused("serve -c other", "", 0, "-c is given twice");
}

static void the_command_line_wins(void **state UNUSED)
{
	static const char ini[] = "[fabric]\ntimeout=1\ndomain=d\n[mount]\nro=yes\nnoexec=yes\n"
				  "[peer a]\naddress=old\nkey_file=/k\n[peer b]\n"
				  "[buffer x]\nfile=/f\naccess=ro\n[buffer y]\nsize=2\n";
	struct config config = load("mount -o timeout=2,rw,exec c a=new /mnt", ini);

	assert_int_equal(config.fabric.timeout, 2 * SECOND);
	assert_string_equal(config.fabric.domain, "d");
	assert_false(config.mount.read_only);
	assert_string_equal(config.mount.kernel_flags, "exec");
	assert_int_equal(config.peer_count, 3);
	assert_string_equal(config.peers[0].address.host, "new");
	assert_string_equal(config.peers[0].key_file, "/k");
	assert_null(config.peers[2].key_file);
	config_free(&config);

	config = load("serve --buffer x=1", ini);
	assert_int_equal(config.buffer_count, 2);
	assert_buffer(&config.buffers[0], "x", "", 1, true);
	config_free(&config);
	assert_refused("mount a=one a=two /mnt", ini, 0, "used twice");
}

static void assert_kernel_flags(const char *options, const char *expected)
{
	char line[256];
	struct config config;

	snprintf(line, sizeof(line), "mount a /mnt -o %s", options);
	config = load(line, NULL);
	assert_string_equal(config.mount.kernel_flags ? config.mount.kernel_flags : "", expected);
	config_free(&config);
}

static void mount8_options_are_passed_or_dropped(void **state UNUSED)
{
	assert_kernel_flags("rw,defaults,relatime,_netdev,nofail,user,user=me,noauto,"
	                    "x-systemd.automount,x-systemd.idle-timeout=1min,X-mount.mkdir",
	                    "");
	assert_kernel_flags("noatime,nofail,noexec,nosuid,nodev", "nosuid,nodev,noexec,noatime");
	assert_kernel_flags("noexec,exec,noatime,atime,dirsync,dirsync=no,dev=no", "nodev,exec");
	assert_kernel_flags("context=\"u:r:t:s0:c1,c2\",sync", "sync,context=\"u:r:t:s0:c1\\,c2\"");
}

static bool libfuse_takes(char *options)
{
	static const struct fuse_lowlevel_ops operations;
	char name[] = "dmafs", flag[] = "-o", *argv[] = { name, flag, options, NULL };
	struct fuse_args arguments = FUSE_ARGS_INIT(3, argv);
	struct fuse_session *session =
		fuse_session_new(&arguments, &operations, sizeof(operations), NULL);

	fuse_opt_free_args(&arguments);
	if (!session)
		return false;
	fuse_session_destroy(session);
	return true;
}

static void libfuse_takes_all_that_is_passed(void **state UNUSED)
{
	char line[128], for_mount8[] = "_netdev";
	int passed = 0;

	for (const struct option_row *row = kernel_options; row->name; row++) {
		struct config config;

		if (!strcmp(row->name, "nosymfollow"))
			continue;
		snprintf(line, sizeof(line), "mount a /mnt -o %s%s", row->name,
		         row->type->placeholder ? "=\"a:b,c\"" : "");
		config = load(line, NULL);
		if (config.mount.kernel_flags) {
			assert_true(libfuse_takes(config.mount.kernel_flags));
			passed++;
		}
		config_free(&config);
	}
	assert_int_equal(passed, 15);
	assert_false(libfuse_takes(for_mount8));
}

static void help_wins_over_mistakes(void **state UNUSED)
{
	struct config config = load("mount --nonsense a:0 --help", "nonsense");

	assert_true(config.help);
	assert_null(config.path);
	config_free(&config);
}

static void assert_help(enum command command, const char *const *listed, const char *unlisted)
{
	char text[4096] = "";
	FILE *out = fmemopen(text, sizeof(text) - 1, "w");

	assert_non_null(out);
	config_print_help(out, command);
	fclose(out);
	for (; *listed; listed++)
		if (!strstr(text, *listed))
			fail_msg("<%s> is missing from:\n%s", *listed, text);
	assert_null(strstr(text, unlisted));
}

static void help_lists_what_applies(void **state UNUSED)
{
	assert_help(COMMAND_MOUNT,
	            (const char *[]){ "PEER... MOUNTPOINT", "-f, --foreground",
	                              "cache=auto|none|open", "(default 10s)", "mount(8)", NULL },
	            "pool");
	assert_help(COMMAND_SERVE,
	            (const char *[]){ "--buffer NAME=SIZE[,ro]", "data_ports=", "provider=", NULL },
	            "staging");
	assert_help(COMMAND_KEYGEN, (const char *[]){ "dmafs keygen", "--help", NULL }, "--config");
}

static void assert_documented(const char *page, const char *before, const char *name)
{
	char quoted[64];

	snprintf(quoted, sizeof(quoted), "`%s%s", before, name);
	if (!strstr(page, quoted))
		fail_msg("docs/configuration.md lacks %s`", quoted);
}

static void the_reference_is_complete_and_its_example_loads(void **state UNUSED)
{
	FILE *file = fopen("docs/configuration.md", "re");
	char *page = NULL, *example;
	struct config config;
	size_t size = 0;

	assert_non_null(file);
	assert_true(getdelim(&page, &size, '\0', file) > 0);
	fclose(file);
	for (const struct flag *flag = command_flags; flag->name; flag++)
		assert_documented(page, "--", flag->name);
	for (const struct section_kind *kind = section_kinds; kind->name; kind++) {
		assert_documented(page, "[", kind->name);
		for (const struct option_row *row = kind->groups[0].rows; row->name; row++)
			assert_documented(page, "", row->name);
	}
	example = strstr(page, "```ini\n");
	assert_non_null(example);
	example = strchr(example, '\n');
	example[strcspn(example, "`")] = '\0';
	config = load("serve", example);
	assert_true(config.peer_count && config.buffer_count);
	config_free(&config);
	free(page);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(mount_defaults),
		cmocka_unit_test(mount_flags_come_anywhere),
		cmocka_unit_test(serve_flags),
		cmocka_unit_test(unmount_and_keygen_take_a_path),
		cmocka_unit_test(wrong_calls_say_why),
		cmocka_unit_test(the_command_line_wins),
		cmocka_unit_test(mount8_options_are_passed_or_dropped),
		cmocka_unit_test(libfuse_takes_all_that_is_passed),
		cmocka_unit_test(help_wins_over_mistakes),
		cmocka_unit_test(help_lists_what_applies),
		cmocka_unit_test(the_reference_is_complete_and_its_example_loads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
