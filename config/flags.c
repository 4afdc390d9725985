/* The command line. */
#include "config/loader.h"
#include "fabric/base/quantity.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* What getopt_long() returns for an operand, and for the first flag that has no letter. */
#define OPERAND 1
#define FIRST_LONG_FLAG 256

static int refuse_here(const struct loader *loader, const char *dashes, const char *name,
                       unsigned commands, struct error *error)
{
	const char *joint = "";

	error_format(error, "%s%.80s does not apply to %s, only to ", dashes, name,
	             command_rows[loader->command].name);
	for (enum command command = 0; command < COMMAND_COUNT; command++) {
		if (!(commands & COMMAND_BIT(command)))
			continue;
		error_format(error, "%s%s%s", error->text, joint, command_rows[command].name);
		commands &= ~COMMAND_BIT(command);
		joint = powerof2(commands) ? " and " : ", ";
	}
	return -EINVAL;
}

static int set_option(void *context, const char *key, const char *value, struct error *error)
{
	struct loader *loader = context;
	struct nearest nearest = { .typed = key };
	const struct option_row *row;
	size_t offset;
	const struct section_kind *kind = section_of_key(key, &row, &offset);

	if (kind && kind->commands & COMMAND_BIT(loader->command))
		return option_set(row, (char *)loader + offset, value, error);
	if (kind && kind->commands)
		return refuse_here(loader, "the option ", key, kind->commands, error);
	if (kind)
		return fail(error, -EINVAL, "%s belongs in a [%s NAME] section of an INI file",
		            row->name, kind->name);
	for (kind = section_kinds; kind->name; kind++)
		if (kind->commands & COMMAND_BIT(loader->command))
			options_offer(kind->groups, &nearest);
	return options_unknown(&nearest, error);
}

static int apply_options(struct loader *loader, const struct flag *flag UNUSED, const char *value,
                         struct error *error)
{
	return options_split(value, set_option, loader, error);
}

static int apply_as_option(struct loader *loader, const struct flag *flag, const char *value,
                           struct error *error)
{
	return set_option(loader, flag->name, value, error);
}

static int apply_config(struct loader *loader, const struct flag *flag UNUSED, const char *value,
                        struct error *error)
{
	if (loader->config.file)
		return fail(error, -EINVAL, "-c is given twice; one file holds every section");
	loader->config.file = value;
	return file_load(loader, value, error);
}

static int apply_switch(struct loader *loader, const struct flag *flag, const char *value UNUSED,
                        struct error *error UNUSED)
{
	*(bool *)((char *)&loader->config + flag->member) = true;
	return 0;
}

static int apply_path(struct loader *loader, const struct flag *flag, const char *value,
                      struct error *error UNUSED)
{
	*(const char **)((char *)&loader->config + flag->member) = value;
	return 0;
}

static int apply_after(struct loader *loader, const struct flag *flag UNUSED, const char *value,
                       struct error *error)
{
	if (!number_parse(value, INT64_MAX, &loader->config.after))
		return fail(error, -EINVAL,
		            "--after: \"%.80s\" is not a generation, as dmafs wait prints it",
		            value);
	loader->config.has_after = true;
	return 0;
}

static int set_key(struct loader *loader, const char *key, const char *value, struct error *error)
{
	const struct option_row *row;
	size_t offset;

	section_of_key(key, &row, &offset);
	return option_set(row, (char *)loader + offset, value, error);
}

/* For a flag that a command takes without the rest of its section. */
static int apply_as_key(struct loader *loader, const struct flag *flag, const char *value,
                        struct error *error)
{
	return set_key(loader, flag->name, value, error);
}

/* Reads [NAME=]VALUE[,ro|,rw] as the [buffer NAME] section that says the same. */
static int add_buffer(struct loader *loader, bool is_file, char *text, struct error *error)
{
	char *access = strrchr(text, ',');
	/* A slash before the first '=' shows that it is part of a path. */
	char *equals = text + strcspn(text, is_file ? "=/" : "=");
	const char *name = text, *value = text;
	int result;

	if (access && !set_key(loader, "access", access + 1, error))
		*access = '\0';
	if (*equals == '=') {
		*equals = '\0';
		value = equals + 1;
	} else if (is_file) {
		name = basename(text);
	} else {
		return fail(error, -EINVAL, "write NAME=SIZE, such as scratch=8G");
	}
	result = set_key(loader, is_file ? "file" : "size", value, error);
	return result ? result : buffers_add_draft(loader, name, error);
}

