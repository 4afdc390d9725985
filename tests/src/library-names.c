/*
 * library-names OPTIONS HOST:PORT FOLDER
 *
 * Holds the calls on names and attributes against the system calls, on FOLDER, which is the peer's
 * top on a mount. The library works in L and the system calls in M, so the two must end up alike.
 */
#include "tests/lib/library_checks.h"

#include <dirent.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ENTRIES 1100 /* more than a peer lists at once */
#define RACES 150

/* The library's call and the system call must both give that. */
#define BOTH_GIVE(expected, ours, theirs)                                                          \
	(GIVES(ours, expected), GIVES((theirs) < 0 ? -errno : 0, expected))

#define MKDIR(expected, path)                                                                      \
	BOTH_GIVE(expected, dmafs_mkdir(peer, "L/" path, 0751), mkdir("M/" path, 0751))
#define MKNOD(expected, path, mode)                                                                \
	BOTH_GIVE(expected, dmafs_mknod(peer, "L/" path, mode, 7), mknod("M/" path, mode, 7))
#define RMDIR(expected, path) BOTH_GIVE(expected, dmafs_rmdir(peer, "L/" path), rmdir("M/" path))
#define UNLINK(expected, path) BOTH_GIVE(expected, dmafs_unlink(peer, "L/" path), unlink("M/" path))
#define LINK(expected, from, to)                                                                   \
	BOTH_GIVE(expected, dmafs_link(peer, "L/" from, "L/" to), link("M/" from, "M/" to))
#define SYMLINK(expected, target, path)                                                            \
	BOTH_GIVE(expected, dmafs_symlink(peer, target, "L/" path), symlink(target, "M/" path))
#define RENAME(expected, from, to, flags)                                                          \
	BOTH_GIVE(expected, dmafs_rename(peer, "L/" from, "L/" to, flags),                         \
	          renameat2(AT_FDCWD, "M/" from, AT_FDCWD, "M/" to, flags))
#define SETXATTR(expected, path, name, size, flags)                                                \
	BOTH_GIVE(expected, dmafs_setxattr(peer, "L/" path, name, value, size, flags),             \
	          lsetxattr("M/" path, name, value, size, flags))
#define GETXATTR(expected, path, name, capacity)                                                   \
	BOTH_GIVE(expected, dmafs_getxattr(peer, "L/" path, name, ours, capacity, &size),          \
	          lgetxattr("M/" path, name, theirs, capacity))
#define REMOVEXATTR(expected, path, name)                                                          \
	BOTH_GIVE(expected, dmafs_removexattr(peer, "L/" path, name), lremovexattr("M/" path, name))

#define NAME_16 "0123456789abcdef"
#define NAME_64 NAME_16 NAME_16 NAME_16 NAME_16
#define NAME_256 NAME_64 NAME_64 NAME_64 NAME_64

static struct dmafs_peer *peer;

static bool is_same_time(struct dmafs_time ours, struct timespec theirs)
{
	return ours.seconds == theirs.tv_sec && ours.nanoseconds == theirs.tv_nsec;
}

static void hold_against_mount(const char *path, const struct dmafs_attributes *ours)
{
	struct stat theirs;

	MUST(!lstat(path, &theirs));
	MUST(ours->mode == theirs.st_mode && ours->links == theirs.st_nlink);
	MUST(ours->length == (uint64_t)theirs.st_size && ours->device == theirs.st_rdev);
	MUST(ours->reserved == 512 * (uint64_t)theirs.st_blocks);
	MUST(ours->uid == theirs.st_uid && ours->gid == theirs.st_gid);
	MUST(is_same_time(ours->atime, theirs.st_atim) &&
	     is_same_time(ours->mtime, theirs.st_mtim) &&
	     is_same_time(ours->ctime, theirs.st_ctim));
}

static struct dmafs_attributes stat_both_ways(const char *path)
{
	struct dmafs_attributes attributes = { .struct_size = sizeof(attributes) };

	WORKS(dmafs_stat(peer, path, &attributes));
	hold_against_mount(path, &attributes);
	return attributes;
}

