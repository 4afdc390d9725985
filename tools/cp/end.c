/* Finds, opens and closes the two files of a copy. */
#include "fs/control.h"
#include "tools/commands.h"
#include "tools/common/mount_table.h"
#include "tools/cp/cp.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define SCHEME "dmafs://"
#define PERMISSIONS 0777

int end_fail(const struct end *end, int status, const char *verb, struct error *error)
{
	if (end->peer)
		return fail(error, status, "%s", dmafs_last_error());
	return fail(error, status, "cannot %s %.400s: %s", verb, end->name, strerror(-status));
}

static int parse_remote(struct end *end, const struct config *config, struct error *error)
{
	const char *host = end->name + strlen(SCHEME);
	size_t length = strcspn(host, "/");

	end->path = host + length;
	if (!length || length >= sizeof(end->host))
		return fail(error, EXIT_WRONG_CALL, "\"%.80s\" is not " SCHEME "HOST[:PORT]/PATH",
		            end->name);
	memcpy(end->host, host, length);
	if (config_find_peer(config, end->host, &end->settings, error))
		return fail(error, EXIT_WRONG_CALL, "in \"%.80s\": %s", end->name, error->text);
	return 0;
}

int end_parse(struct end *end, const struct config *config, const char *operand, int stream,
              struct error *error)
{
	*end = (struct end){ .descriptor = -1, .size = SIZE_UNKNOWN };
	if (!strcmp(operand, "-")) {
		snprintf(end->name, sizeof(end->name), "standard %s",
		         stream == STDIN_FILENO ? "input" : "output");
		/* Now, since one that is closed would soon be some other file of ours. */
		end->descriptor = fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		return end->descriptor < 0 ? end_fail(end, -errno, "use", error) : 0;
	}
	if (snprintf(end->name, sizeof(end->name), "%s", operand) >= (int)sizeof(end->name))
		return end_fail(end, -ENAMETOOLONG, "use", error);
	end->path = end->name;
	return strncmp(operand, SCHEME, strlen(SCHEME)) ? 0 : parse_remote(end, config, error);
}

static const char *path_at_peer(const struct end *end)
{
	return end->path + strspn(end->path, "/");
}

bool end_is_directory(const struct end *end)
{
	struct dmafs_attributes attributes = { .struct_size = sizeof(attributes) };
	struct stat local;

	if (end->peer)
		return !dmafs_stat(end->peer, path_at_peer(end), &attributes) &&
		       S_ISDIR(attributes.mode);
	return end->path && !stat(end->path, &local) && S_ISDIR(local.st_mode);
}

int end_enter_directory(struct end *target, const struct end *source, struct error *error)
{
	size_t length = strlen(target->name);
	size_t room = sizeof(target->name) - length;
	bool has_slash = target->name[length - 1] == '/';

	if (!target->path || (!has_slash && !end_is_directory(target)))
		return 0;
	if (!source->path)
		return fail(error, -EISDIR,
		            "%.400s is a directory, and %.40s has no name: add a file's name to it",
		            target->name, source->name);
	if (snprintf(target->name + length, room, "%s%s", has_slash ? "" : "/",
	             basename(source->path)) >= (int)room)
		return fail(error, -ENAMETOOLONG, "cannot write %.400s: the name is too long",
		            target->name);
	return 0;
}

/* Notes how many bytes lie ahead, where that can be known. */
static int open_local(struct end *end, int flags, mode_t mode, struct error *error)
{
	off_t here, last;

	if (end->path)
		end->descriptor = open(end->path, flags | O_CLOEXEC | O_NOCTTY, mode);
	if (end->descriptor < 0 || fstat(end->descriptor, &end->opened))
		return end_fail(end, -errno, "open", error);
	here = lseek(end->descriptor, 0, SEEK_CUR);
	last = end->opened.st_size;
	if (S_ISBLK(end->opened.st_mode)) {
		last = lseek(end->descriptor, 0, SEEK_END);
		lseek(end->descriptor, here, SEEK_SET);
	}
	/* Files in /proc have a length of 0, whatever they hold. */
	if (here >= 0 && last > here && !S_ISFIFO(end->opened.st_mode))
		end->size = (uint64_t)(last - here);
	return 0;
}

static int open_remote(struct end *end, int flags, mode_t mode, struct error *error)
{
	int status = dmafs_open(end->peer, path_at_peer(end), flags, mode, &end->file);

	if (!status)
		status = dmafs_file_get_length(end->file, &end->size);
	return status ? end_fail(end, status, "open", error) : 0;
}

int end_open_source(struct end *source, struct error *error)
{
	struct dmafs_attributes attributes = { .struct_size = sizeof(attributes) };
	int status;

	if (source->peer) {
		status = dmafs_stat(source->peer, path_at_peer(source), &attributes);
		if (status)
			return end_fail(source, status, "open", error);
		source->mode = attributes.mode;
		if (!S_ISDIR(source->mode))
			return open_remote(source, O_RDONLY, 0, error);
	} else {
		status = open_local(source, O_RDONLY, 0, error);
		source->mode = source->opened.st_mode;
		if (status || !S_ISDIR(source->mode))
			return status;
	}
	return fail(error, -EISDIR, "%.400s is a directory: add -r", source->name);
}

int end_open_target(struct end *target, mode_t mode, struct error *error)
{
	int (*open_end)(struct end *, int, mode_t, struct error *) =
		target->peer ? open_remote : open_local;
	mode_t mask = umask(0);
	int status;

	umask(mask);
	mode = (S_ISREG(mode) ? mode & PERMISSIONS : DEFFILEMODE) & ~mask;
	status = open_end(target, O_WRONLY | O_CREAT | O_EXCL, mode, error);
	target->created = !status && target->path;
	return status == -EEXIST ? open_end(target, O_WRONLY | O_CREAT, mode, error) : status;
}

void end_discard(const struct end *target)
{
	if (target->created && target->peer)
		dmafs_unlink(target->peer, path_at_peer(target));
	else if (target->created)
		unlink(target->path);
}

static bool is_named_local_file(const struct end *end)
{
	return !end->peer && end->path && S_ISREG(end->opened.st_mode);
}

/* Trying a length here could cut off what another writer appends meanwhile. */
static int local_is_fixed(const struct end *target)
{
	int fixed;

	if (!is_named_local_file(target) || !mount_table_has_device(target->opened.st_dev))
		return false;
	fixed = ioctl(target->descriptor, IOCTL_IS_FIXED);
	return fixed < 0 ? -errno : fixed;
}

int end_is_fixed(struct end *target, bool *fixed, struct error *error)
{
	int answer = target->peer ? library_is_fixed(target->file) : local_is_fixed(target);

	*fixed = answer > 0;
	return answer < 0 ? end_fail(target, answer, "write", error) : 0;
}

static int finish_remote(struct end *target, uint64_t length)
{
	int status = target->size > length ? dmafs_file_set_length(target->file, length) : 0;

	return status ? status : dmafs_close(target->file);
}

static int finish_local(struct end *target, uint64_t length)
{
	int descriptor = target->descriptor;

	if (is_named_local_file(target) && (uint64_t)target->opened.st_size > length &&
	    ftruncate(descriptor, (off_t)length))
		return -errno;
	target->descriptor = -1;
	return close(descriptor) ? -errno : 0;
}

int end_finish(struct end *target, uint64_t length, struct error *error)
{
	int status = (target->peer ? finish_remote : finish_local)(target, length);

	return status ? end_fail(target, status, "finish", error) : 0;
}