static int apply_buffer(struct loader *loader, const struct flag *flag, const char *value,
                        struct error *error)
{
	char *copy = strdup(value);
	int result = copy ? add_buffer(loader, !strcmp(flag->name, "file"), copy, error)
	                  : fail(error, -ENOMEM, "out of memory");

	free(copy);
	free(loader->draft.file);
	loader->draft = (struct draft){ 0 };
	return result ? fail(error, result, "--%s %.80s: %s", flag->name, value, error->text) : 0;
}

#define MEMBER(name) offsetof(struct config, name)

const struct flag command_flags[] = {
	{ "listen", 0, "HOST[:PORT]", FOR_SERVE, PASS_REST, apply_as_option,
	  .help = "where to listen; port 0 picks a free one" },
	{ "buffer", 0, "NAME=SIZE[,ro]", FOR_SERVE, PASS_REST, apply_buffer,
	  .help = "expose zeroed memory; may repeat" },
	{ "file", 0, "[NAME=]PATH[,rw]", FOR_SERVE, PASS_REST, apply_buffer,
	  .help = "expose a file, read-only unless rw; may repeat" },
	{ "pool", 0, "SIZE", FOR_SERVE | FOR_JOB, PASS_REST, apply_as_key,
	  .help = "let mounts create files, up to SIZE on this machine" },
	{ "volume", 0, "MEMBERS", FOR_SERVE, PASS_REST, apply_as_option,
	  .help = "join these peers' pools into one, such as node[01-16]" },
	{ "copies", 0, "1|2", FOR_SERVE | FOR_JOB, PASS_REST, apply_as_key,
	  .help = "with 2, a volume outlasts the death of any node" },
	{ "keep", 0, "DIRECTORY", FOR_SERVE, PASS_REST, apply_as_option,
	  .help = "save the pool there at exit, and load it at start" },
	{ "ready-file", 0, "PATH", FOR_SERVE, PASS_REST, apply_as_option,
	  .help = "write HOST:PORT there once serving" },
	{ "foreground", 'f', NULL, FOR_MOUNT, PASS_REST, apply_switch,
	  "stay in the foreground and log to stderr", MEMBER(foreground) },
	{ "in", 0, "DIRECTORY", FOR_JOB, PASS_REST, apply_path,
	  "start: copy what is in it to the volume", MEMBER(stage_in) },
	{ "out", 0, "DIRECTORY", FOR_JOB, PASS_REST, apply_path,
	  "stop: copy all of the volume there first", MEMBER(stage_out) },
	{ "no-mount", 0, NULL, FOR_JOB, PASS_REST, apply_switch,
	  "start: mount nothing, and print the head's address", MEMBER(no_mount) },
	{ "recursive", 'r', NULL, COMMAND_BIT(COMMAND_CP), PASS_REST, apply_switch,
	  "copy a directory and all in it, many files at once", MEMBER(recursive) },
	{ "after", 0, "N", COMMAND_BIT(COMMAND_WAIT), PASS_REST, apply_after,
	  .help = "the generation to pass (default: the present one)" },
	{ "json", 0, NULL, COMMAND_BIT(COMMAND_INFO), PASS_REST, apply_switch, "print JSON",
	  MEMBER(json) },
	{ "full", 0, NULL, COMMAND_BIT(COMMAND_DOCTOR), PASS_REST, apply_switch,
	  "also check rights, fencing, data and speed", MEMBER(full) },
	{ "stats", 0, NULL, COMMAND_BIT(COMMAND_RUN), PASS_REST, apply_switch,
	  "print at the end which way the bytes went, and why", MEMBER(stats) },
	{ "eager", 0, NULL, COMMAND_BIT(COMMAND_RUN), PASS_REST, apply_switch,
	  "go direct from the first byte, even if that is slower", MEMBER(eager) },
	{ "config", 'c', "FILE", FOR_FABRIC, PASS_FILE, apply_config,
	  .help = "read an INI file; the command line wins" },
	{ "options", 'o', "KEY=VALUE,...", FOR_FABRIC, PASS_REST, apply_options,
	  .help = "set the options below; may repeat" },
	{ "help", 'h', NULL, ~0U, PASS_HELP, apply_switch, "print this help", MEMBER(help) },
	{ 0 },
};

/* The flags of every command, so that one given to the wrong command is known by name. */
struct syntax {
	char letters[2 + 2 * ARRAY_SIZE(command_flags)];
	struct option words[ARRAY_SIZE(command_flags)];
};

