/* The values that control messages carry, as plain structs. docs/protocol.md has their meaning. */
#pragma once

#include "fabric/base/blob.h"
#include "fabric/base/util.h"
#include "fabric/control/placement.h"

#include <endian.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>

#define PROTOCOL_VERSION 2
#define PROTOCOL_VERSION_MIN 1
#define ROOT_NODE 1
#define OFFSET_MAX ((uint64_t)INT64_MAX)
#define OWNER_UNSET UINT32_MAX /* belongs to whoever mounted it */
#define LAYOUT_EXTENTS_MAX 256 /* in one message */
#define BOUNCE_SIZE MIB
#define LEASE_TIME (900 * MILLISECOND)
#define LEASES_MAX (1U << 18) /* of one session */
#define LEASE_EXTENTS_MAX 8
#define LEASE_PLACED_MAX (16 * MIB) /* the longest file whose lease lists its extents */

/* A peer's guard table is this many words, and word i holds guard_word(seed, i). */
#define GUARD_WORDS 1024

static inline uint64_t guard_word(uint64_t seed, unsigned index)
{
	return htole64(seed + index * UINT64_C(0x9e3779b97f4a7c15));
}

/* How often a client sends heartbeats. */
static inline uint64_t heartbeat_interval(uint64_t timeout)
{
	return MIN(timeout / 10, SECOND);
}

/* The bits that a write by an ordinary user clears. */
static inline uint32_t set_id_bits(uint32_t mode)
{
	return mode & (S_ISUID | (mode & S_IXGRP ? S_ISGID : 0));
}

struct attributes {
	uint64_t node; /* 0 where a message has no attributes */
	uint32_t mode, links, uid, gid;
	uint64_t length;
	uint64_t reserved; /* the bytes of memory that it has */
	struct timespec atime, mtime, ctime;
	uint32_t device; /* the number of a device node */
	uint32_t xattrs; /* how many extended attributes it has */
};

static inline bool is_special_type(uint32_t mode)
{
	return S_ISFIFO(mode) || S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode);
}

/* Bytes that may have NULs among them. */
struct byte_string {
	const char *data;
	size_t size;
};

struct wire_extent {
	uint64_t size;
	uint64_t address;
	struct blob key;
	uint64_t offset;   /* in the buffer */
	bool preallocated; /* not for reading, and a write to it must be followed by `extend` */
	struct placement placement; /* in a volume, of its chunk. Then there is no key */
};

/* About how much of a message it takes. A column has 16 bytes for each copy. */
static inline size_t extent_text_size(const struct wire_extent *extent)
{
	return 64 + 2 * (extent->key.size + (size_t)COPIES_MAX * 16 * extent->placement.count);
}

/* A run of a buffer's extents, and what else a client needs to transfer without asking. */
struct wire_layout {
	bool set;
	uint64_t grant; /* changes whenever earlier layouts become void */
	uint64_t length, capacity;
	/* If it is sparse, what no extent covers between the two is a hole. Else there is no gap.
	 */
	uint64_t from, to;
	bool sparse;
	bool writable;
	bool fixed;      /* the length never changes */
	bool may_shrink; /* a mapped file, which can lose pages under a transfer */
	bool bounced;    /* the one extent is a bounce buffer, which `copy` fills and empties */
	bool watched;    /* its owner is to hear of each write */
	uint32_t tag;    /* for those writes to carry, or 0 if they cannot */
	size_t extent_count;
	struct wire_extent *extents; /* from malloc() */
};

struct directory_entry {
	uint64_t cookie; /* listing after it gives the entries that follow */
	uint64_t node;
	uint32_t type; /* the type bits of its mode */
	const char *name;
};

struct entry_list {
	size_t count;
	struct directory_entry *items; /* from malloc() */
};

enum lock_type {
	LOCK_TYPE_NONE,
	LOCK_TYPE_SHARED,
	LOCK_TYPE_EXCLUSIVE,
};

struct lock_range {
	enum lock_type type;
	bool flock;           /* flock and fcntl locks do not see each other */
	uint64_t first, last; /* both included */
	uint64_t owner;
	uint32_t pid;
	bool ofd; /* of a wait: the owner may be an open file description, which never deadlocks */
};

