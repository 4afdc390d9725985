/* text_check() must take exactly what jansson takes in a string, since names are sent as JSON. */
#include "fabric/base/error.h"
#include "fabric/base/text.h"

#include <errno.h>
#include <jansson.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

static void assert_agrees(const char *text)
{
	json_t *string = json_string(text);

	if (text_check(text) != (string ? 0 : -EILSEQ))
		fail_msg("they differ on %s", text_escape((char[64]){ 0 }, 64, text));
	json_decref(string);
}

/* Any two bytes, and then each byte that lies at the edge of a range. A zero ends the text early.
 */
static void it_agrees_with_jansson(void **state UNUSED)
{
	static const char edges[] = "\x00\x7f\x80\xbf\xc0\xc2";

	for (unsigned start = 0; start <= UINT16_MAX; start++)
		for (size_t i = 0; i < sizeof(edges) - 1; i++)
			for (size_t j = 0; j < sizeof(edges) - 1; j++)
				assert_agrees((char[]){ (char)(start >> 8), (char)start, edges[i],
				                        edges[j], '\0' });
}

static void it_looks_at_all_of_the_text(void **state UNUSED)
{
	assert_int_equal(text_check("a\u00e9\u8a08\U0010ffffz"), 0);
	assert_int_equal(text_check("a\u00e9\u8a08\U0010ffffz\xe9"), -EILSEQ);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_agrees_with_jansson),
		cmocka_unit_test(it_looks_at_all_of_the_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
