/*
 * dmafs cp. The destination is written in place, and cut to length only at the end. The two ends
 * can be one file in ways that cannot be seen from here, and this way that loses nothing.
 */
#include "tools/cp/cp.h"

#include "tools/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct copy {
	const struct config *config;
	struct link link;
	struct end source, target;
};

static int reach(struct copy *copy, struct end *end, struct error *error)
{
	if (!*end->host)
		return 0;
	return link_connect(&copy->link, &copy->config->fabric, &end->settings, &end->peer, error);
}

/* Puts a temporary file in the place of a source of unknown size, with up to `limit` bytes. */
static int spool(struct copy *copy, uint64_t limit, struct error *error)
{
	const char *folder = getenv("TMPDIR");
	struct end *source = &copy->source;
	struct end spooled = { 0 };
	int status;

	snprintf(spooled.name, sizeof(spooled.name), "%s/dmafs-cp.XXXXXX",
	         folder && *folder ? folder : "/tmp");
	spooled.descriptor = mkostemp(spooled.name, O_CLOEXEC);
	if (spooled.descriptor < 0) {
		status = end_fail(&spooled, -errno, "create", error);
	} else {
		unlink(spooled.name);
		status = pipeline_run(&copy->link, source, &spooled, limit, &source->size, error);
		close(source->descriptor);
		source->descriptor = spooled.descriptor;
		lseek(source->descriptor, 0, SEEK_SET);
	}
	if (status)
		return fail(error, status, "%s; a stream bound for a fixed length waits in $TMPDIR",
		            error->text);
	return 0;
}

/* Refuses, before any byte is written, a source that the destination cannot take. */
static int check_fit(struct copy *copy, struct error *error)
{
	struct end *source = &copy->source, *target = &copy->target;
	bool fixed;
	int status;

	if (S_ISBLK(target->opened.st_mode) && source->size > target->size)
		return fail(error, -ENOSPC,
		            "%.400s has room for %" PRIu64 " bytes, and %.400s has %" PRIu64,
		            target->name, target->size, source->name, source->size);
	status = end_is_fixed(target, &fixed, error);
	if (status || !fixed)
		return status ? status : room_reserve(target, source, error);
	if (source->size == SIZE_UNKNOWN)
		status = spool(copy, target->size + 1, error);
	if (status || source->size == target->size)
		return status;
	return fail(error, -EPERM,
	            "the length of %.400s is fixed at %" PRIu64
	            " bytes, and %.400s is %s, so nothing "
	            "was copied: to change a part, use dd conv=notrunc on a mount",
	            target->name, target->size, source->name,
	            source->size > target->size ? "longer" : "shorter");
}

/* As with cp, the tree goes into a destination that exists, unless the source ends in "/.". */
static int run_recursively(struct copy *copy, struct error *error)
{
	struct end *source = &copy->source, *target = &copy->target;
	int status = target->path
	                     ? reach(copy, target, error)
	                     : fail(error, -EISDIR, "a directory cannot go to standard output");

	for (size_t size = strlen(source->name); size > 1 && source->name[size - 1] == '/'; size--)
		source->name[size - 1] = '\0';
	if (!status && end_is_directory(target))
		status = end_enter_directory(target, source, error);
	return status ?: copy_tree(&copy->link, source, target, error);
}

static int run(struct copy *copy, struct error *error)
{
	struct end *source = &copy->source, *target = &copy->target;
	uint64_t copied = 0;
	int status = reach(copy, source, error);

	if (!status && copy->config->recursive && end_is_directory(source))
		return run_recursively(copy, error);
	if (!status)
		status = end_open_source(source, error);
	if (!status)
		status = reach(copy, target, error);
	if (!status)
		status = link_allocate(&copy->link, error);
	if (!status)
		status = end_enter_directory(target, source, error);
	if (!status)
		status = end_open_target(target, source->mode, error);
	/* If both are one file, what was appended meanwhile must not pass for an old tail. */
	if (!status && source->peer &&
	    (status = dmafs_file_get_length(source->file, &source->size)))
		end_fail(source, status, "read", error);
	if (!status)
		status = check_fit(copy, error);
	if (!status)
		status = pipeline_run(&copy->link, source, target, SIZE_UNKNOWN, &copied, error);
	/* What was taken from a stream cannot be read again, so that stays. */
	if (is_lack_of_room(status) && source->size != SIZE_UNKNOWN)
		end_discard(target);
	return status ? status : end_finish(target, copied, error);
}

int command_cp(const struct config *config, struct error *error)
{
	struct copy copy = { .config = config, .target.descriptor = -1 };
	int status = end_parse(&copy.source, config, config->source, STDIN_FILENO, error);

	if (!status)
		status = end_parse(&copy.target, config, config->path, STDOUT_FILENO, error);
	if (!status && !*copy.source.host && !*copy.target.host)
		status = fail(error, EXIT_WRONG_CALL,
		              "both files are local: write a peer's as dmafs://HOST[:PORT]/PATH");
	if (!status)
		status = run(&copy, error);
	link_close(&copy.link);
	if (copy.source.descriptor >= 0)
		close(copy.source.descriptor);
	if (copy.target.descriptor >= 0)
		close(copy.target.descriptor);
	return status;
}
