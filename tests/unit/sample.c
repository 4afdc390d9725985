/* The sample configuration that is installed. */
#include "tests/unit/loaded.h"

static int read_sample(void **state)
{
	FILE *file = fopen("tools/packaging/dmafs.conf", "re");
	char *text = NULL;
	size_t size = 0;

	assert_non_null(file);
	assert_true(getdelim(&text, &size, '\0', file) > 0);
	fclose(file);
	*state = text;
	return 0;
}

static int free_sample(void **state)
{
	free(*state);
	return 0;
}

static void as_it_is_it_loads_and_exposes_nothing(void **state)
{
	struct config config = load("mount node1 /mnt", *state);

	assert_int_equal(config.peer_count, 1);
	assert_string_equal(config.server.listen.host, "127.0.0.1");
	config_free(&config);
	assert_refused("serve", *state, 0, "nothing to expose");
}

static void its_examples_load(void **state)
{
	struct config config;

	for (char *mark = *state; (mark = strstr(mark, "\n;"));)
		mark[1] = ' ';
	config = load("serve", *state);
	assert_int_equal(config.buffer_count, 2);
	assert_int_equal(config.server.pool, 2ULL << 30);
	config_free(&config);
	config = load("mount /mnt", *state);
	assert_int_equal(config.peer_count, 17);
	assert_true(config.mount.allow_offline);
	config_free(&config);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(as_it_is_it_loads_and_exposes_nothing, read_sample,
		                                free_sample),
		cmocka_unit_test_setup_teardown(its_examples_load, read_sample, free_sample),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
