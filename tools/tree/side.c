#include "tools/tree/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Longer than any path, so that the system or the peer refuses one that was cut to fit. */
struct whole_path {
	char text[2 * PATH_MAX + 2];
};

static struct whole_path join(const char *top, const char *path)
{
	struct whole_path whole;

	snprintf(whole.text, sizeof(whole.text), "%.*s%s%.*s", PATH_MAX, top,
	         *top && *path ? "/" : "", PATH_MAX, path);
	return whole;
}

/* Takes what the latest call has returned: the library's, or else the system's. */
static int check(const struct side *side, long result, const char *verb, const char *path,
                 struct error *error)
{
	if (result >= 0)
		return 0;
	if (side->peer)
		return fail(error, (int)result, "%s", dmafs_last_error());
	return fail(error, -errno, "cannot %s %.400s: %m", verb, join(side->top, path).text);
}

static void take_attributes(struct item *item, const struct dmafs_attributes *attributes)
{
	bool shared = S_ISREG(attributes->mode) && attributes->links > 1;
	struct timespec mtime = { attributes->mtime.seconds, attributes->mtime.nanoseconds };

	*item = (struct item){ item->path,         NULL,  attributes->mode,
		               attributes->length, mtime, .inode = shared ? attributes->node : 0 };
}

static void take_stat(struct item *item, const struct stat *file)
{
	bool shared = S_ISREG(file->st_mode) && file->st_nlink > 1;

	*item = (struct item){ item->path,
		               NULL,
		               file->st_mode,
		               (uint64_t)file->st_size,
		               file->st_mtim,
		               shared ? file->st_dev : 0,
		               shared ? file->st_ino : 0 };
}

int side_describe(const struct side *side, struct item *item, struct error *error)
{
	struct whole_path whole = join(side->top, item->path);
	struct dmafs_attributes attributes = { .struct_size = sizeof(attributes) };
	struct stat file = { 0 };
	int result = side->peer ? dmafs_stat(side->peer, whole.text, &attributes)
	                        : (*item->path ? lstat : stat)(whole.text, &file);

	if (side->peer)
		take_attributes(item, &attributes);
	else
		take_stat(item, &file);
	return check(side, result, "find", item->path, error);
}

struct lister {
	const struct side *side;
	const char *path;
	int (*add)(void *context, const struct item *item, struct error *error);
	void *context;
};

/* `attributes` are NULL on a local side. */
static int list_entry(const struct lister *lister, const char *name,
                      const struct dmafs_attributes *attributes, struct error *error)
{
	const struct side *side = lister->side;
	struct whole_path path = join(lister->path, name), whole = join(side->top, path.text);
	struct item item = { .path = path.text };
	char target[PATH_MAX + 1] = "";
	struct stat file = { 0 };
	long result = 0;

	if (strlen(path.text) >= PATH_MAX)
		return fail(error, -ENAMETOOLONG, "a path is too long: %.400s...", whole.text);
	if (attributes) {
		take_attributes(&item, attributes);
	} else {
		result = lstat(whole.text, &file);
		take_stat(&item, &file);
	}
	if (!result && S_ISLNK(item.mode)) {
		item.target = target;
		result = side->peer ? dmafs_readlink(side->peer, whole.text, target, PATH_MAX)
		                    : readlink(whole.text, target, PATH_MAX);
	}
	return check(side, result, "read", path.text, error)
	               ?: lister->add(lister->context, &item, error);
}

static int list_remote(const struct lister *lister, struct error *error)
{
	struct whole_path whole = join(lister->side->top, lister->path);
	struct dmafs_attributes attributes = { .struct_size = sizeof(attributes) };
	struct dmafs_listing *listing;
	const char *name;
	int status = dmafs_list(lister->side->peer, whole.text, DMAFS_LIST_ATTRIBUTES, &listing);

	if (status)
		return check(lister->side, status, "list", lister->path, error);
	while (!status && !dmafs_listing_next(listing, &name, &attributes))
		status = list_entry(lister, name, &attributes, error);
	dmafs_listing_free(listing);
	return status;
}

