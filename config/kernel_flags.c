#include "config/kernel_flags.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int choose(const char *text, bool meaning, enum choice *choice, struct error *error)
{
	bool value;
	int result = option_boolean.parse(text, &value, error);

	if (!result)
		*choice = value == meaning ? CHOICE_YES : CHOICE_NO;
	return result;
}

static int parse_positive(const char *text, void *field, struct error *error)
{
	return choose(text, true, field, error);
}

static int parse_negative(const char *text, void *field, struct error *error)
{
	return choose(text, false, field, error);
}

static int parse_label(const char *text, void *field, struct error *error)
{
	if (strpbrk(text, "\"\\"))
		return fail(error, -EINVAL, "a security label has no quote or backslash in it");
	return option_text.parse(text, field, error);
}

/* Whoever asks for it relies on it, so it cannot be dropped. */
static int refuse_nosymfollow(const char *text UNUSED, void *field UNUSED, struct error *error)
{
	return fail(error, -EINVAL,
	            "libfuse cannot pass it on: mount without it, and then as root run "
	            "mount -o remount,bind,nosymfollow,nosuid,nodev MOUNTPOINT");
}

static const struct option_type nosymfollow = { NULL, refuse_nosymfollow, false };
static const struct option_type positive = { NULL, parse_positive, false };
static const struct option_type negative = { NULL, parse_negative, false };
static const struct option_type label = { "LABEL", parse_label, true };
/* The kernel's default, for which libfuse 3.14 has no word. It only undoes its opposite. */
static const struct option_type implied = { NULL, parse_positive, false };
/* Meant for mount(8) or systemd, or of no use here. libfuse would refuse the mount. */
static const struct option_type dropped = { NULL, NULL, false };

#define FLAG(word, kind, field)                                                                    \
	{                                                                                          \
		.name = (word), .type = &(kind), .offset = offsetof(struct kernel_flags, field)    \
	}
#define DROP(word)                                                                                 \
	{                                                                                          \
		.name = (word), .type = &dropped                                                   \
	}

/* clang-format off */
const struct option_row kernel_options[] = {
	FLAG("suid", positive, suid), FLAG("nosuid", negative, suid),
	FLAG("dev", positive, dev), FLAG("nodev", negative, dev),
	FLAG("exec", positive, exec), FLAG("noexec", negative, exec),
	FLAG("sync", positive, sync), FLAG("async", negative, sync),
	FLAG("atime", implied, atime), FLAG("noatime", negative, atime),
	FLAG("dirsync", positive, dirsync),
	FLAG("default_permissions", positive, default_permissions),
	FLAG("context", label, context), FLAG("fscontext", label, fscontext),
	FLAG("defcontext", label, defcontext), FLAG("rootcontext", label, rootcontext),
	DROP("defaults"), DROP("auto"), DROP("noauto"), DROP("nofail"), DROP("_netdev"),
	DROP("user"), DROP("nouser"), DROP("users"), DROP("owner"), DROP("group"),
	DROP("relatime"), DROP("norelatime"), DROP("strictatime"), DROP("nostrictatime"),
	DROP("diratime"), DROP("nodiratime"), DROP("lazytime"), DROP("nolazytime"),
	DROP("iversion"), DROP("noiversion"), DROP("mand"), DROP("nomand"),
	DROP("silent"), DROP("loud"), DROP("symfollow"),
	DROP("comment"), DROP("helper"), DROP("uhelper"), DROP("x-*"),
	{ .name = "nosymfollow", .type = &nosymfollow },
	{ 0 },
};
/* clang-format on */

/* The backslash hides a comma from libfuse, and the quotes hide it from the kernel. */
static void print_label(FILE *out, const char *name, const char *text)
{
	fprintf(out, ",%s=\"", name);
	for (; *text; text++)
		fprintf(out, *text == ',' ? "\\%c" : "%c", *text);
	fputc('"', out);
}

static void print_flag(FILE *out, const struct option_row *row, const void *field)
{
	if (row->type == &label && *(char *const *)field)
		print_label(out, row->name, *(char *const *)field);
	if ((row->type == &positive && *(const enum choice *)field == CHOICE_YES) ||
	    (row->type == &negative && *(const enum choice *)field == CHOICE_NO))
		fprintf(out, ",%s", row->name);
}

int kernel_flags_join(const struct kernel_flags *flags, char **joined, struct error *error)
{
	char *text = NULL;
	size_t length = 0;
	FILE *out = open_memstream(&text, &length);
	int result = 0;

	for (const struct option_row *row = kernel_options; out && row->name; row++)
		print_flag(out, row, (const char *)flags + row->offset);
	if (!out || fclose(out))
		result = fail(error, -ENOMEM, "out of memory");
	else if (length)
		result = option_text.parse(text + 1, joined, error);
	free(text);
	return result;
}