static void making(void)
{
	MKDIR(0, "");
	MKDIR(0, "folder");
	MKDIR(0, "folder//inner/");
	MKDIR(0, "./empty");
	MKNOD(0, "file", 0640);
	MKNOD(0, "folder/caf\xe9", S_IFREG | 0600);
	MKNOD(0, "fifo", S_IFIFO | 0604);
	SYMLINK(0, "no/such/file", "link");
	LINK(0, "file", "folder/second");
	LINK(0, "link", "second-link");

	MKDIR(-EEXIST, "file");
	MKDIR(-EEXIST, "folder/.");
	MKDIR(-ENOENT, "missing/folder");
	MKDIR(-ENOTDIR, "file/folder");
	MKDIR(-ENAMETOOLONG, NAME_256);
	MKNOD(-EEXIST, "link", 0640);
	MKNOD(-EINVAL, "odd", S_IFLNK | 0640);
	SYMLINK(-EEXIST, "target", "folder");
	SYMLINK(-ENOENT, "", "blank");
	LINK(-EEXIST, "file", "fifo");
	LINK(-ENOENT, "missing", "third");
	LINK(-EPERM, "folder", "third");
	GIVES(dmafs_mkdir(peer, "", 0755), -EEXIST);
	GIVES(dmafs_mkdir(peer, "L/../up", 0755), -EINVAL);
	GIVES(dmafs_mkdir(peer, NULL, 0755), -EINVAL);

	WORKS(dmafs_mknod(peer, "device", S_IFCHR | 0600, makedev(300, 70000)));
	MUST(stat_both_ways("device").device == makedev(300, 70000));
	MUST(stat_both_ways("L/file").node == stat_both_ways("L/folder/second").node);
	MUST(stat_both_ways("L/file").node != stat_both_ways("L/fifo").node);
}

static void reading_links(void)
{
	static char longest[PATH_MAX + 1], target[PATH_MAX];

	WORKS(dmafs_readlink(peer, "M/link", target, sizeof("no/such/file")));
	MUST(!strcmp(target, "no/such/file"));
	GIVES(dmafs_readlink(peer, "M/link", target, strlen("no/such/file")), -ERANGE);
	GIVES(dmafs_readlink(peer, "M/link", NULL, 0), -ERANGE);
	BOTH_GIVE(-EINVAL, dmafs_readlink(peer, "L/file", target, PATH_MAX),
	          readlink("M/file", target, PATH_MAX));
	GIVES(dmafs_open(peer, "L/link", O_RDONLY, 0, &(struct dmafs_file *){ NULL }), -ELOOP);

	memset(longest, 'x', PATH_MAX);
	SYMLINK(-ENAMETOOLONG, longest, "longest");
	SYMLINK(0, longest + 1, "longest");
	WORKS(dmafs_readlink(peer, "L/longest", target, PATH_MAX));
	MUST(!strcmp(target, longest + 1));
}

static void moving_and_removing(void)
{
	MKNOD(0, "one", 0601);
	MKNOD(0, "two", 0602);
	MKDIR(0, "three");
	RENAME(-EEXIST, "one", "two", DMAFS_RENAME_NOREPLACE);
	RENAME(-ENOENT, "one", "missing", DMAFS_RENAME_EXCHANGE);
	RENAME(-EINVAL, "one", "two", DMAFS_RENAME_NOREPLACE | DMAFS_RENAME_EXCHANGE);
	RENAME(-ENOENT, "missing", "one", 0);
	RENAME(-EISDIR, "one", "three", 0);
	RENAME(-ENOTDIR, "three", "one", 0);
	RENAME(-ENOTEMPTY, "three", "folder", 0);
	RENAME(-EINVAL, "folder", "folder/inner/below", 0);
	RENAME(0, "one", "three", DMAFS_RENAME_EXCHANGE);
	RENAME(0, "one", "folder/moved", DMAFS_RENAME_NOREPLACE);
	RENAME(0, "three", "two", 0);
	MUST(stat_both_ways("L/two").mode == (S_IFREG | 0601));

	RMDIR(-ENOTEMPTY, "folder");
	RMDIR(-ENOTDIR, "file");
	RMDIR(0, "folder/inner");
	RMDIR(-ENOENT, "folder/inner");
	UNLINK(-EISDIR, "folder");
	UNLINK(0, "second-link");
	UNLINK(-ENOENT, "second-link");
	MUST(strstr(dmafs_last_error(), "cannot remove L/second-link on "));
}

