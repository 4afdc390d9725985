#include "fabric/server/keep.h"

#include "fabric/server/load.h"
#include "fabric/server/save.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define SAVED "dmafs.pool"
#define DRAFT "dmafs.pool.new"
/* Leaves room for the cause. */
#define PATH "%.600s"

struct keep {
	const struct log *log;
	int directory;             /* locked */
	bool found_draft;          /* of an earlier run */
	struct saved_header known; /* of the file that was last loaded or saved; else zero */
	char path[];
};

/* Returns a descriptor or a negative errno. */
static int lock_directory(const char *path, struct error *error)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), status = 0;

	if (fd < 0)
		return fail(error, -errno, "%m");
	if (faccessat(fd, ".", W_OK | X_OK, AT_EACCESS))
		status = fail(error, -errno, "%m");
	else if (flock(fd, LOCK_EX | LOCK_NB))
		status = errno == EWOULDBLOCK
		                 ? fail(error, -EBUSY, "another peer keeps its pool there")
		                 : fail(error, -errno, "cannot lock it: %m");
	if (status)
		close(fd);
	return status ?: fd;
}

static int unusable(const char *path, int status, struct error *error)
{
	return fail(error, status, "cannot keep the pool in " PATH ": %s", path, error->text);
}

int keep_open(const char *path, const struct log *log, struct keep **opened, struct error *error)
{
	int directory = lock_directory(path, error);
	struct keep *keep;

	if (directory < 0)
		return unusable(path, directory, error);
	keep = malloc(sizeof(*keep) + strlen(path) + 1);
	if (!keep) {
		close(directory);
		return fail(error, -ENOMEM, "out of memory");
	}
	*keep = (struct keep){ log, directory,
		               .found_draft = !faccessat(directory, DRAFT, F_OK, AT_EACCESS) };
	memcpy(keep->path, path, strlen(path) + 1);
	*opened = keep;
	return 0;
}

void keep_close(struct keep *keep)
{
	if (!keep)
		return;
	close(keep->directory);
	free(keep);
}

bool keep_is_at(const struct keep *keep, const char *path)
{
	struct stat ours, there;

	return !fstat(keep->directory, &ours) && !stat(path, &there) &&
	       ours.st_dev == there.st_dev && ours.st_ino == there.st_ino;
}

/* A link that leads nowhere counts: the disk that it leads to may not be mounted yet. */
static bool has_saved_pool(const struct keep *keep)
{
	struct stat facts;

	return !fstatat(keep->directory, SAVED, &facts, AT_SYMLINK_NOFOLLOW) || errno != ENOENT;
}

static int open_saved_pool(const struct keep *keep)
{
	return openat(keep->directory, SAVED, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

static void log_loaded(const struct keep *keep, const struct tree *tree)
{
	time_t seconds = (time_t)keep->known.time;
	char when[64] = "an unknown time";
	struct tm parts;

	if (gmtime_r(&seconds, &parts))
		strftime(when, sizeof(when), "%F %T UTC", &parts);
	log_print(keep->log, LOG_INFO, "loaded %s from " PATH "/" SAVED ", saved at %s",
	          save_totals(tree).text, keep->path, when);
	if (keep->found_draft)
		log_print(keep->log, LOG_WARNING,
		          "the saved pool is older than the last run, which ended without saving: "
		          "what changed since %s is lost",
		          when);
}

int keep_load(struct keep *keep, const struct store *store, struct error *error)
{
	int fd, status;

	if (!has_saved_pool(keep)) {
		log_print(keep->log, keep->found_draft ? LOG_WARNING : LOG_INFO,
		          "the pool starts empty: %s " PATH,
		          keep->found_draft ? "the last run ended without saving it in"
		                            : "none has been saved in",
		          keep->path);
		return 0;
	}
	fd = open_saved_pool(keep);
	if (fd < 0) {
		status = fail(error, -errno, "%m");
	} else {
		status = load_pool(store->tree, pool_free(buffers_pool(store->buffers)), fd,
		                   &keep->known, error);
		close(fd);
	}
	if (status)
		return fail(error, status,
		            "cannot load " PATH "/" SAVED ", which is left as it is: %s",
		            keep->path, error->text);
	log_loaded(keep, store->tree);
	return 0;
}

/* Someone may have put a backup there, for the next start. */
static int check_replaceable(const struct keep *keep, struct error *error)
{
	bool known;
	int fd;

	if (!has_saved_pool(keep))
		return 0;
	fd = open_saved_pool(keep);
	known = fd >= 0 && keep->known.size && saved_has_checksum(fd, keep->known.checksum);
	if (fd >= 0)
		close(fd);
	return known ? 0
	             : fail(error, -EEXIST,
	                    "it has a " SAVED " that this peer did not load: move that away");
}

static int sync_directory(const struct keep *keep, struct error *error)
{
	/* EINVAL is from a filesystem that has no such thing to do. */
	return fsync(keep->directory) && errno != EINVAL ? fail(error, -errno, "%m") : 0;
}

/* Returns a descriptor or a negative errno. The file is always new, so nobody else has it open. */
static int open_draft(const struct keep *keep, struct error *error)
{
	int fd = -1;

	if (!unlinkat(keep->directory, DRAFT, 0) || errno == ENOENT)
		fd = openat(keep->directory, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return fd < 0 ? fail(error, -errno, "cannot create " DRAFT ": %m") : fd;
}

static int make_empty_draft(const struct keep *keep, struct error *error)
{
	int fd = open_draft(keep, error);

	if (fd < 0)
		return fd;
	close(fd);
	return sync_directory(keep, error);
}

int keep_begin(const struct keep *keep, struct error *error)
{
	int status = check_replaceable(keep, error) ?: make_empty_draft(keep, error);

	return status ? unusable(keep->path, status, error) : 0;
}

void keep_cancel(const struct keep *keep)
{
	if (!keep->found_draft)
		unlinkat(keep->directory, DRAFT, 0);
}

/* The directory may have been made anew, or the path pointed at a disk with more room. */
static int follow_path(struct keep *keep, struct error *error)
{
	int directory;

	if (keep_is_at(keep, keep->path))
		return 0;
	directory = lock_directory(keep->path, error);
	if (directory < 0)
		return directory;
	close(keep->directory);
	keep->directory = directory;
	return 0;
}

static int replace_saved_pool(struct keep *keep, const struct tree *tree, struct error *error)
{
	int fd = open_draft(keep, error), status;
	struct saved_header header;

	if (fd < 0)
		return fd;
	status = save_pool(tree, fd, &header, error);
	if (!status && (fsync(fd) || renameat(keep->directory, DRAFT, keep->directory, SAVED)))
		status = fail(error, -errno, "%m");
	close(fd);
	if (status)
		return status;
	keep->known = header;
	return sync_directory(keep, error);
}

int keep_save(struct keep *keep, const struct store *store, struct error *error)
{
	int status = follow_path(keep, error) ?: check_replaceable(keep, error);
	struct error ignored;

	if (!status)
		status = replace_saved_pool(keep, store->tree, error);
	if (status) {
		/* This gives the disk space back. */
		make_empty_draft(keep, &ignored);
		return fail(error, status, "cannot save the pool in " PATH ": %s", keep->path,
		            error->text);
	}
	log_print(keep->log, LOG_INFO, "saved %s in " PATH "/" SAVED, save_totals(store->tree).text,
	          keep->path);
	return 0;
}
