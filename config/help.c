#include "config/loader.h"

#define HELP_COLUMN 30

/* Ends a line of which `used` columns are written. */
static void print_meaning(FILE *out, int used, const char *help, const char *initial)
{
	fprintf(out, "%*s%s", MAX(HELP_COLUMN - used, 1), "", help);
	if (initial)
		fprintf(out, " (default %s)", initial);
	fputc('\n', out);
}

static void print_flag(FILE *out, const struct flag *flag)
{
	int used = flag->letter ? fprintf(out, "  -%c, ", flag->letter) : fprintf(out, "  ");

	used += fprintf(out, "--%s", flag->name);
	if (flag->placeholder)
		used += fprintf(out, " %s", flag->placeholder);
	print_meaning(out, used, flag->help, NULL);
}

static void print_options(FILE *out, const struct option_row *rows)
{
	for (const struct option_row *row = rows; row->name; row++) {
		int used;

		if (!row->help)
			continue;
		used = fprintf(out, "  %s", row->name);
		if (row->type->placeholder)
			used += fprintf(out, "=%s", row->type->placeholder);
		print_meaning(out, used, row->help, row->initial);
	}
	if (rows == kernel_options)
		fputs("  and what mount(8) passes, such as noexec, noatime, _netdev and nofail\n",
		      out);
}

void config_print_help(FILE *out, enum command command)
{
	const struct command_row *row = &command_rows[command];

	fprintf(out, "Usage: dmafs %s [FLAG...]%s\n\n%s\n\nFlags:\n", row->name, row->operands,
	        row->description);
	for (const struct flag *flag = command_flags; flag->name; flag++)
		if (flag->commands & COMMAND_BIT(command))
			print_flag(out, flag);
	for (const struct section_kind *kind = section_kinds; kind->name; kind++) {
		if (!(kind->commands & COMMAND_BIT(command)))
			continue;
		fprintf(out, "\nOptions, after -o or under [%s]:\n", kind->name);
		for (const struct option_group *group = kind->groups; group->rows; group++)
			print_options(out, group->rows);
	}
}