static void setting_attributes(void)
{
	struct dmafs_attributes found, wanted = { .struct_size = sizeof(wanted),
		                                  .length = 5000,
		                                  .mode = 02750,
		                                  .uid = 12,
		                                  .gid = 34,
		                                  .atime = { -5, 6 },
		                                  .mtime = { 1LL << 33, 999999999 } };
	const unsigned all = DMAFS_SET_LENGTH | DMAFS_SET_MODE | DMAFS_SET_UID | DMAFS_SET_GID |
	                     DMAFS_SET_ATIME | DMAFS_SET_MTIME;
	struct dmafs_file *file = open_file(peer, "changed", O_RDWR | O_CREAT);

	MUST(write_at(file, "text", 4, 0) == 4);
	WORKS(dmafs_set_attributes(peer, "changed", &wanted, all));
	found = stat_both_ways("changed");
	MUST(found.length == 5000 && found.mode == (S_IFREG | 02750) && found.uid == 12 &&
	     found.gid == 34);
	MUST(found.atime.seconds == -5 && found.atime.nanoseconds == 6);
	MUST(found.mtime.seconds == 1LL << 33 && found.mtime.nanoseconds == 999999999);

	wanted = (struct dmafs_attributes){ sizeof(wanted), .mtime.nanoseconds = DMAFS_TIME_NOW,
		                            .atime.nanoseconds = 1000000000 };
	GIVES(dmafs_set_attributes(peer, "changed", &wanted, DMAFS_SET_ATIME), -EINVAL);
	GIVES(dmafs_set_attributes(peer, "changed", &wanted, all + 1), -EINVAL);
	WORKS(dmafs_set_attributes(peer, "changed", &wanted, DMAFS_SET_MTIME));
	BOTH_GIVE(-EISDIR, dmafs_set_attributes(peer, "L", &wanted, DMAFS_SET_LENGTH),
	          truncate("M", 0));
	GIVES(dmafs_set_attributes(peer, "L/link", &wanted, DMAFS_SET_MODE), -EOPNOTSUPP);

	WORKS(dmafs_unlink(peer, "changed"));
	WORKS(dmafs_file_stat(file, &found));
	MUST(!found.links && found.length == 5000 && found.uid == 12 && found.atime.seconds == -5);
	MUST(found.mtime.seconds > 0 && found.mtime.seconds <= found.ctime.seconds);
	WORKS(dmafs_close(file));
}

static void extended_attributes(void)
{
	static char value[XATTR_SIZE_MAX + 1], ours[XATTR_SIZE_MAX], theirs[XATTR_SIZE_MAX];
	size_t size;

	for (size_t i = 0; i < sizeof(value); i++)
		value[i] = (char)(i % 251);
	SETXATTR(-ENODATA, "file", "user.large", 1, DMAFS_XATTR_REPLACE);
	SETXATTR(0, "file", "user.large", 1, DMAFS_XATTR_CREATE);
	SETXATTR(-EEXIST, "file", "user.large", 1, DMAFS_XATTR_CREATE);
	SETXATTR(-E2BIG, "file", "user.large", XATTR_SIZE_MAX + 1, 0);
	SETXATTR(0, "file", "user.large", XATTR_SIZE_MAX, DMAFS_XATTR_REPLACE);
	SETXATTR(0, "file", "user.empty", 0, 0);
	SETXATTR(0, "folder", "user.passing", 3, 0);
	SETXATTR(-EOPNOTSUPP, "file", "unknown.name", 1, 0);
	SETXATTR(-EOPNOTSUPP, "file", "user", 1, 0);
	SETXATTR(-EINVAL, "file", "user.", 1, 0);
	GETXATTR(-EINVAL, "file", "user.", 10);
	REMOVEXATTR(-EINVAL, "file", "user.");
	SETXATTR(-ERANGE, "file", "user." NAME_256, 1, 0);
	SETXATTR(-EPERM, "link", "user.name", 1, 0);
	SETXATTR(-ENOENT, "missing", "user.name", 1, 0);
	REMOVEXATTR(0, "folder", "user.passing");
	REMOVEXATTR(-ENODATA, "folder", "user.passing");

	GETXATTR(-ENODATA, "folder", "user.passing", 10);
	GETXATTR(-ERANGE, "file", "user.large", XATTR_SIZE_MAX - 1);
	GETXATTR(0, "file", "user.empty", 10);
	MUST(!size);
	GETXATTR(0, "file", "user.large", 0);
	MUST(size == XATTR_SIZE_MAX);
	GETXATTR(0, "file", "user.large", XATTR_SIZE_MAX);
	MUST(!memcmp(ours, value, size) && !memcmp(theirs, value, size));

	GIVES(dmafs_listxattr(peer, "L/file", ours, 1, &size), -ERANGE);
	WORKS(dmafs_listxattr(peer, "L/file", ours, sizeof(ours), &size));
	MUST(size == sizeof("user.large\0user.empty"));
	MUST(listxattr("M/file", theirs, sizeof(theirs)) == (ssize_t)size &&
	     !memcmp(ours, theirs, size));
}

/* Returns the number of entries, which must come as readdir() has them. */
static size_t list_both_ways(const char *path, unsigned flags)
{
	struct dmafs_attributes attributes = { .struct_size = sizeof(attributes) };
	DIR *directory = opendir(*path ? path : ".");
	struct dmafs_listing *listing;
	const struct dirent *entry;
	char whole[PATH_MAX];
	const char *name;
	size_t count = 0;

	MUST(directory);
	WORKS(dmafs_list(peer, path, flags, &listing));
	while ((entry = readdir(directory))) {
		if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
			continue;
		WORKS(dmafs_listing_next(listing, &name, &attributes));
		MUST(!strcmp(name, entry->d_name) && IFTODT(attributes.mode) == entry->d_type &&
		     attributes.node);
		snprintf(whole, sizeof(whole), "./%s/%s", path, name);
		if (flags)
			hold_against_mount(whole, &attributes);
		count++;
	}
	GIVES(dmafs_listing_next(listing, &name, NULL), -ENOENT);
	dmafs_listing_free(listing);
	closedir(directory);
	return count;
}

