/*
 * What each calling thread has just looked up.
 *
 * The kernel looks up the names of a rename or rmdir, one after the other, and acts on the inodes
 * that it got. Another mount may change those names in between, and the request does not say which
 * inodes they were. Worse, if both names of a rename give one inode, the kernel reports success and
 * sends no request, so two mounts could each believe that they had claimed a file.
 */
#include "fs/internal.h"

#define CALLERS_MAX 4096
/* To check a name that the kernel had kept, and to look it up afresh. */
#define LOOKUPS_OF_ONE_NAME 2

struct finding {
	const struct inode *parent; /* only to be compared, for it may be gone */
	struct place place;
	unsigned lookups;
	struct inode_key key;
	uint64_t serial; /* the inode's, or 0 if nothing was found */
	bool inspected;  /* its attributes were asked for next, as no rename does */
};

struct caller {
	pid_t thread;
	struct finding last, earlier;
	UT_hash_handle hh;
};

static bool is_same_place(struct place one, struct place other)
{
	return one.directory == other.directory && one.name == other.name;
}

static struct caller *caller_of(fuse_req_t request)
{
	struct caller *caller;

	HASH_FIND(hh, fs_of(request)->callers, &fuse_req_ctx(request)->pid, sizeof(pid_t), caller);
	return caller;
}

static void caller_free(struct fs *fs, struct caller *caller)
{
	HASH_DEL(fs->callers, caller);
	free(caller);
}

/* The table is in the order of use. Threads outside our PID namespace come as 0, and get none. */
static struct caller *caller_get(fuse_req_t request)
{
	struct caller *caller = caller_of(request);
	pid_t thread = fuse_req_ctx(request)->pid;
	struct fs *fs = fs_of(request);

	if (caller && !caller->hh.next)
		return caller;
	if (caller)
		HASH_DEL(fs->callers, caller);
	else if (!thread || !(caller = calloc(1, sizeof(*caller))))
		return NULL;
	caller->thread = thread;
	if (!hash_add(hh, fs->callers, &caller->thread, sizeof(thread), caller)) {
		free(caller);
		return NULL;
	}
	if (HASH_COUNT(fs->callers) > CALLERS_MAX)
		caller_free(fs, fs->callers);
	return caller;
}

/* Among real names, pairs that agree in 32 bits are to be found. */
static uint64_t hash_name(const char *name)
{
	size_t size = strlen(name);
	unsigned high, low;

	HASH_JEN(name, size, high);
	HASH_FNV(name, size, low);
	return (uint64_t)high << 32 | low;
}

struct search caller_seeks(fuse_req_t request, const struct inode *parent, const char *name)
{
	struct search search = { .place = { parent->key.node, hash_name(name) } };
	struct caller *caller = caller_get(request);
	unsigned lookups = 1;

	if (!caller)
		return search;
	if (caller->last.parent == parent && is_same_place(caller->last.place, search.place) &&
	    caller->last.lookups < LOOKUPS_OF_ONE_NAME)
		lookups += caller->last.lookups;
	else
		caller->earlier = caller->last;
	caller->last =
		(struct finding){ .parent = parent, .place = search.place, .lookups = lookups };
	if (!caller->earlier.inspected && !is_same_place(caller->earlier.place, search.place))
		search.source = caller->earlier.serial;
	return search;
}

bool may_be_renaming(const struct search *search, const struct inode *inode)
{
	return inode->serial == search->source ||
	       (inode->found_by_unknown.directory &&
	        !is_same_place(inode->found_by_unknown, search->place));
}

void caller_finds(fuse_req_t request, const struct search *search, struct inode *inode)
{
	struct caller *caller = caller_of(request);

	if (caller) {
		caller->last.key = inode->key;
		caller->last.serial = inode->serial;
	} else {
		inode->found_by_unknown = search->place;
	}
}

void caller_inspects(fuse_req_t request, const struct inode *inode)
{
	struct caller *caller = caller_of(request);

	if (caller && caller->last.serial == inode->serial)
		caller->last.inspected = true;
}

bool caller_is_known(fuse_req_t request)
{
	return caller_of(request);
}

struct inode *caller_found(fuse_req_t request, enum which_lookup which, const struct inode *parent)
{
	const struct caller *caller = caller_of(request);
	const struct finding *finding;
	struct inode *inode;

	if (!caller)
		return NULL;
	finding = which == LAST_LOOKUP ? &caller->last : &caller->earlier;
	if (finding->parent != parent)
		return NULL;
	inode = inode_find(fs_of(request), finding->key);
	return inode && inode->serial == finding->serial ? inode : NULL;
}

void callers_free(struct fs *fs)
{
	while (fs->callers)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		caller_free(fs, fs->callers);
}