static int flag_code(const struct flag *flag)
{
	return flag->letter ? flag->letter : FIRST_LONG_FLAG + (int)(flag - command_flags);
}

static const struct flag *flag_of_code(int code)
{
	for (const struct flag *flag = command_flags; flag->name; flag++)
		if (flag_code(flag) == code)
			return flag;
	return NULL;
}

static struct syntax make_syntax(void)
{
	/* '-' keeps argv in order, whatever POSIXLY_CORRECT says; ':' keeps getopt quiet. */
	struct syntax syntax = { .letters = "-:" };
	char *letter = syntax.letters + 2;
	struct option *word = syntax.words;

	for (const struct flag *flag = command_flags; flag->name; flag++) {
		*word++ = (struct option){ flag->name,
			                   flag->placeholder ? required_argument : no_argument,
			                   NULL, flag_code(flag) };
		if (flag->letter)
			*letter++ = flag->letter;
		if (flag->letter && flag->placeholder)
			*letter++ = ':';
	}
	return syntax;
}

static int refuse_unknown(const struct loader *loader, const char *argument, struct error *error)
{
	char typed[64];
	struct nearest nearest = { .typed = typed };
	const struct section_kind *kind;
	const struct option_row *row;
	size_t offset;

	argument += strspn(argument, "-");
	snprintf(typed, sizeof(typed), "%.*s", (int)strcspn(argument, "="), argument);
	kind = section_of_key(typed, &row, &offset);
	if (kind && kind->commands & COMMAND_BIT(loader->command))
		return fail(error, -EINVAL, "unknown flag --%s; it is an option: -o %s%s%s", typed,
		            row->name, row->type->placeholder ? "=" : "",
		            row->type->placeholder ? row->type->placeholder : "");
	for (const struct flag *flag = command_flags; flag->name; flag++)
		if (flag->commands & COMMAND_BIT(loader->command))
			nearest_offer(&nearest, flag->name);
	return fail(error, -EINVAL, "unknown flag --%s; the nearest known name is --%s", typed,
	            nearest.name);
}

/* `argument` is the word of argv in which getopt_long() found `code`. */
static int check_flag(const struct loader *loader, int code, const char *argument,
                      struct error *error)
{
	const struct flag *flag = flag_of_code(code == '?' || code == ':' ? optopt : code);
	bool is_long = argument[1] == '-';
	char letter[] = { (char)(flag ? flag->letter : optopt), '\0' };
	const char *dashes = is_long ? "--" : "-", *name = is_long && flag ? flag->name : letter;

	if (!flag && is_long)
		return refuse_unknown(loader, argument, error);
	if (!flag)
		return fail(error, -EINVAL, "unknown flag -%s; dmafs %s --help lists them", letter,
		            command_rows[loader->command].name);
	if (!(flag->commands & COMMAND_BIT(loader->command)))
		return refuse_here(loader, dashes, name, flag->commands, error);
	if (code == '?')
		return fail(error, -EINVAL, "%s%s takes no value", dashes, name);
	if (code == ':' || (flag->placeholder && !*optarg && flag->letter != 'o'))
		return fail(error, -EINVAL, "%s%s needs a value: %s", dashes, name,
		            flag->placeholder);
	return 0;
}

int flags_load(struct loader *loader, enum pass pass, int argc, char **argv, struct error *error)
{
	struct syntax syntax = make_syntax();
	int result = 0;

	/* Zero, unlike one, also makes getopt forget a group of letters that it was in. */
	optind = 0;
	while (!result) {
		const char *argument = argv[MIN(MAX(optind, 1), argc - 1)];
		int code = getopt_long(argc, argv, syntax.letters, syntax.words, NULL);
		const struct flag *flag = flag_of_code(code);

		if (code == -1)
			break;
		/* What follows a program's name is the program's. */
		if (code == OPERAND && loader->command == COMMAND_RUN) {
			optind--;
			break;
		}
		if (code == OPERAND && pass == PASS_REST)
			result = command_add_operand(loader, optarg, error);
		if (code != OPERAND && pass != PASS_HELP)
			result = check_flag(loader, code, argument, error);
		if (!result && flag && flag->pass == pass)
			result = flag->apply(loader, flag, optarg, error);
	}
	if (loader->command == COMMAND_RUN) {
		loader->config.program = optind < argc ? argv + optind : NULL;
		return result;
	}
	for (int i = optind; !result && pass == PASS_REST && i < argc; i++)
		result = command_add_operand(loader, argv[i], error);
	return result;
}
