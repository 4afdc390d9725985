#include "tools/reload/reload.h"

#include "tools/common/daemon.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define VALUE(field) offsetof(struct config, field), sizeof(((struct config *)NULL)->field)
#define TEXT(field) offsetof(struct config, field), 0
#define BOTH COMMAND_COUNT
#define LINKS_MAX 40 /* as in the kernel */

/* What a daemon fixes as it starts. */
static const struct fixed_setting {
	const char *name;
	enum command command;
	size_t offset, size; /* a size of 0: a string */
} fixed_settings[] = {
	{ "provider", BOTH, TEXT(fabric.provider) },
	{ "domain", BOTH, TEXT(fabric.domain) },
	{ "lanes", BOTH, VALUE(fabric.lanes) },
	{ "key_file", BOTH, TEXT(fabric.key_file) },
	{ "timeout", BOTH, VALUE(fabric.timeout) },
	{ "cache", COMMAND_MOUNT, VALUE(mount.cache) },
	{ "staging", COMMAND_MOUNT, VALUE(mount.staging) },
	{ "uid", COMMAND_MOUNT, VALUE(mount.uid) },
	{ "gid", COMMAND_MOUNT, VALUE(mount.gid) },
	{ "ro", COMMAND_MOUNT, VALUE(mount.read_only) },
	{ "allow_other", COMMAND_MOUNT, VALUE(mount.allow_other) },
	{ "auto_unmount", COMMAND_MOUNT, VALUE(mount.auto_unmount) },
	{ "peer_root", COMMAND_MOUNT, VALUE(mount.peer_root) },
	{ "a flag of mount(8)", COMMAND_MOUNT, TEXT(mount.kernel_flags) },
	{ "copies", COMMAND_SERVE, VALUE(server.copies) },
	{ "listen", COMMAND_SERVE, VALUE(server.listen) },
	{ "read_key_file", COMMAND_SERVE, TEXT(server.read_key_file) },
	{ "data_ports", COMMAND_SERVE, VALUE(server.data_ports) },
	{ "ready_file", COMMAND_SERVE, TEXT(ready_file) },
};

bool same_text(const char *one, const char *other)
{
	return one && other ? !strcmp(one, other) : one == other;
}

static void warn_of_fixed_settings(const struct reload *reload, const struct config *next)
{
	for (size_t i = 0; i < ARRAY_SIZE(fixed_settings); i++) {
		const struct fixed_setting *row = &fixed_settings[i];
		const void *old = (const char *)reload->first + row->offset;
		const void *new = (const char *)next + row->offset;
		bool same = row->size ? !memcmp(old, new, row->size)
		                      : same_text(*(char *const *)old, *(char *const *)new);

		if (!same && (row->command == BOTH || row->command == reload->command))
			log_print(&program_log, LOG_WARNING,
			          "%s has changed, which needs a restart: it stays as it was",
			          row->name);
	}
}

/* Resolves a step and a link at a time, so as to stop at the mountpoint and never look inside. */
static bool passes_through(const char *path, const char *mountpoint)
{
	char whole[3 * PATH_MAX], step[PATH_MAX], found[PATH_MAX];
	unsigned links = 0;
	size_t end = 0;

	snprintf(whole, sizeof(whole), "%s", path);
	while (whole[end] && links <= LINKS_MAX) {
		ssize_t length;
		size_t kept;

		end += 1 + strcspn(whole + end + 1, "/");
		snprintf(step, sizeof(step), "%.*s", (int)end, whole);
		length = readlink(step, found, sizeof(found));
		if (length < 0 && realpath(step, found) && !strcmp(found, mountpoint))
			return true;
		if (length <= 0)
			continue;
		/* The link's target takes the place of its name, or of all before if absolute. */
		kept = *found == '/' ? 0 : (size_t)(basename(step) - step);
		snprintf(step, sizeof(step), "%s", whole + end);
		snprintf(whole + kept, sizeof(whole) - kept, "%.*s%s", (int)length, found, step);
		links++;
		end = 0;
	}
	return false;
}

int reload_reach(const struct reload *reload, const char *path, struct error *error)
{
	const char *start = *path == '/' ? NULL : daemon_start_directory();
	char whole[2 * PATH_MAX], here[PATH_MAX];
	const char *base = start || *path == '/' ? start : getcwd(here, sizeof(here));

	snprintf(whole, sizeof(whole), "%s%s%s", base ? base : "", base ? "/" : "", path);
	/* The loop would wait for its own answer. */
	if (reload->mountpoint && passes_through(whole, reload->mountpoint))
		return fail(error, -EDEADLK, "%s lies under the mountpoint: keep it elsewhere",
		            start ? whole : path);
	if (start && chdir(start))
		return fail(error, -errno, "cannot find %s from %s, where dmafs was started: %m",
		            path, start);
	return 0;
}

static int load(const struct reload *reload, struct config *next, struct error *error)
{
	const struct config *first = reload->first;
	int status = reload_reach(reload, first->file, error);
	struct stat file;

	if (status)
		return status;
	/* A pipe that was read once would now be empty, and so drop everything, or else block. */
	if (!stat(first->file, &file) && !S_ISREG(file.st_mode))
		return fail(error, -ESPIPE, "%s is not a regular file, so it can be read only once",
		            first->file);
	return config_load(next, reload->command, first->argc, first->argv, error);
}

void reload_run(void *context)
{
	struct reload *reload = context;
	struct config next = { 0 };
	struct error error;
	int status;

	if (!reload->first->file) {
		log_print(&program_log, LOG_NOTICE,
		          "SIGHUP changes nothing: no INI file was given with -c");
		return;
	}
	status = load(reload, &next, &error);
	if (!status)
		status = reload->apply(reload, &next, &error);
	if (daemon_start_directory() && chdir("/"))
		log_print(&program_log, LOG_WARNING, "cannot go back to /: %m");
	if (status) {
		log_print(&program_log, LOG_ERR, "cannot reload, so nothing has changed: %s",
		          error.text);
		config_free(&next);
		return;
	}
	warn_of_fixed_settings(reload, &next);
	config_free(&reload->latest);
	reload->latest = next;
	log_print(&program_log, LOG_INFO, "reloaded %s", reload->first->file);
}

void reload_destroy(struct reload *reload)
{
	config_free(&reload->latest);
}
