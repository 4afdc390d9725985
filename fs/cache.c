#include "fs/internal.h"

#define NAME_LIFETIME (50 * MILLISECOND)
/*
 * On a mount that keeps no names, each step of a path is looked up afresh, which brings the
 * directory's attributes. Kept for one tick of the kernel's clock, they spare the permission check
 * a round trip of its own.
 */
#define ONE_TICK MICROSECOND
#define PAUSE_TIME (30 * SECOND)
/* A mount gives no names while it has had more than a few stalls, at one in this time. */
#define STALL_INTERVAL (5 * SECOND)
#define STALLS_AT_ONCE 3
#define RETRY_DELAY MILLISECOND

struct held_reply {
	fuse_req_t request;
	struct stat stat;
	uint64_t until;
	struct held_reply *prev, *next;
};

static struct lease_table *leases_of(const struct inode *inode)
{
	return inode->key.peer->leases;
}

bool cache_claim(struct fs *fs, struct inode *inode, uint64_t now)
{
	if (fs->settings.cache != CACHE_AUTO || !inode->key.peer || inode->key.retired ||
	    !lease_find(leases_of(inode), inode->key.node, now))
		return false;
	if (!inode->cache.leased)
		inode->cache.leased = lease_set_user(leases_of(inode), inode->key.node, inode);
	return true;
}

/* For how long the kernel may be told to keep something of the inode. */
static uint64_t time_left(struct fs *fs, struct inode *inode, uint64_t now)
{
	uint64_t until = cache_claim(fs, inode, now) ? leases_until(leases_of(inode)) : 0;

	return until > now + KERNEL_LAG ? until - now - KERNEL_LAG : 0;
}

double cache_attribute_lifetime(struct fs *fs, struct inode *inode, uint64_t now)
{
	bool leases =
		fs->settings.cache == CACHE_AUTO && peer_status(inode->key.peer)->protocol > 1;
	uint64_t lifetime = leases                      ? time_left(fs, inode, now)
	                    : S_ISDIR(inode->seen.mode) ? ONE_TICK
	                                                : 0;

	if (!lifetime || now < inode->cache.stale_until)
		return 0;
	inode->cache.attributes_until =
		MAX(inode->cache.attributes_until, now + lifetime + KERNEL_LAG);
	return (double)lifetime / SECOND;
}

/* The node's own lease is needed too, so that renames.c hears when another mount moves it. */
double cache_name_lifetime(struct fs *fs, struct inode *directory, struct inode *inode,
                           uint64_t now)
{
	if (now < directory->cache.paused_until ||
	    fs->cache.stall_debt > now + (STALLS_AT_ONCE - 1) * STALL_INTERVAL ||
	    time_left(fs, directory, now) < NAME_LIFETIME ||
	    (inode && !cache_claim(fs, inode, now)))
		return 0;
	directory->cache.names_until = now + NAME_LIFETIME + KERNEL_LAG;
	if (inode)
		inode->named_until = directory->cache.names_until;
	return (double)NAME_LIFETIME / SECOND;
}

void cache_pause(struct inode *inode, uint64_t now)
{
	inode->cache.paused_until = now + PAUSE_TIME;
}

void cache_move_name(struct inode *from, struct inode *to)
{
	uint64_t until = MAX(from->cache.names_until, to->cache.names_until), now = clock_now();

	to->cache.names_until = until;
	if (to->cache.leased || now >= until)
		return;
	to->cache.stale_until = until;
	cache_pause(from, now);
}

static void schedule(struct fs *fs)
{
	struct mount_cache *cache = &fs->cache;
	uint64_t now = clock_now(), next = cache->settle_at ?: UINT64_MAX;

	if (cache->unexpired)
		next = MIN(next, now + RETRY_DELAY);
	for (const struct held_reply *held = cache->held; held; held = held->next)
		next = MIN(next, held->until);
	if (next != UINT64_MAX)
		timer_start(&cache->timer, next - MIN(next, now));
}

bool cache_hold_reply(fuse_req_t request, struct inode *inode, const struct stat *stat,
                      uint64_t now)
{
	struct fs *fs = fs_of(request);
	struct held_reply *held;

	if (now >= inode->cache.stale_until)
		return false;
	held = malloc(sizeof(*held));
	if (!held) {
		fuse_reply_err(request, ENOMEM);
		return true;
	}
	if (now >= inode->cache.paused_until)
		fs->cache.stall_debt = MAX(fs->cache.stall_debt, now) + STALL_INTERVAL;
	cache_pause(inode, now);
	*held = (struct held_reply){ request, *stat, .until = inode->cache.stale_until };
	DL_PREPEND(fs->cache.held, held);
	schedule(fs);
	return true;
}