static int is_no_dot(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int list_local(const struct lister *lister, struct error *error)
{
	struct dirent **entries = NULL;
	int count = scandir(join(lister->side->top, lister->path).text, &entries, is_no_dot, NULL);
	int status = check(lister->side, count, "list", lister->path, error);

	for (int i = 0; i < count; i++) {
		status = status ?: list_entry(lister, entries[i]->d_name, NULL, error);
		free(entries[i]);
	}
	free(entries);
	return status;
}

int side_list(const struct side *side, const char *path,
              int (*add)(void *context, const struct item *item, struct error *error),
              void *context, struct error *error)
{
	return (side->peer ? list_remote : list_local)(&(struct lister){ side, path, add, context },
	                                               error);
}

static int check_allowed(const struct side *side, const char *path, struct error *error)
{
	struct whole_path whole = join(side->top, path);
	struct stat file;

	if (side->forbidden && !stat(whole.text, &file) && file.st_dev == side->forbidden)
		return fail(error, -EINVAL, "%.400s lies in the volume", whole.text);
	return 0;
}

static int remove_name(const struct side *side, const char *path, struct error *error)
{
	struct whole_path whole = join(side->top, path);

	return check(side, side->peer ? dmafs_unlink(side->peer, whole.text) : unlink(whole.text),
	             "replace", path, error);
}

/* A directory is ours alone until it is finished. */
static int make(const struct side *side, const struct item *item, struct error *error)
{
	struct whole_path whole = join(side->top, item->path);
	struct whole_path earlier = join(side->top, item->target ?: "");
	int result;

	if (S_ISDIR(item->mode))
		result = side->peer ? dmafs_mkdir(side->peer, whole.text, S_IRWXU)
		                    : mkdir(whole.text, S_IRWXU);
	else if (S_ISLNK(item->mode) && item->target)
		result = side->peer ? dmafs_symlink(side->peer, item->target, whole.text)
		                    : symlink(item->target, whole.text);
	else
		result = side->peer ? dmafs_link(side->peer, earlier.text, whole.text)
		                    : link(earlier.text, whole.text);
	return check(side, result, "make", item->path, error);
}

int side_make(const struct side *side, const struct item *item, struct error *error)
{
	struct item there = { .path = item->path };
	int status = make(side, item, error);

	if (status != -EEXIST)
		return status;
	if (!S_ISDIR(item->mode))
		return remove_name(side, item->path, error) ?: make(side, item, error);
	status = side_describe(side, &there, error);
	if (!status && !S_ISDIR(there.mode))
		return fail(error, -ENOTDIR, "%.400s is in the way of a directory",
		            join(side->top, item->path).text);
	return status ?: check_allowed(side, item->path, error);
}

/* The set-id bits stay behind, since the copy belongs to whoever makes it. */
int side_finish(const struct side *side, const struct item *item, struct error *error)
{
	struct whole_path whole = join(side->top, item->path);
	uint32_t permissions = item->mode & (ACCESSPERMS | S_ISVTX);
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, item->mtime };
	bool is_file = S_ISREG(item->mode);
	struct dmafs_attributes wanted = { .struct_size = sizeof(wanted),
		                           .length = item->size,
		                           .mode = permissions,
		                           .mtime = { item->mtime.tv_sec, item->mtime.tv_nsec } };
	int result;

	if (item->mtime.tv_nsec == UTIME_NOW)
		wanted.mtime.nanoseconds = DMAFS_TIME_NOW;
	if (side->peer)
		result = dmafs_set_attributes(side->peer, whole.text, &wanted,
		                              DMAFS_SET_MODE | DMAFS_SET_MTIME |
		                                      (is_file ? DMAFS_SET_LENGTH : 0));
	else
		result = (is_file ? truncate(whole.text, (off_t)item->size) : 0)
		                 ?: chmod(whole.text, permissions) ?: utimensat(AT_FDCWD, whole.text, times, 0);
	return check(side, result, "finish", item->path, error);
}

int side_sync(const struct side *side, struct error *error)
{
	int fd, status;

	if (side->peer)
		return 0;
	fd = open(side->top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	status = check(side, fd < 0 ? fd : syncfs(fd), "write back", "", error);
	if (fd >= 0)
		close(fd);
	return status;
}

static int open_as(struct opened *opened, int flags, struct error *error)
{
	const struct side *side = opened->side;
	struct whole_path whole = join(side->top, opened->path);
	int result = side->peer ? dmafs_open(side->peer, whole.text, flags, S_IRUSR | S_IWUSR,
	                                     &opened->file)
	                        : open(whole.text,
	                               flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY,
	                               S_IRUSR | S_IWUSR);

	opened->fd = result;
	return check(side, result, "open", opened->path, error);
}

/* An earlier copy may be read-only, or share its data with a name that the source no longer does.
 */
static int open_earlier(struct opened *opened, const struct item *item, struct error *error)
{
	const struct side *side = opened->side;
	struct item there = { .path = item->path };
	int status = side_describe(side, &there, error) ?: check_allowed(side, item->path, error);

	if (status)
		return status;
	if (!S_ISREG(there.mode))
		return fail(error, -EEXIST, "%.400s is in the way of a file",
		            join(side->top, item->path).text);
	if (there.inode && !item->inode)
		return remove_name(side, item->path, error)
		               ?: open_as(opened, O_WRONLY | O_CREAT | O_EXCL, error);
	status = open_as(opened, O_WRONLY, error);
	if (status == -EACCES && !side->peer &&
	    !chmod(join(side->top, item->path).text, S_IRUSR | S_IWUSR))
		status = open_as(opened, O_WRONLY, error);
	return status;
}

int side_open(const struct side *side, const struct item *item, bool write, struct opened *opened,
              struct error *error)
{
	int status;

	*opened = (struct opened){ side, item->path, .fd = -1 };
	status = open_as(opened, write ? O_WRONLY | O_CREAT | O_EXCL : O_RDONLY, error);
	opened->created = write && !status;
	return status == -EEXIST ? open_earlier(opened, item, error) : status;
}

int side_transfer(const struct opened *opened, bool write, struct iovec bytes, uint64_t offset,
                  struct error *error)
{
	while (bytes.iov_len) {
		size_t size = 0;
		long result;

		if (opened->file)
			result = (write ? dmafs_write : dmafs_read)(opened->file, &bytes, 1, offset,
			                                            &size);
		else
			size = (size_t)(result = (write ? pwritev : preadv)(opened->fd, &bytes, 1,
			                                                    (off_t)offset));
		if (result < 0)
			return check(opened->side, result, write ? "write" : "read", opened->path,
			             error);
		if (!size)
			return fail(error, -EIO, "%.400s shrank during the copy: copy it again",
			            join(opened->side->top, opened->path).text);
		bytes = (struct iovec){ (char *)bytes.iov_base + size, bytes.iov_len - size };
		offset += size;
	}
	return 0;
}

int side_close(const struct opened *opened, struct error *error)
{
	return check(opened->side, opened->file ? dmafs_close(opened->file) : close(opened->fd),
	             "close", opened->path, error);
}
