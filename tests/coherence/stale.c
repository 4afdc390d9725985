/*
 * Preloaded into a mount, this makes it stale: the kernel hears of no invalidation, and keeps for
 * an hour what STALE names, which is "names" or "attributes".
 */
#define FUSE_USE_VERSION 35

#include <dlfcn.h>
#include <fuse_lowlevel.h>
#include <stdlib.h>
#include <string.h>

#define REAL(function) ((typeof(function) *)dlsym(RTLD_NEXT, #function))
#define UNUSED __attribute__((unused))

static double timeout_of(const char *kind, double timeout)
{
	const char *stale = getenv("STALE");

	return stale && !strcmp(stale, kind) ? 3600 : timeout;
}

/* The mount puts every lifetime into the kernel's format with this. */
size_t fuse_add_direntry_plus(fuse_req_t req, char *buf, size_t bufsize, const char *name,
                              const struct fuse_entry_param *e, off_t off)
{
	struct fuse_entry_param entry = e ? *e : (struct fuse_entry_param){ 0 };

	entry.entry_timeout = timeout_of("names", entry.entry_timeout);
	entry.attr_timeout = timeout_of("attributes", entry.attr_timeout);
	return REAL(fuse_add_direntry_plus)(req, buf, bufsize, name, &entry, off);
}

int fuse_lowlevel_notify_inval_inode(struct fuse_session *se UNUSED, fuse_ino_t ino UNUSED,
                                     off_t off UNUSED, off_t len UNUSED)
{
	return 0;
}
