/* KEY=VALUE lists as the library takes them, with nothing from config/. */
#include "fabric/base/options.h"
#include "fabric/base/quantity.h"
#include "fabric/base/settings.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

/* cmocka has a fail() of its own. */
#undef fail
#include <cmocka.h>

struct settings {
	struct fabric_settings fabric;
	struct server_settings server;
};

static const struct option_group groups[] = {
	{ fabric_options, offsetof(struct settings, fabric) },
	{ server_options, offsetof(struct settings, server) },
	{ 0 },
};

static struct settings parse(const char *list)
{
	struct settings settings = { 0 };
	struct error error;

	if (options_init(groups, &settings, &error) ||
	    options_parse(groups, &settings, list, &error))
		fail_msg("%s: %s", list, error.text);
	return settings;
}

static void assert_refused(const char *list, const char *words)
{
	struct settings settings = parse("");
	struct error error = { "" };
	int result = options_parse(groups, &settings, list, &error);

	options_free(groups, &settings);
	if (result != -EINVAL || !strstr(error.text, words))
		fail_msg("%s: wanted <%s>, got %d <%s>", list, words, result, error.text);
}

static void defaults(void **state UNUSED)
{
	struct settings settings = parse("");

	assert_string_equal(settings.fabric.provider, "auto");
	assert_null(settings.fabric.domain);
	assert_null(settings.fabric.key_file);
	assert_int_equal(settings.fabric.timeout, 10 * SECOND);
	assert_string_equal(settings.server.listen.host, "127.0.0.1");
	assert_int_equal(settings.server.listen.port, DEFAULT_PORT);
	assert_int_equal(settings.server.pool, 0);
	assert_int_equal(settings.server.data_ports.last, 0);
	options_free(groups, &settings);
}

static void every_row_reaches_its_field(void **state UNUSED)
{
	struct settings settings = parse(
		"listen=[::1]:0,provider=cxi,provider=Verbs;ofi_rxm+tcp,,domain=mlx5_0, "
		"KEY-FILE=\"a,b=c\",timeout=1h,pool=1k,read_key_file=r=1,data_ports=7-65535,");

	assert_string_equal(settings.fabric.provider, "verbs;ofi_rxm+tcp");
	assert_string_equal(settings.fabric.domain, "mlx5_0");
	assert_string_equal(settings.fabric.key_file, "a,b=c");
	assert_int_equal(settings.fabric.timeout, TIMEOUT_MAX);
	assert_string_equal(settings.server.listen.host, "::1");
	assert_int_equal(settings.server.listen.port, 0);
	assert_int_equal(settings.server.pool, 1024);
	assert_string_equal(settings.server.read_key_file, "r=1");
	assert_int_equal(settings.server.data_ports.first, 7);
	assert_int_equal(settings.server.data_ports.last, 65535);
	options_free(groups, &settings);
}

static void limits_are_inclusive(void **state UNUSED)
{
	struct settings settings = parse("timeout=100ms,provider=a+b+c+d+e+f+g+h,data_ports=9");

	assert_int_equal(settings.fabric.timeout, TIMEOUT_MIN);
	assert_int_equal(settings.server.data_ports.first, 9);
	assert_int_equal(settings.server.data_ports.last, 9);
	options_free(groups, &settings);
}

