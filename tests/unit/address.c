/* HOST[:PORT], host lists, and the PEER operands that are made of them. */
#include "fabric/base/address.h"
#include "config/hostlist.h"
#include "tests/unit/loaded.h"

static void addresses_are_read_and_written(void **state UNUSED)
{
	static const char *const cases[][3] = {
		{ "node_1.example", "node_1.example", "node_1.example:7433" },
		{ "10.0.0.1:65535", "10.0.0.1", "10.0.0.1:65535" },
		{ "localhost:0", "localhost", "localhost:0" },
		{ "[::1]", "::1", "[::1]:7433" },
		{ "[fe80::1%ib0]:080", "fe80::1%ib0", "[fe80::1%ib0]:80" },
	};
	struct address address;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(address_parse(cases[i][0], &address, &error), 0);
		assert_string_equal(address.host, cases[i][1]);
		assert_string_equal(address_format(&address).text, cases[i][2]);
	}
}

static void bad_addresses_give_the_cause(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{ "", "host is missing" },
		{ ":7000", "host is missing" },
		{ "a:", "port" },
		{ "a:65536", "port" },
		{ "a:-1", "port" },
		{ "a:http", "port" },
		{ "[::1]7000", "port" },
		{ "::1", "goes in brackets" },
		{ "[::1", "closing bracket" },
		{ "[node]", "for an IPv6 address" },
		{ "[::1%]", "for an IPv6 address" },
		{ "a b", "only letters" },
		{ "dmafs://a", "leave out" },
		{ "7000", "four numbers" },
		{ "10.0.0.256", "four numbers" },
		{ "10.0.0.010", "leading zeros" },
	};
	struct address address;
	struct error error;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (address_parse(cases[i][0], &address, &error) != -EINVAL ||
		    !strstr(error.text, cases[i][1]))
			fail_msg("\"%s\" is not refused with <%s>", cases[i][0], cases[i][1]);
}

static void the_longest_host_fits(void **state UNUSED)
{
	char text[sizeof(((struct address *)0)->host) + 1] = "";
	struct address address;
	struct error error;

	memset(text, 'a', sizeof(text) - 1);
	assert_int_equal(address_parse(text, &address, &error), -EINVAL);
	assert_int_equal(address_parse(text + 1, &address, &error), 0);
	assert_string_equal(address.host, text + 1);
}

static void assert_peers(const char *operands, const char *expected)
{
	char line[256], found[512] = "";
	struct config config;

	snprintf(line, sizeof(line), "mount %s /mnt", operands);
	config = load(line, NULL);
	for (size_t i = 0, used = 0; i < config.peer_count; i++, used = strlen(found))
		snprintf(found + used, sizeof(found) - used, "%s%s=%s", i ? " " : "",
		         config.peers[i].name, address_format(&config.peers[i].address).text);
	assert_string_equal(found, expected);
	config_free(&config);
}

static void peers_are_named_as_typed(void **state UNUSED)
{
	assert_peers("a b:1,c=d:2", "a=a:7433 b:1=b:1 c=d:2");
	assert_peers("[::1],[::1]:9,v6=[::2]", "[::1]=[::1]:7433 [::1]:9=[::1]:9 v6=[::2]:7433");
	assert_peers("a=same b=same", "a=same:7433 b=same:7433");
}

static void host_lists_expand(void **state UNUSED)
{
	assert_peers("n[09-10]", "n09=n09:7433 n10=n10:7433");
	assert_peers("n[9-10]", "n9=n9:7433 n10=n10:7433");
	assert_peers("n[1,3-4]:7,m", "n1:7=n1:7 n3:7=n3:7 n4:7=n4:7 m=m:7433");
	assert_peers("r[1-2]n[5-6]", "r1n5=r1n5:7433 r1n6=r1n6:7433 r2n5=r2n5:7433 r2n6=r2n6:7433");
	assert_peers("[1-2]x", "1x=1x:7433 2x=2x:7433");
	assert_peers("n[01-02]=10.0.0.[7-8]", "n01=10.0.0.7:7433 n02=10.0.0.8:7433");
	assert_peers("p[1-2]=[::1]:[7000-7001]", "p1=[::1]:7000 p2=[::1]:7001");
}

static void bad_peers_are_refused(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{ "a a", "\"a\" is used twice" },
		{ "n[1-3],n2=b", "\"n2\" is used twice" },
		{ ".info=a", "starts with a dot" },
		{ "a/b=c", "has a slash" },
		{ "\xff=c", "not UTF-8" },
		{ "a:0", "port 0" },
		{ "a,,b", "a peer is missing" },
		{ "a,", "a peer is missing" },
		{ "=a", "is not [NAME=]HOST[:PORT]" },
		{ "a=", "is not [NAME=]HOST[:PORT]" },
		{ "a=n[1-2]", "one name and one address" },
		{ "n[1-2", "do not pair up" },
		{ "n1]", "do not pair up" },
		{ "n[]", "rising ranges" },
		{ "n[3-1]", "rising ranges" },
		{ "n[1,]", "rising ranges" },
		{ "n[a-c]", "rising ranges" },
		{ "n[[1]]", "rising ranges" },
		{ "n[18446744073709551615]", "rising ranges" },
		{ "10.0.0.[08-10]", "leading zeros" },
	};
	char line[400];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		snprintf(line, sizeof(line), "mount %s /mnt", cases[i][0]);
		assert_refused(line, NULL, 0, cases[i][1]);
	}
	snprintf(line, sizeof(line), "mount %0256d=a /mnt", 1);
	assert_refused(line, NULL, 0, "longer than 255 bytes");
	snprintf(line, sizeof(line), "mount n[%0350d] /mnt", 1);
	assert_refused(line, NULL, 0, "too long");
}

static void peers_are_limited(void **state UNUSED)
{
	struct config config = load("mount r[1-64]n[01-64] /mnt", NULL);

	assert_int_equal(config.peer_count, PEERS_MAX);
	assert_string_equal(config.peers[PEERS_MAX - 1].name, "r64n64");
	config_free(&config);
	assert_refused("mount n[1-4097] /mnt", NULL, 0, "more than 4096 peers");
	assert_refused("mount n[1-4096] m /mnt", NULL, 0, "more than 4096 peers");
	assert_refused("mount m /mnt", "[peer n[1-4096]]", 0, "more than 4096 peers");
	/* Expanding this before counting would never end. */
	assert_refused("mount a[0-99999999999]b[0-99999999999] /mnt", NULL, 0, "more than 4096");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(addresses_are_read_and_written),
		cmocka_unit_test(bad_addresses_give_the_cause),
		cmocka_unit_test(the_longest_host_fits),
		cmocka_unit_test(peers_are_named_as_typed),
		cmocka_unit_test(host_lists_expand),
		cmocka_unit_test(bad_peers_are_refused),
		cmocka_unit_test(peers_are_limited),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
