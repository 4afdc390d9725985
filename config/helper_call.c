#include "config/helper_call.h"

#include "config/loader.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#define LETTERS "-:sfnvhN:o:t:"
#define OPERAND 1

static const struct option words[] = { { "help", no_argument, NULL, 'h' }, { 0 } };

struct filter {
	FILE *out;
	bool sloppy;
	size_t seen;
};

static int filter_option(void *context, const char *key, const char *value, struct error *error)
{
	struct filter *filter = context;
	const struct option_row *row;
	size_t offset;
	const struct section_kind *kind = section_of_key(key, &row, &offset);

	if (!strcmp(key, "remount"))
		return fail(
			error, -EINVAL,
			"remount is not supported: unmount, and mount again with the new options");
	/* mount(8) puts rw first even if nobody asked for it. That must not undo the file's ro. */
	if (!filter->seen++ && !strcmp(key, "rw"))
		return 0;
	if (filter->sloppy && !(kind && kind->commands & FOR_MOUNT))
		return 0;
	fprintf(filter->out, ",%s", key);
	if (value)
		fprintf(filter->out, strchr(value, '"') ? "=%s" : "=\"%s\"", value);
	return 0;
}

/* A pass of its own, because -s may follow -o. */
static int gather_options(struct helper_call *call, bool sloppy, int argc, char **argv,
                          struct error *error)
{
	size_t size;
	struct filter filter = { open_memstream(&call->options, &size), sloppy, 0 };
	int code, result = 0;

	if (!filter.out)
		return fail(error, -ENOMEM, "out of memory");
	optind = 0;
	while (!result && (code = getopt_long(argc, argv, LETTERS, words, NULL)) != -1)
		if (code == 'o')
			result = options_split(optarg, filter_option, &filter, error);
	return fclose(filter.out) ? fail(error, -ENOMEM, "out of memory") : result;
}

static void add_word(struct helper_call *call, const char *word)
{
	call->argv[call->argc++] = (char *)word;
}

int helper_call_parse(struct helper_call *call, int argc, char **argv, struct error *error)
{
	char *target = NULL;
	bool sloppy = false;
	int code, result, operands = 0;

	*call = (struct helper_call){ 0 };
	optind = 0;
	while ((code = getopt_long(argc, argv, LETTERS, words, NULL)) != -1) {
		if (code == '?' || code == ':')
			return fail(error, -EINVAL, "a flag %s; usage: " HELPER_USAGE,
			            code == '?' ? "is unknown" : "lacks its value");
		if (code == OPERAND)
			*(operands++ ? &target : &call->source) = optarg;
		if (code == 'N')
			call->namespace = optarg;
		sloppy |= code == 's';
		call->fake |= code == 'f';
		call->verbose |= code == 'v';
		call->help |= code == 'h';
	}
	if (call->help)
		return 0;
	if (operands != 2 || optind < argc)
		return fail(error, -EINVAL, "it takes two arguments; usage: " HELPER_USAGE);
	result = gather_options(call, sloppy, argc, argv, error);

	add_word(call, "mount");
	add_word(call, "-o");
	add_word(call, call->options);
	if (strchr(call->source, '/'))
		add_word(call, "-c");
	add_word(call, call->source);
	add_word(call, target);
	return result;
}
