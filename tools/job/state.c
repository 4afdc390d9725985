/*
 * A node's directory has the key, the record, and for each daemon a log, which that keeps locked.
 * It is named after the user, the job and the mountpoint, and so alike on every node.
 */
#include "tools/job/job.h"

#include "fabric/base/hash.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* Not $TMPDIR, which may differ between two commands, or be the volume. */
#define PARENT "/tmp"
#define MADE_MOUNTPOINT "made-mountpoint"

static void choose_path(struct state *state, const char *mountpoint)
{
	unsigned hash;

	HASH_VALUE(mountpoint, strlen(mountpoint), hash);
	snprintf(state->path, sizeof(state->path), PARENT "/dmafs-job.%u.%.20s.%08x", getuid(),
	         getenv("SLURM_JOB_ID") ?: "local", hash);
	snprintf(state->key, sizeof(state->key), "%s/key", state->path);
}

int state_open(struct state *state, const char *mountpoint, bool make, struct error *error)
{
	struct stat found;

	choose_path(state, mountpoint);
	for (;;) {
		if (make && mkdir(state->path, S_IRWXU) && errno != EEXIST)
			return fail(error, -errno, "cannot make %s: %m", state->path);
		state->fd = open(state->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
		if (state->fd < 0 && errno == ENOENT && make)
			continue;
		if (state->fd < 0)
			return fail(error, -errno, "cannot open %s: %m", state->path);
		if (fstat(state->fd, &found) || found.st_uid != geteuid() ||
		    (found.st_mode & (S_IRWXG | S_IRWXO))) {
			close(state->fd);
			return fail(error, -EPERM, "%s is not ours alone", state->path);
		}
		/* Whoever had it locked may have removed it. */
		if (!flock(state->fd, LOCK_EX) && !fstat(state->fd, &found) && found.st_nlink)
			return 0;
		close(state->fd);
	}
}

static void remove_all(const struct state *state, const char *mountpoint)
{
	char link[PATH_MAX + sizeof("/key")], target[sizeof(state->key)] = "";
	DIR *entries = opendir(state->path);

	snprintf(link, sizeof(link), "%s/key", mountpoint);
	if (readlink(link, target, sizeof(target) - 1) > 0 && !strcmp(target, state->key))
		unlink(link);
	if (!faccessat(state->fd, MADE_MOUNTPOINT, F_OK, 0))
		rmdir(mountpoint);
	for (const struct dirent *entry; entries && (entry = readdir(entries));)
		unlinkat(state->fd, entry->d_name, 0);
	if (entries)
		closedir(entries);
	rmdir(state->path);
}

bool state_has_daemon(const struct state *state)
{
	return state_holder(state, ROLE_MEMBER) || state_holder(state, ROLE_HEAD) ||
	       state_holder(state, ROLE_MOUNT);
}

void state_close(struct state *state, const char *mountpoint)
{
	if (!state_has_daemon(state))
		remove_all(state, mountpoint);
	close(state->fd);
}

json_t *state_read(const struct state *state, const char *name)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s.json", state->path, name);
	return json_load_file(path, JSON_DECODE_ANY, NULL);
}

int state_write(const struct state *state, const char *name, const json_t *value,
                struct error *error)
{
	char path[PATH_MAX], draft[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s.json", state->path, name);
	snprintf(draft, sizeof(draft), "%s/%s.draft", state->path, name);
	return json_dump_file(value, draft, JSON_ENCODE_ANY) || rename(draft, path)
	               ? fail(error, -EIO, "cannot write %s: %m", path)
	               : 0;
}

/* The key never changes, and a daemon may be reading it. */
int state_keep_record(const struct state *state, const json_t *record, struct error *error)
{
	int fd = openat(state->fd, "key", O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR),
	    status = 0;

	if (fd < 0 || dprintf(fd, "%s\n", record_text(record, "key")) < 0)
		status = fail(error, -errno, "cannot write %s: %m", state->key);
	if (fd >= 0)
		close(fd);
	return status ?: state_write(state, "record", record, error);
}

int state_make_mountpoint(const struct state *state, const char *mountpoint, struct error *error)
{
	if (mkdir(mountpoint, S_IRWXU))
		return errno == EEXIST ? 0 : fail(error, -errno, "cannot make %s: %m", mountpoint);
	mknodat(state->fd, MADE_MOUNTPOINT, S_IFREG | S_IRUSR, 0);
	return 0;
}

static int open_log(const struct state *state, const char *role, int flags)
{
	char name[64];

	snprintf(name, sizeof(name), "%s.log", strchr(role, '-') + 1);
	return openat(state->fd, name, flags | O_CLOEXEC, S_IRUSR | S_IWUSR);
}

/* The lock belongs to the open file, and so names no process. Its start does. */
pid_t state_holder(const struct state *state, const char *role)
{
	struct flock lock = { .l_type = F_WRLCK };
	int fd = open_log(state, role, O_RDONLY);
	bool held = fd >= 0 && !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;

	if (fd >= 0)
		close(fd);
	return held ? (pid_t)lock.l_start : 0;
}

int state_claim(const struct state *state, const char *role, struct error *error)
{
	int fd = open_log(state, role, O_WRONLY | O_CREAT | O_APPEND);

	if (fd >= 0 &&
	    !fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK, .l_start = getpid() }))
		return fd;
	error_format(error, "cannot write a log in %s: %m", state->path);
	if (fd >= 0)
		close(fd);
	return -EIO;
}
