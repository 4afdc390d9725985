#include "fs/internal.h"

#define CALLERS_MAX 4096
/* To check a name that the kernel had kept, and to look it up afresh. */
#define LOOKUPS_OF_ONE_NAME 2

struct finding {
	const struct inode *parent; /* only to be compared, for it may be gone */
	struct lookup lookup;
	unsigned lookups;
	struct inode_key key;
	uint64_t serial; /* the inode's, or 0 if nothing was found */
	bool inspected;  /* something else was done with it next, so no rename holds it */
	bool kept;       /* by the kernel, which may since have had it from another lookup */
	struct timespec ctime;
};

struct caller {
	pid_t thread;
	struct finding last, earlier;
	UT_hash_handle hh;
};

/* A directory that the kernel may take to have a name which now leads elsewhere. */
struct suspect {
	struct suspect_key {
		uint64_t parent, name;
	} key;
	struct inode *inode;
	UT_hash_handle hh;
};

static bool is_same_name(struct lookup one, struct lookup other)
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

struct lookup renames_name(const struct fs *fs, const struct inode *parent, const char *name)
{
	return (struct lookup){ parent->key.node, hash_name(name), .after = fs->queue_empty_at };
}

static struct lookup observe_lookup(fuse_req_t request, const struct inode *parent,
                                    const char *name)
{
	struct lookup lookup = renames_name(fs_of(request), parent, name);
	struct caller *caller = caller_get(request);
	unsigned lookups = 1;

	if (!caller)
		return lookup;
	if (caller->last.parent == parent && is_same_name(caller->last.lookup, lookup) &&
	    caller->last.lookups < LOOKUPS_OF_ONE_NAME)
		lookups += caller->last.lookups;
	else
		caller->earlier = caller->last;
	caller->last = (struct finding){ .parent = parent, .lookup = lookup, .lookups = lookups };
	if (!caller->earlier.inspected && !caller->earlier.kept &&
	    !is_same_name(caller->earlier.lookup, lookup))
		lookup.source = caller->earlier.serial;
	return lookup;
}

struct lookup renames_observe(fuse_req_t request, const struct inode *inode, const char *name)
{
	struct caller *caller;

	if (name)
		return observe_lookup(request, inode, name);
	caller = caller_of(request);
	if (caller && caller->last.serial == inode->serial)
		caller->last.inspected = true;
	return (struct lookup){ 0 };
}

/*
 * Whether the kernel may be holding `inode` as the source of a rename to the name that it seeks.
 * Only with two inodes does it pass a rename on, for the peer to decide.
 */
static bool may_be_source(struct lookup lookup, const struct inode *inode)
{
	return inode->serial == lookup.source || (inode->found_by_unknown.directory &&
	                                          !is_same_name(inode->found_by_unknown, lookup));
}

/* A rename moves the ctime. If that has stayed, both names were the file's at once: hard links. */
static bool is_other_link(const struct caller *caller, const struct inode *inode,
                          struct timespec ctime)
{
	return caller && caller->earlier.serial == inode->serial &&
	       !inode->found_by_unknown.directory && same_time(caller->earlier.ctime, ctime);
}

/* The same for a name that the kernel has kept while another mount may have renamed it. */
static bool may_be_kept_source(struct lookup lookup, const struct inode *inode)
{
	return lookup.after < inode->suspect_until && !is_same_name(inode->named, lookup);
}

void renames_suspect(struct fs *fs, struct inode *inode)
{
	struct suspect *suspect;

	inode->suspect_until = inode->named_until;
	if (!inode->key.parent || !inode->named.directory || inode->suspect ||
	    !(suspect = malloc(sizeof(*suspect))))
		return;
	*suspect = (struct suspect){ { (uintptr_t)inode->key.parent, inode->named.name },
		                     .inode = inode };
	if (hash_add(hh, fs->suspects, &suspect->key, sizeof(suspect->key), suspect))
		inode->suspect = suspect;
	else
		free(suspect);
}

void renames_forget(struct fs *fs, struct inode *inode)
{
	if (inode->suspect)
		HASH_DEL(fs->suspects, inode->suspect);
	free(inode->suspect);
	inode->suspect = NULL;
}