static void listing(void)
{
	struct dmafs_listing *none;
	char path[32];

	WORKS(dmafs_mkdir(peer, "many", 0755));
	for (unsigned i = 0; i < ENTRIES; i++) {
		snprintf(path, sizeof(path), "many/%u", i);
		WORKS(dmafs_mknod(peer, path, S_IFIFO | (i & ACCESSPERMS), 0));
	}
	for (unsigned flags = 0; flags <= DMAFS_LIST_ATTRIBUTES; flags++) {
		MUST(list_both_ways("many", flags) == ENTRIES);
		MUST(list_both_ways("", flags) == 4 && list_both_ways("L", flags) == 7);
		MUST(!list_both_ways("L/empty", flags));
	}
	GIVES(dmafs_list(peer, "L/file", 0, &none), -ENOTDIR);
	GIVES(dmafs_list(peer, "missing", 0, &none), -ENOENT);
	GIVES(dmafs_list(peer, "", 2, &none), -EINVAL);
	dmafs_listing_free(NULL);
}

static void space(void)
{
	struct dmafs_space ours = { .struct_size = sizeof(ours) };
	struct statvfs theirs;

	WORKS(dmafs_get_space(peer, &ours));
	MUST(!statvfs("L", &theirs));
	MUST(ours.bytes && ours.bytes == theirs.f_blocks * theirs.f_frsize);
	MUST(ours.free_bytes == theirs.f_bfree * theirs.f_frsize);
	MUST(ours.files == theirs.f_files && ours.free_files == theirs.f_ffree);
}

/* As programs would pass that were built with a later header, or have not set the size. */
static void struct_sizes(void)
{
	struct {
		struct dmafs_attributes known;
		char later[24], beyond[8];
	} grown;

	memset(&grown, '#', sizeof(grown));
	GIVES(dmafs_stat(peer, "L", &grown.known), -EINVAL);
	grown.known.struct_size = sizeof(grown.known) - 1;
	GIVES(dmafs_stat(peer, "L", &grown.known), -EINVAL);
	GIVES(dmafs_set_attributes(peer, "L", &grown.known, 0), -EINVAL);
	GIVES(dmafs_get_space(peer, &(struct dmafs_space){ 0 }), -EINVAL);
	MUST(is_all((char *)&grown + sizeof(size_t), sizeof(grown) - sizeof(size_t), '#'));

	grown.known.struct_size = offsetof(typeof(grown), beyond);
	WORKS(dmafs_stat(peer, "L", &grown.known));
	hold_against_mount("L", &grown.known);
	MUST(grown.known.struct_size == offsetof(typeof(grown), beyond));
	MUST(is_all(grown.later, sizeof(grown.later), 0) &&
	     is_all(grown.beyond, sizeof(grown.beyond), '#'));
	WORKS(dmafs_set_attributes(peer, "L", &grown.known, DMAFS_SET_MODE));
}

/* A directory that goes between two steps of a path is missing, and not stale. */
static void *race(void *number)
{
	struct dmafs_attributes attributes = { .struct_size = sizeof(attributes) };
	struct dmafs_file *file;

	for (unsigned i = 0; i < RACES; i++) {
		if (!number) {
			WORKS(dmafs_mkdir(peer, "passing", 0755));
			WORKS(dmafs_rmdir(peer, "passing"));
		} else if (i % 2) {
			GIVES(dmafs_stat(peer, "passing/file", &attributes), -ENOENT);
		} else {
			GIVES(dmafs_open(peer, "passing/file", O_RDONLY, 0, &file), -ENOENT);
		}
	}
	return NULL;
}

int main(int argc, char **argv)
{
	struct dmafs_client *client;
	struct dmafs_listing *kept;
	const char *name;

	MUST(argc == 4 && !chdir(argv[3]));
	umask(0);
	peer = start_and_connect(argv[1], argv[2], &client);
	making();
	space();
	reading_links();
	moving_and_removing();
	setting_attributes();
	extended_attributes();
	listing();
	struct_sizes();
	run_threads(4, race);

	WORKS(dmafs_list(peer, "many", 0, &kept));
	dmafs_client_stop(client);
	WORKS(dmafs_listing_next(kept, &name, NULL));
	MUST(!strcmp(name, "0"));
	dmafs_listing_free(kept);
	return 0;
}
