/* The arithmetic of dmafs top, and its table at every size. */
#include "fabric/base/util.h"
#include "tools/top/table.h"

#include <locale.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include <cmocka.h>

/* Reads of 4 KiB each, which took up to 8 µs, up to 1 ms, and longer than any bound. */
static json_t *make_peer(const char *name, const char *state, int fast, int slow, int endless)
{
	int reads = fast + slow + endless;

	return json_pack("{sssssssisIs{s[[fi][fi][ni]]}}", "name", name, "state", state,
	                 "last_error", "it\033[2J does not answer", "reads", reads, "read_bytes",
	                 (json_int_t)reads * 4096, "read_latency", "buckets", 8e-6, fast, 1e-3,
	                 slow, endless);
}

static char *print(struct peer_rates *rates, size_t count, size_t columns, size_t lines)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	top_table_print(out, "/mnt", rates, count, NULL, 0, columns, lines);
	fclose(out);
	return text;
}

static void figures_cover_the_last_interval(void **state UNUSED)
{
	json_t *before = json_pack("{s[ooo]}", "peers", make_peer("gone", "up", 1, 1, 1),
	                           make_peer("again", "up", 900, 0, 0),
	                           make_peer("old", "up", 0, 100000, 0));
	json_t *now =
		json_pack("{s[ooo]}", "peers", make_peer("old", "up", 990, 100010, 0),
	                  make_peer("new", "up", 98, 0, 2), make_peer("again", "up", 0, 6, 0));
	size_t count;
	struct peer_rates *rates = top_rates(before, now, 2, &count);
	char *text = print(rates, count, 80, 24);

	assert_string_equal(
		text,
		"3 of 3 up, read 2.2MiB/s, write 0B/s, /mnt\n"
		"PEER  STATE READ/s WRITE/s OPS/s  R-P50  R-P99  W-P50  W-P99 ERRORS RECONN\n"
		"old   up    2.0MiB      0B   500   <8us   <8us      -      -      0      0\n"
		"new   up    200KiB      0B    50   <8us   long      -      -      0      0\n"
		"again up     12KiB      0B     3 <1.0ms <1.0ms      -      -      0      0\n");
	free(text);
	free(rates);

	rates = top_rates(NULL, now, 2, &count);
	assert_true(isnan(rates[0].figures[FIGURE_READ_RATE]));
	assert_true(isnan(rates[0].figures[FIGURE_READ_TAIL]));
	free(rates);
	json_decref(before);
	json_decref(now);
}

static void assert_fits(char *text, size_t columns, size_t lines)
{
	size_t count = 0;

	for (char *rest = text; *rest; count++) {
		wchar_t line[1024];
		size_t size = mbstowcs(line, strsep(&rest, "\n"), ARRAY_SIZE(line));

		assert_true(size < ARRAY_SIZE(line));
		/* A control character makes the width -1. */
		assert_in_range(wcswidth(line, size), 0, columns);
	}
	assert_in_range(count, 1, lines);
	free(text);
}

static void many_peers_fit_any_terminal(void **state UNUSED)
{
	static const char *const stems[] = { "node", "計算機その一その二その三その四",
		                             "a\033c\n\tb",
		                             "e\u0301\xe2\x80\xae\xc2\x9b\xe2\x80\xac" };
	static const size_t heights[] = { 1, 2, 3, 4, 9, 24 };
	json_t *peers = json_array(), *now = json_pack("{so}", "peers", peers),
	       *before = json_object();
	struct peer_rates *rates;
	char name[256], *text;
	size_t count;

	for (int i = 0; i < 256; i++) {
		snprintf(name, sizeof(name), "%s%d", stems[i % 4], i);
		json_array_append_new(
			peers, make_peer(name, i == 100 ? "connecting" : "up", i * i * i, i, 0));
	}
	rates = top_rates(before, now, 1, &count);
	for (const char *const *locale = (const char *[]){ "C", "C.UTF-8", NULL }; *locale;
	     locale++) {
		assert_non_null(setlocale(LC_CTYPE, *locale));
		for (size_t columns = 1; columns <= 130; columns++)
			for (size_t i = 0; i < ARRAY_SIZE(heights); i++)
				assert_fits(print(rates, count, columns, heights[i]), columns,
				            heights[i]);
	}
	text = print(rates, count, 80, 5);
	assert_non_null(strstr(text, "\nnode100 "));
	assert_non_null(strstr(text, "connecting it\\x1b[2J does not answer\n"
	                             "e\u0301\\xe2\\x80\\xae\\xc2~"));
	assert_non_null(strstr(text, "\nand 254 more\n"));
	free(text);
	free(rates);
	json_decref(before);
	json_decref(now);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(figures_cover_the_last_interval),
		cmocka_unit_test(many_peers_fit_any_terminal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
