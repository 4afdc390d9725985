/*
 * Which descriptors read through the kernel's page cache, and keeping that fresh.
 *
 * With cache=auto, a file that is opened for reading under a lease is cached if it is small, or has
 * been read whole before. Its pages stay from one open to the next while the lease lasts.
 *
 * When the lease ends we cannot drop them: that waits for reads which only we can answer, so a
 * daemon that was killed meanwhile would never end. But before each read the kernel asks for
 * attributes that have run out, and drops the pages itself if the mtime differs. So while they may
 * be stale, each such answer has an mtime of its own, a few nanoseconds off.
 */
#pragma once

#include "fabric/base/util.h"

#include <fuse_lowlevel.h>
#include <stdbool.h>

struct fs;
struct handle;
struct inode;

enum page_state {
	PAGES_STALE,
	PAGES_DROPPING, /* the kernel has been told to, under a lease that still lasts */
	PAGES_FRESH,
};

/* An inode's part. */
struct inode_pages {
	enum page_state state;
	unsigned cached_opens, direct_writers;
	uint64_t fetched; /* the bytes that have been read since it last changed */
	bool uncached;    /* with cache=open, for as long as it is open */
	bool polled;      /* so each read has to show, since it clears POLLPRI */
	struct timespec shown_mtime;
	unsigned skew;
	unsigned unanswered; /* cached reads that have asked for attributes */
	/* While they are stale: the thread that read last, and until when it and others count. */
	pid_t reader;
	uint64_t reader_until, others_until;
};

struct page_mode {
	bool cached;
	bool gains; /* by being cached, which an old kernel also needs for mmap */
	bool keeps; /* the open leaves the pages there */
	bool direct_writer;
};

/* Due before the inode counts the open. */
struct page_mode pages_open(struct fs *fs, struct inode *inode, struct handle *handle, int flags);
void pages_close(struct inode *inode, struct page_mode mode);
/* `size` is 0 for O_DIRECT, which no cache would have served. */
void pages_note_read(struct inode *inode, struct page_mode mode, size_t size);
/* A cached read asks for attributes. */
void pages_note_reader(fuse_req_t request, struct inode *inode);
void pages_end_lease(struct inode *inode);

enum attribute_use {
	FOR_STAT,
	FOR_CACHED_READ,
	FOR_SETATTR, /* whose mtime the kernel compares with nothing */
};

/* Sets the mtime that the kernel is to see. Returns whether it may keep the attributes. */
bool pages_show(fuse_req_t request, struct inode *inode, enum attribute_use use,
                struct timespec *mtime, uint64_t now);
