/*
 * The ledger of a chaos run: a file that the workers and the script that deals out faults all map.
 * It says what each file must hold, and outlives any worker, so workers can be killed too.
 */
#pragma once

#include "fabric/base/util.h"

#include <err.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#define PEERS 3
#define MOUNTS 2
/* Each mount writes to one pool file and one declared buffer on each peer. */
#define WORKERS (PEERS * MOUNTS * 2)
#define CAPACITY (2 * MIB)
#define ERRNO_LIMIT 160

/*
 * A change that was begun and not acknowledged. It is repeated, each time with a new version of
 * the data, until it is. Meanwhile each byte of the range may be old or from any of the versions.
 */
struct change {
	atomic_bool pending;
	bool truncates; /* the range becomes zeros */
	uint64_t start, end;
	uint64_t old_length, new_length;
	uint64_t first_version;
};

/* One worker's file. Only that worker writes here. */
struct account {
	atomic_uint_fast64_t peer_life; /* the life that this describes, plus one */
	atomic_uint_fast64_t audited;   /* the last round in which all of the file was right */
	atomic_bool failed;
	uint64_t length, version, starts;
	struct change change;
	uint64_t operations, written, verified, errors[ERRNO_LIMIT];
	uint8_t bytes[CAPACITY]; /* zero past the length */
};

struct ledger {
	/* Raised after a peer has died and before it starts again. */
	atomic_uint_fast64_t peer_life[PEERS];
	/* Raised before a mount is killed and again once it is back, so odd while it is away. */
	atomic_uint_fast64_t mount_life[MOUNTS];
	/* Raised to ask each worker for an audit. */
	atomic_uint_fast64_t round;
	struct account accounts[WORKERS];
};

static inline struct ledger *ledger_map(const char *path)
{
	struct ledger *ledger;
	int fd = open(path, O_RDWR | O_CREAT, 0600);

	if (fd < 0 || ftruncate(fd, sizeof(*ledger)) < 0)
		err(1, "%s", path);
	ledger = mmap(NULL, sizeof(*ledger), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ledger == MAP_FAILED)
		err(1, "%s", path);
	close(fd);
	return ledger;
}
