/* What bundle.c and striping.c share. */
#pragma once

#include "fabric/base/hash.h"
#include "fabric/transport/bundle.h"
#include "fabric/transport/driver.h"
#include "fabric/transport/probe.h"

struct path {
	struct bundle *bundle;
	struct transport *transport;
	struct endpoint *endpoint; /* or NULL */
	bool up;

	/* Until it is up. */
	struct probe probe;
	int failure; /* of the last probe, or 0 */
	bool probing;
	struct timer retry;
	uint64_t patience;

	uint64_t queued;      /* bytes in flight */
	uint64_t progress_at; /* when it last completed something, or began to wait */
	/* It has lately moved these bytes in that time. */
	uint64_t moved, busy, measured_at;
};

/* The keys to one registration of the peer's, by path. Its address is the key of the bundle. */
struct bundle_key {
	UT_hash_handle hh;
	uint64_t each[];
};

struct bundle {
	struct endpoint base;
	struct loop *control;
	union socket_address local, remote;
	struct blob remote_address;
	struct remote word;
	struct bundle_key *keys;
	struct split *splits; /* the transfers under way */
	size_t count, first;  /* the path that it prefers, of equal ones */
	struct path paths[];
};

static inline struct bundle *bundle_of(const struct endpoint *endpoint)
{
	return (struct bundle *)endpoint;
}

static inline struct remote path_remote(const struct path *path, struct remote remote)
{
	remote.key = ((const struct bundle_key *)(uintptr_t)remote.key)
	                     ->each[path - path->bundle->paths];
	return remote;
}

void path_set_up(struct path *path, bool up);
/* Due once the paths are closed. */
void splits_free(struct bundle *bundle);