enum repair_state {
	REPAIR_NONE,
	REPAIR_RUNNING,
	REPAIR_NO_ROOM,
};

static inline const char *repair_state_name(uint64_t state)
{
	return state == REPAIR_NONE ? "none" : state == REPAIR_RUNNING ? "running" : "no room";
}

struct space {
	uint64_t bytes, free_bytes, files, free_files;
	bool tells_pool; /* an older peer does not */
	uint64_t pool_size, pool_used;
	/* Of a volume; else 0. */
	uint64_t members, members_up, copies;
	uint64_t repair;              /* an enum repair_state */
	uint64_t to_repair, repaired; /* bytes */
};

/* One of a peer's sessions. */
struct client_entry {
	uint64_t number;
	char address[64];
	char host[65], program[32]; /* as it says; may be empty */
	uint64_t pid;
	bool may_write, connected;
	uint64_t opens, locks;
};

struct client_list {
	size_t count;
	struct client_entry *items; /* from malloc() */
};

enum member_state {
	MEMBER_JOINING, /* it has never been up */
	MEMBER_UP,
	MEMBER_AWAY,    /* and may come back with its memory */
	MEMBER_LOST,    /* its memory has gone */
	MEMBER_LEAVING, /* how one is shown that is up, and being emptied */
	MEMBER_LEFT,    /* never shown */
};

static inline const char *member_state_name(enum member_state state)
{
	static const char *const names[] = { "joining", "up", "away", "lost", "leaving", "gone" };

	return names[state];
}

/* One of a volume's members. */
struct member_entry {
	uint64_t number;
	char address[272];
	enum member_state state;
	uint64_t size, used;
	char problem[256]; /* why it is not up */
};

struct member_list {
	size_t count;
	struct member_entry *items; /* from malloc() */
};

#define WIPE_RANGES_MAX 1024
#define JOURNAL_PIECE_MAX (96 * KIB) /* in one message */
#define CONTACTS_MAX 3
#define SLAB_NAME ".dmafs-volume"

/* As it is sent, so both are little-endian. */
struct wipe_range {
	uint64_t offset, size;
};

#define OPEN_ENTRY_LOCKS_MAX 8

/* A file that a session has open. */
struct open_entry {
	uint64_t cookie; /* asking after it gives the entries that follow */
	char *path;      /* from malloc() */
	bool unlinked;
	uint64_t bytes, readers, writers;
	uint64_t lock_count;
	struct lock_range locks[OPEN_ENTRY_LOCKS_MAX]; /* the first of them */
};

struct open_list {
	size_t count;
	struct open_entry *items; /* from malloc() */
};

/* A promise that no other session changes a node before the lease is recalled. */
struct wire_lease {
	struct attributes attributes;
	bool ended;          /* the node has lost its last name. Only `attributes.node` is set */
	uint64_t entries;    /* of a directory */
	uint64_t generation; /* of a file that nobody has open for writing; else 0 */
	bool placed;         /* the extents are all of such a file, from its start */
	size_t extent_count;
	struct wire_extent *extents; /* from malloc() */
};

struct lease_list {
	size_t count;
	struct wire_lease *items; /* from malloc() */
};

/* For members whose absence differs from every value. */

struct optional_number {
	bool set;
	uint64_t value;
};

struct optional_flag {
	bool set, value;
};

struct optional_time {
	bool set;
	bool now; /* the peer's present time, in place of `value` */
	struct timespec value;
};

struct optional_lock {
	bool set;
	struct lock_range value;
};

struct optional_space {
	bool set;
	struct space value;
};

static inline uint32_t number_or(struct optional_number number, uint32_t otherwise)
{
	return number.set ? (uint32_t)number.value : otherwise;
}

static inline struct optional_number some_number(uint64_t value)
{
	return (struct optional_number){ true, value };
}

static inline void open_list_free(struct open_list list)
{
	for (size_t i = 0; i < list.count; i++)
		free(list.items[i].path);
	free(list.items);
}

static inline void lease_list_free(struct lease_list list)
{
	for (size_t i = 0; i < list.count; i++)
		free(list.items[i].extents);
	free(list.items);
}
