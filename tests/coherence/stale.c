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

int fuse_reply_entry(fuse_req_t req, const struct fuse_entry_param *e)
{
	struct fuse_entry_param entry = *e;

	entry.entry_timeout = timeout_of("names", e->entry_timeout);
	return REAL(fuse_reply_entry)(req, &entry);
}

int fuse_reply_attr(fuse_req_t req, const struct stat *attr, double attr_timeout)
{
	return REAL(fuse_reply_attr)(req, attr, timeout_of("attributes", attr_timeout));
}

int fuse_lowlevel_notify_inval_inode(struct fuse_session *se UNUSED, fuse_ino_t ino UNUSED,
                                     off_t off UNUSED, off_t len UNUSED)
{
	return 0;
}

int fuse_lowlevel_notify_inval_entry(struct fuse_session *se UNUSED, fuse_ino_t parent UNUSED,
                                     const char *name UNUSED, size_t namelen UNUSED)
{
	return 0;
}
