/*
 * Prints the rows that the program parses its settings by, for tests to hold documents against:
 *
 *   command COMMAND
 *   flag COMMAND --NAME, and -LETTER on a line of its own
 *   option COMMAND NAME    of those that --help is to list
 *   key SECTION NAME       of all
 */
#include "config/loader.h"

static void print_for(unsigned commands, const char *what, const char *dashes, const char *name)
{
	for (enum command command = 0; command < COMMAND_COUNT; command++)
		if (commands & COMMAND_BIT(command))
			printf("%s %s %s%s\n", what, command_rows[command].name, dashes, name);
}

static void print_keys(const struct section_kind *kind, const struct option_row *rows)
{
	for (const struct option_row *row = rows; row->name; row++) {
		printf("key %s %s\n", kind->name, row->name);
		/* The help sums up those of mount(8) in one line. */
		if (rows != kernel_options)
			print_for(kind->commands, "option", "", row->name);
	}
}

int main(void)
{
	for (enum command command = 0; command < COMMAND_COUNT; command++)
		printf("command %s\n", command_rows[command].name);
	for (const struct flag *flag = command_flags; flag->name; flag++) {
		print_for(flag->commands, "flag", "--", flag->name);
		if (flag->letter)
			print_for(flag->commands, "flag", "-", (char[]){ flag->letter, '\0' });
	}
	for (const struct section_kind *kind = section_kinds; kind->name; kind++)
		for (const struct option_group *group = kind->groups; group->rows; group++)
			print_keys(kind, group->rows);
	return 0;
}
