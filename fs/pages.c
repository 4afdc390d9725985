#include "fs/internal.h"

#include <fcntl.h>

#define ALWAYS_CACHED_MAX LEASE_PLACED_MAX
#define FETCHES_MAX 3
#define SKEW_MAX 1000 /* nanoseconds */

static bool writes(int flags)
{
	return (flags & O_ACCMODE) != O_RDONLY;
}

/*
 * With cache=open, a file that is opened to be written goes without the cache, which would be one
 * more copy. Cached pages would miss its writes, so whoever opens it meanwhile goes without too. A
 * lock cannot drop the cache, so whoever may write back what they read, as a database does, always
 * goes without it. Only a kernel that could not map such a file has to cache it.
 */
static bool is_cached_until_next_open(const struct fs *fs, struct inode *inode, int flags)
{
	int access = fs->maps_uncached_files ? flags & O_ACCMODE : O_RDONLY;

	if (!inode->opens)
		inode->pages.uncached = access != O_RDONLY;
	return !inode->pages.uncached && access != O_RDWR && !(flags & O_APPEND);
}

/*
 * A large file is read faster with no copy into the cache, so it goes there only once it has been
 * read whole. If it is then fetched again and again, the kernel has no room to keep it.
 */
static bool is_worth_caching(const struct inode_pages *pages, uint64_t length)
{
	return length && (length <= ALWAYS_CACHED_MAX ||
	                  (pages->fetched >= length && pages->fetched / FETCHES_MAX < length));
}

/* Writers and cached readers of one inode share the cache, or none has it. */
static bool is_cached_under_lease(const struct fs *fs, const struct inode *inode,
                                  const struct handle *handle, int flags, uint64_t now)
{
	const struct lease *lease = inode->cache.leased ? handle_lease(handle) : NULL;

	if (writes(flags) && ((flags & O_APPEND) || inode->pages.cached_opens))
		return !(flags & O_APPEND);
	if ((flags & O_DIRECT) || inode->pages.direct_writers || appenders_expected(fs, inode, now))
		return false;
	if (!fs->maps_uncached_files && handle_is_in_pool(handle))
		return (flags & O_ACCMODE) != O_WRONLY;
	return lease && is_worth_caching(&inode->pages, lease->attributes.length) &&
	       now >= inode->cache.paused_until;
}

struct page_mode pages_open(struct fs *fs, struct inode *inode, struct handle *handle, int flags)
{
	struct inode_pages *pages = &inode->pages;
	uint64_t now = clock_now();
	bool leased = cache_claim(fs, inode, now);
	struct page_mode mode = { 0 };

	if (fs->settings.cache != CACHE_AUTO) {
		mode.cached = mode.gains = fs->settings.cache == CACHE_OPEN &&
		                           is_cached_until_next_open(fs, inode, flags);
		return mode;
	}
	mode.cached = is_cached_under_lease(fs, inode, handle, flags, now);
	mode.gains =
		mode.cached && (fs->maps_uncached_files || inode->seen.length <= ALWAYS_CACHED_MAX);
	mode.direct_writer = !mode.cached && writes(flags);
	mode.keeps = leased && pages->state == PAGES_FRESH && !mode.direct_writer;
	if (writes(flags))
		pages->fetched = 0;
	if (mode.direct_writer)
		pages->state = PAGES_STALE;
	else if (mode.cached && leased && pages->state == PAGES_STALE && !pages->cached_opens)
		pages->state = PAGES_DROPPING;
	pages->cached_opens += mode.cached;
	pages->direct_writers += mode.direct_writer;
	if (pages->cached_opens && pages->state == PAGES_STALE)
		cache_expire_attributes(fs, inode);
	return mode;
}

/* A request through a descriptor shows that its open has returned, and so has dropped the pages. */
void pages_note_read(struct inode *inode, struct page_mode mode, size_t size)
{
	inode->pages.fetched += size;
	if (mode.cached && inode->pages.state == PAGES_DROPPING)
		inode->pages.state = PAGES_FRESH;
}

void pages_note_reader(fuse_req_t request, struct inode *inode)
{
	inode->pages.unanswered++;
	page_owner_note_reader(fs_of(request), inode);
}

void pages_close(struct inode *inode, struct page_mode mode)
{
	if (mode.cached && inode->pages.cached_opens)
		inode->pages.cached_opens--;
	inode->pages.direct_writers -= mode.direct_writer;
	if (inode->pages.cached_opens)
		return;
	inode->pages.polled = false;
	inode->pages.unanswered = 0;
}

void pages_end_lease(struct inode *inode)
{
	inode->pages.state = PAGES_STALE;
	inode->pages.fetched = 0;
	if (inode->pages.cached_opens)
		cache_pause(inode, clock_now());
}

static void skew(struct inode_pages *pages, struct timespec *mtime)
{
	long exact = mtime->tv_nsec;

	do
		mtime->tv_nsec = (exact + 1 + pages->skew++ % SKEW_MAX) % (long)SECOND;
	while (same_time(pages->shown_mtime, *mtime));
}

/*
 * Of two answers that overlap, the kernel takes in only the first to arrive. So while another
 * thread may be reading, the answer to a stat has to drop the pages too.
 */
static bool overlaps_a_read(struct inode_pages *pages, pid_t thread, bool reads, uint64_t now)
{
	bool other = thread != pages->reader || !thread;
	uint64_t others_until = other ? pages->reader_until : pages->others_until;

	if (reads) {
		pages->reader = thread;
		pages->reader_until = now + KERNEL_LAG;
		pages->others_until = others_until;
	}
	return now < others_until;
}

bool pages_show(fuse_req_t request, struct inode *inode, enum attribute_use use,
                struct timespec *mtime, uint64_t now)
{
	struct inode_pages *pages = &inode->pages;
	bool stale = pages->cached_opens && pages->state == PAGES_STALE;
	bool reads = use == FOR_CACHED_READ;

	if (reads && pages->unanswered)
		pages->unanswered--;
	if (stale && use != FOR_SETATTR) {
		bool settled = !pages->direct_writers && cache_claim(fs_of(request), inode, now);
		bool overlaps = overlaps_a_read(pages, fuse_req_ctx(request)->pid, reads, now);

		if (settled && !same_time(pages->shown_mtime, *mtime))
			pages->state = PAGES_DROPPING;
		else if (reads || pages->unanswered || (overlaps && !settled))
			skew(pages, mtime);
		page_owner_set(request, inode, now);
	}
	pages->shown_mtime = *mtime;
	return !stale && !pages->polled && !page_owner_is_needed(inode, now);
}
