/* Where a card lies in the machine. */
#include "fabric/transport/driver.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

/* A list such as "0-15,32-47". */
static void read_list(const char *text, cpu_set_t *set)
{
	for (char *end;; text = end + 1) {
		unsigned long first = strtoul(text, &end, 10), last = first;

		if (end == text)
			return;
		if (*end == '-')
			last = strtoul(end + 1, &end, 10);
		for (; first <= last && first < CPU_SETSIZE; first++)
			CPU_SET(first, set);
		if (*end != ',')
			return;
	}
}

void card_find_near(const char *name, cpu_set_t *near)
{
	static const char *const classes[] = { "infiniband", "cxi", "net" };
	char path[PATH_MAX], text[4096];

	for (size_t i = 0; i < ARRAY_SIZE(classes); i++) {
		FILE *file;

		snprintf(path, sizeof(path), "/sys/class/%s/%s/device/local_cpulist", classes[i],
		         name);
		file = fopen(path, "re");
		if (file && fgets(text, sizeof(text), file))
			read_list(text, near);
		if (file)
			fclose(file);
	}
}