static void retire_suspects(struct fs *fs, const struct inode *parent, struct lookup name)
{
	struct suspect_key key = { (uintptr_t)parent, name.name };
	struct suspect *suspect;

	for (;;) {
		struct inode *inode;

		/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): no padding */
		HASH_FIND(hh, fs->suspects, &key, sizeof(key), suspect);
		if (!suspect)
			return;
		inode = suspect->inode;
		inode_retire(fs, inode);
		renames_forget(fs, inode);
	}
}

struct inode *renames_get_listed(struct fs *fs, struct inode_key key, struct lookup name)
{
	struct inode *inode = inode_get(fs, key);

	if (inode)
		renames_forget(fs, inode);
	return inode && may_be_kept_source(name, inode) ? inode_get_another(fs, inode) : inode;
}

void renames_note_kept(fuse_req_t request, struct inode *inode, struct lookup name)
{
	struct caller *caller = caller_of(request);

	inode->named = name;
	if (is_same_name(inode->found_by_unknown, name))
		inode->found_by_unknown = (struct lookup){ 0 };
	if (caller && caller->last.serial == inode->serial)
		caller->last.kept = true;
}

struct inode *renames_get_inode(const struct pending *pending, const struct inode_key *key,
                                struct timespec ctime)
{
	struct caller *caller = caller_of(pending->request);
	struct inode *inode = renames_get_listed(pending->fs, *key, pending->lookup);

	if (inode && may_be_source(pending->lookup, inode) && !is_other_link(caller, inode, ctime))
		inode = inode_get_another(pending->fs, inode);
	if (inode && caller) {
		caller->last.key = inode->key;
		caller->last.serial = inode->serial;
		caller->last.ctime = ctime;
	} else if (inode) {
		inode->found_by_unknown = pending->lookup;
	}
	return inode;
}

/* The caller's lookup of that name, if the kernel is sure to have gone by it. */
static const struct finding *finding_of(const struct caller *caller, struct lookup name)
{
	const struct finding *finding = !caller                                   ? NULL
	                                : is_same_name(caller->last.lookup, name) ? &caller->last
	                                : is_same_name(caller->earlier.lookup, name)
	                                        ? &caller->earlier
	                                        : NULL;

	return finding && !finding->kept ? finding : NULL;
}

/* NULL if that lookup was elsewhere, or found nothing, or what has been retired since. */
static struct inode *found_in(const struct fs *fs, const struct finding *finding,
                              const struct inode *parent)
{
	struct inode *inode = finding->parent == parent ? inode_find(fs, finding->key) : NULL;

	return inode && inode->serial == finding->serial ? inode : NULL;
}

/* The kernel moves what its caller found. If that is unknown, we guess what the peer moved. */
static struct inode *find_moved(struct fs *fs, const struct finding *finding, struct inode *from,
                                uint64_t node)
{
	if (finding)
		return found_in(fs, finding, from);
	return inode_find(fs, key_of_entry(from, node, true))
	               ?: inode_find(fs, key_of_entry(from, node, false));
}

static void move(struct fs *fs, struct inode *moved, struct inode *to)
{
	if (!moved)
		return;
	renames_forget(fs, moved);
	moved->found_by_unknown = moved->named = (struct lookup){ 0 };
	inode_move(fs, moved, to);
}

void renames_apply(const struct pending *pending, const struct result *result)
{
	struct caller *caller = caller_of(pending->request);
	struct inode *from = pending->inode, *to = pending->to, *gone;
	const struct finding *target =
		finding_of(caller, to ? pending->to_lookup : pending->lookup);
	struct fs *fs = pending->fs;

	if (caller)
		caller->last.inspected = true;
	if (to)
		move(fs, find_moved(fs, finding_of(caller, pending->lookup), from, result->moved),
		     to);
	if (to && result->exchanged) {
		move(fs, find_moved(fs, target, to, result->exchanged), from);
		return;
	}
	/* The kernel makes nothing more in a directory that it believes gone, rightly or not. */
	gone = target ? found_in(fs, target, to ?: from) : NULL;
	if (gone && gone->key.parent)
		inode_retire(fs, gone);
	if (!target)
		retire_suspects(fs, to ?: from, to ? pending->to_lookup : pending->lookup);
}

void renames_free(struct fs *fs)
{
	while (fs->callers)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		caller_free(fs, fs->callers);
}
