#include "fs/internal.h"

#define LOOK_INTERVAL MILLISECOND
/* After a first fetch that took longer, a reader may be in the kernel's queue unseen. */
#define FETCH_TIME_MAX (10 * MILLISECOND)

struct deferred_answer {
	struct pending *pending;
	struct inode *inode; /* which we have a lookup of */
	struct deferred_answer *prev, *next;
};

static void set_owner(struct page_owner *owner, fuse_req_t request, uint64_t now)
{
	owner->thread = fuse_req_ctx(request)->pid;
	owner->until = now + KERNEL_LAG;
	owner->asleep_at = 0;
}

void page_owner_set(fuse_req_t request, struct inode *inode, uint64_t now)
{
	set_owner(&inode->owner, request, now);
	inode->owner.drops = true;
}

bool page_owner_is_needed(const struct inode *inode, uint64_t now)
{
	return inode->pages.cached_opens && (inode->pages.state == PAGES_STALE ||
	                                     (inode->owner.drops && now < inode->owner.until));
}

void page_owner_note_reader(struct fs *fs, struct inode *inode)
{
	inode->owner.last_reader = ++fs->owners.readers;
}

static void begin_request(struct pending *pending, struct inode *inode)
{
	pending->busy = inode;
	inode->lookups++;
	inode->owner.requests++;
}

void page_owner_begin_read(struct pending *pending, struct inode *inode)
{
	struct page_owner *owner = &inode->owner;
	uint64_t now = clock_now();

	begin_request(pending, inode);
	owner->drops &= now < owner->until;
	if (!owner->drops || owner->thread == fuse_req_ctx(pending->request)->pid)
		set_owner(owner, pending->request, now);
}

void page_owner_end_request(const struct pending *pending)
{
	struct inode *inode = pending->busy;

	if (!inode)
		return;
	inode->owner.asleep_at = 0;
	if (!--inode->owner.requests && inode->owner.waiting)
		timer_start(&pending->fs->owners.timer, 0);
	inode_forget(pending->fs, inode, 1);
}

static void fetch(struct pending *pending, struct inode *inode)
{
	begin_request(pending, inode);
	pending_note_start(pending);
	peer_stat(inode->key.peer, inode->key.node, &pending->waiter);
}

static void deferred_free(void *work)
{
	struct deferred_answer *deferred = work;
	struct fs *fs = deferred->pending->fs;

	DL_DELETE(fs->owners.deferred, deferred);
	deferred->inode->owner.waiting--;
	inode_forget(fs, deferred->inode, 1);
	free(deferred);
}

static void defer(struct pending *pending, struct inode *inode)
{
	struct deferred_answer *deferred = malloc(sizeof(*deferred));

	if (!deferred) {
		waiter_fail(&pending->waiter, -ENOMEM);
		return;
	}
	*deferred = (struct deferred_answer){ pending, .inode = inode };
	pending->waiter.abandon = deferred_free;
	pending->waiter.work = deferred;
	inode->lookups++;
	inode->owner.waiting++;
	DL_APPEND(pending->fs->owners.deferred, deferred);
	timer_start(&pending->fs->owners.timer, 0);
}

/* Threads outside our PID namespace all come as 0, and so pass for one. */
bool page_owner_defers(const struct pending *pending, struct inode *inode)
{
	struct page_owner *owner = &inode->owner;
	bool is_next = pending->busy == inode, waits, outdated;
	uint64_t now = clock_now();
	struct pending *again;

	if (owner->thread == fuse_req_ctx(pending->request)->pid)
		owner->until = 0;
	if (!page_owner_is_needed(inode, now))
		return false;
	waits = now < owner->until || owner->requests > is_next || (owner->waiting && !is_next);
	outdated = owner->last_reader > pending->readers_before ||
	           (!is_next && now - pending->started_at > FETCH_TIME_MAX);
	if (!waits && !outdated)
		return false;
	again = pending_restart(pending);
	if (again && waits)
		defer(again, inode);
	else if (again)
		fetch(again, inode);
	return true;
}

/* An owner that sleeps may be waiting for a read that we have yet to take from the kernel. */
static bool is_free(const struct fs *fs, struct page_owner *owner, uint64_t now)
{
	if (owner->requests)
		return false;
	if (owner->asleep_at && owner->asleep_at < fs->queue_empty_at)
		owner->until = 0;
	return now >= owner->until;
}

static void on_timer(void *context)
{
	struct fs *fs = context;
	struct deferred_answer *deferred;
	const struct inode *seen = NULL;

	DL_FOREACH(fs->owners.deferred, deferred) {
		struct page_owner *owner = &deferred->inode->owner;

		if (deferred->inode != seen && owner->until && !owner->asleep_at &&
		    thread_is_asleep(owner->thread))
			owner->asleep_at = clock_now();
		seen = deferred->inode;
	}
	fs_take_requests(fs);
	DL_FOREACH(fs->owners.deferred, deferred)
		if (is_free(fs, &deferred->inode->owner, clock_now()))
			break;
	if (fs->owners.deferred)
		timer_start(&fs->owners.timer, deferred ? 0 : LOOK_INTERVAL);
	if (deferred) {
		struct deferred_answer next = *deferred;

		next.inode->lookups++;
		deferred_free(deferred);
		fetch(next.pending, next.inode);
		inode_forget(fs, next.inode, 1);
	}
}

void page_owners_init(struct fs *fs)
{
	timer_init(&fs->owners.timer, fs->loop, on_timer, fs);
}

void page_owners_free(struct fs *fs)
{
	while (fs->owners.deferred) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		struct pending *pending = fs->owners.deferred->pending;

		deferred_free(fs->owners.deferred);
		waiter_fail(&pending->waiter, -ENOTCONN);
	}
	timer_stop(&fs->owners.timer);
}