static void bad_values_name_option_and_cause(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{ "timeout=99ms", "timeout: \"99ms\" is not between 100ms and 1h" },
		{ "timeout=3601", "between" },
		{ "timeout", "timeout needs a value: timeout=DURATION" },
		{ "domain=", "domain needs a value" },
		{ "pool=lots", "pool: \"lots\" is not a size" },
		{ "listen=a:b", "listen: \"a:b\" is not HOST[:PORT]" },
		{ "key_file=\"a", "must end with one" },
		{ "key_file=\"a\"b", "must end with one" },
		{ "provider=tcp+", "joined by +" },
		{ "provider=+tcp", "joined by +" },
		{ "provider=tcp;", "joined by +" },
		{ "provider=verbs tcp", "joined by +" },
		{ "provider=tcp+auto", "auto cannot be part of a list" },
		{ "provider=a+b+c+d+e+f+g+h+i", "at most 8" },
		{ "data_ports=9-8", "range of ports" },
		{ "data_ports=0-8", "range of ports" },
		{ "data_ports=1-65536", "range of ports" },
		{ "data_ports=65536", "range of ports" },
		{ "data_ports=1-", "range of ports" },
		{ "data_ports=1:2", "range of ports" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(cases[i][0], cases[i][1]);
}

static void unknown_names_get_the_nearest(void **state UNUSED)
{
	assert_refused("timeuot=1",
	               "unknown option \"timeuot\"; the nearest known name is timeout");
	assert_refused("key=k", "name is key_file");
	assert_refused("readkey=k", "name is read_key_file");
	assert_refused("ports=1-2", "name is data_ports");
	assert_refused("PROV=tcp", "name is provider");
	assert_refused("=1", "unknown option \"\"");
}

struct quantity {
	const char *text;
	uint64_t value;
};

static void assert_quantities(int (*reader)(const char *, uint64_t *, struct error *),
                              const struct quantity *good, const char *const *bad)
{
	struct error error;
	uint64_t value;

	for (; good->text; good++)
		if (reader(good->text, &value, &error) || value != good->value)
			fail_msg("\"%s\" is misread", good->text);
	for (; *bad; bad++)
		if (reader(*bad, &value, &error) != -EINVAL)
			fail_msg("\"%s\" is accepted", *bad);
}

static void sizes(void **state UNUSED)
{
	static const struct quantity good[] = {
		{ "0", 0 },
		{ "010", 10 },
		{ "512B", 512 },
		{ "4k", 4096 },
		{ "3MB", 3 * MIB },
		{ "8g", 8 * GIB },
		{ "8 GiB", 8 * GIB },
		{ "1.5G", 1536 * MIB },
		{ ".25T", 256 * GIB },
		{ "1.1K", 1126 },
		{ "0.99999999999999999999999999K", 1023 },
		{ "9223372036854775807", INT64_MAX },
		{ "8388607.9999999999999T", INT64_MAX },
		{ 0 },
	};
	static const char *const bad[] = { "",
		                           "G",
		                           "-1",
		                           "+1",
		                           "1e3",
		                           "0x10",
		                           "1,5G",
		                           "1.024",
		                           "1.G",
		                           "1.2.3G",
		                           "8GG",
		                           "8 G B",
		                           "8P",
		                           "8388608T",
		                           "16777216T",
		                           "9223372036854775808",
		                           "18446744073709551617",
		                           NULL };

	assert_quantities(size_parse, good, bad);
}

static void durations(void **state UNUSED)
{
	static const struct quantity good[] = {
		{ "10s", 10 * SECOND },        { "500ms", 500 * MILLISECOND },
		{ "2m", 120 * SECOND },        { "3", 3 * SECOND },
		{ "0.25", 250 * MILLISECOND }, { "1.5 MIN", 90 * SECOND },
		{ "1h", 3600 * SECOND },       { 0 },
	};
	static const char *const bad[] = { "",   "s",    "-1s",          "1m30s",
		                           "1d", "1,5s", "18446744074s", NULL };

	assert_quantities(duration_parse, good, bad);
}

static void booleans(void **state UNUSED)
{
	static const char *const pairs[][2] = {
		{ "no", "yes" }, { "Off", "On" }, { "FALSE", "TRUE" }, { "0", "1" }
	};
	struct error error;
	bool value = true;

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		for (size_t meaning = 0; meaning < 2; meaning++) {
			assert_int_equal(option_boolean.parse(pairs[i][meaning], &value, &error),
			                 0);
			assert_int_equal(value, meaning);
		}
	}
	assert_int_equal(option_boolean.parse("2", &value, &error), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults),
		cmocka_unit_test(every_row_reaches_its_field),
		cmocka_unit_test(limits_are_inclusive),
		cmocka_unit_test(bad_values_name_option_and_cause),
		cmocka_unit_test(unknown_names_get_the_nearest),
		cmocka_unit_test(sizes),
		cmocka_unit_test(durations),
		cmocka_unit_test(booleans),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
