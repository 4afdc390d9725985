#include "fabric/base/nearest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

/* Longer than any known name, so that cutting there changes no sensible answer. */
#define COMPARED 32

static bool same(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Adding or dropping a letter costs 1 and so does swapping two, so "key" is near "key_file". */
static size_t distance(const char *a, const char *b)
{
	size_t rows = strnlen(a, COMPARED), columns = strnlen(b, COMPARED);
	size_t cost[COMPARED + 1][COMPARED + 1];

	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			size_t best = i + j;

			if (i && j)
				best = same(a[i - 1], b[j - 1])
				               ? cost[i - 1][j - 1]
				               : MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
			if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
				best = MIN(best, cost[i - 2][j - 2] + 1);
			cost[i][j] = best;
		}
	}
	/* As a share of both lengths: otherwise the shortest name is near everything. */
	return 1000 * cost[rows][columns] / MAX(rows + columns, 1);
}

void nearest_offer(struct nearest *nearest, const char *name)
{
	size_t found = distance(nearest->typed, name);

	if (!nearest->name || found < nearest->distance) {
		nearest->name = name;
		nearest->distance = found;
	}
}
