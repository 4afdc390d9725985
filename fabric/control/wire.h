/*
 * The values that control messages carry, to and from JSON. No state and no I/O.
 *
 * An encoder returns a new reference, or NULL without memory. A decoder takes NULL, returns 0 or
 * -EPROTO, and checks every range, so that its caller can do arithmetic on what it gets. Strings
 * that it gives point into the JSON.
 */
#pragma once

#include "fabric/base/blob.h"
#include "fabric/control/message.h"

#include <endian.h>
#include <stdbool.h>
#include <sys/stat.h>

#define ROOT_NODE 1
#define OFFSET_MAX ((uint64_t)INT64_MAX)
#define OWNER_UNSET UINT32_MAX /* belongs to whoever mounted it */
#define LAYOUT_EXTENTS_MAX 256 /* in one message */
#define LEASE_TIME MILLISECOND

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
	uint64_t node;
	uint32_t mode, links, uid, gid;
	uint64_t length;
	uint64_t reserved; /* bytes set aside for it: at least its length */
	struct timespec atime, mtime, ctime;
};

struct wire_extent {
	uint64_t size;
	uint64_t address;
	struct blob key;
};

/* A run of a buffer's extents, and what else a client needs to transfer without asking. */
struct layout {
	uint64_t grant; /* changes whenever earlier layouts become void */
	uint64_t length, capacity;
	uint64_t from; /* where in the buffer the first extent starts */
	bool writable;
	bool fixed;   /* the length never changes */
	bool fragile; /* a mapped file, which can shrink under a transfer */
	bool watched; /* its owner is to hear of each write */
	uint32_t tag; /* for those writes to carry, or 0 if they cannot */
	const json_t *extents;
};

struct directory_entry {
	uint64_t cookie; /* listing after it gives the entries that follow */
	uint64_t node;
	uint32_t type; /* S_IFREG, S_IFDIR or S_IFLNK */
	const char *name;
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
};

struct space {
	uint64_t bytes, free_bytes, files, free_files;
};

/* For "o*" in json_pack(): a flag that is not set is left out. */
static inline json_t *wire_flag(bool set)
{
	return set ? json_true() : NULL;
}

/* An integer from 0 to `max`. */
int wire_number_decode(const json_t *json, uint64_t max, uint64_t *number);
/* The same for the member `name` of an object. */
int wire_member_decode(const json_t *object, const char *name, uint64_t max, uint64_t *number);

json_t *wire_blob_encode(const struct blob *blob);
int wire_blob_decode(const json_t *json, struct blob *blob);

json_t *wire_time_encode(struct timespec time);
int wire_time_decode(const json_t *json, struct timespec *time);

json_t *wire_attributes_encode(const struct attributes *from);
int wire_attributes_decode(const json_t *json, struct attributes *to);

json_t *wire_extent_encode(const struct wire_extent *extent);
int wire_extent_decode(const json_t *json, struct wire_extent *extent);

/* Checks the number of extents, but leaves each to wire_extent_decode(). */
json_t *wire_layout_encode(const struct layout *layout);
int wire_layout_decode(const json_t *json, struct layout *layout);

json_t *wire_entry_encode(const struct directory_entry *entry);
int wire_entry_decode(const json_t *json, struct directory_entry *entry);

json_t *wire_lock_encode(const struct lock_range *lock);
int wire_lock_decode(const json_t *json, struct lock_range *lock);

json_t *wire_space_encode(const struct space *space);
int wire_space_decode(const json_t *json, struct space *space);

/* Errors travel by name. One that the protocol does not have becomes EIO. */
const char *wire_error_name(int negative_errno);
int wire_error_code(const char *name);