static void release_replies(struct fs *fs, uint64_t now)
{
	struct held_reply *held, *next;

	DL_FOREACH_SAFE(fs->cache.held, held, next) {
		if (now < held->until)
			continue;
		DL_DELETE(fs->cache.held, held);
		fuse_reply_attr(held->request, &held->stat, 0);
		free(held);
	}
}

/*
 * With a negative offset the kernel touches no page, and so cannot wait for one of our replies.
 * Returns false if it has no such inode: the caller that is to make that may not have run yet.
 */
static bool expire(const struct fs *fs, struct inode *inode)
{
	if (clock_now() < inode->cache.attributes_until &&
	    fuse_lowlevel_notify_inval_inode(fs->session, id_of(fs, inode), -1, 0) == -ENOENT)
		return false;
	inode->cache.attributes_until = 0;
	return true;
}

void cache_expire_attributes(struct fs *fs, struct inode *inode)
{
	expire(fs, inode);
}

bool cache_defer_release(void *context, const struct peer *peer, uint64_t node)
{
	struct inode *inode;

	DL_FOREACH2(((struct fs *)context)->cache.unexpired, inode, cache.next)
		if (inode->key.peer == peer && inode->key.node == node)
			break;
	if (inode)
		inode->cache.owes_release = true;
	return inode;
}

/*
 * After an invalidation, the kernel does not cut the length at a short read that began before it,
 * and gives zeros. So a file must not shrink until those have been answered.
 */
static bool has_earlier_reads(const struct fs *fs, const struct inode *inode)
{
	return inode->pages.cached_opens &&
	       (inode->owner.requests || fs->queue_empty_at <= inode->cache.ended_at);
}

static void finish_expiring(struct fs *fs, struct inode *inode)
{
	DL_DELETE2(fs->cache.unexpired, inode, cache.prev, cache.next);
	inode->cache.prev = NULL;
	if (inode->cache.owes_release && !cache_defer_release(fs, inode->key.peer, inode->key.node))
		peer_release_lease(inode->key.peer, inode->key.node);
	inode->cache.owes_release = false;
}

void cache_end_lease(void *context, void *user)
{
	struct inode *inode = user;
	struct fs *fs = context;
	bool expired = expire(fs, inode);

	inode->cache.leased = false;
	inode->cache.ended_at = clock_now();
	inode->cache.stale_until = inode->cache.names_until;
	pages_end_lease(inode);
	renames_suspect(fs, inode);
	/* A rename may hold its old name until the kernel's queue is next seen empty. */
	if (inode->suspect_until > MAX(fs->queue_empty_at, fs->cache.settle_at)) {
		fs->cache.settle_at = inode->suspect_until;
		schedule(fs);
	}
	if ((!expired || has_earlier_reads(fs, inode)) && !inode->cache.prev) {
		DL_APPEND2(fs->cache.unexpired, inode, cache.prev, cache.next);
		schedule(fs);
	}
}

void cache_retire(struct fs *fs, struct inode *inode)
{
	if (!inode->cache.leased)
		return;
	lease_unset_user(leases_of(inode), inode->key.node, inode);
	cache_end_lease(fs, inode);
}

void cache_forget(struct fs *fs, struct inode *inode)
{
	if (inode->cache.leased)
		lease_unset_user(leases_of(inode), inode->key.node, inode);
	if (inode->cache.prev)
		finish_expiring(fs, inode);
}

void cache_note_request(struct inode *inode)
{
	if (inode && inode->key.peer && !inode->cache.leased)
		lease_tell_others(leases_of(inode), inode->key.node, inode);
}

static void on_timer(void *context)
{
	struct fs *fs = context;
	uint64_t now = clock_now();
	struct inode *inode, *next;

	fs_take_requests(fs);
	if (now >= fs->cache.settle_at)
		fs->cache.settle_at = 0;
	release_replies(fs, now);
	DL_FOREACH_SAFE2(fs->cache.unexpired, inode, next, cache.next)
		if (!has_earlier_reads(fs, inode) && expire(fs, inode))
			finish_expiring(fs, inode);
	schedule(fs);
}

void cache_init(struct fs *fs)
{
	timer_init(&fs->cache.timer, fs->loop, on_timer, fs);
}

void cache_free(struct fs *fs)
{
	timer_stop(&fs->cache.timer);
	release_replies(fs, UINT64_MAX);
}
