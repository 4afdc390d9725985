/*
 * How a mount lends a descriptor to a program under `dmafs run`, which then moves the file's data
 * for itself, as a guest of the peer.
 *
 * A program may meet a mount of another build. The number of IOCTL_LEND holds the size of the
 * terms, so if that differs the mount gives ENOTTY, and the program goes through FUSE. Any other
 * change to the terms, and any to the ledger, needs a new number.
 */
#pragma once

#include "fabric/client/hosting.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/ioctl.h>

#define LEDGER_ENTRIES 1024

enum loan_state {
	LOAN_NONE,
	LOAN_OUT,      /* set by the borrower, before it asks */
	LOAN_RETURNED, /* by the borrower, for the mount to end */
	LOAN_ENDING,   /* by the mount, which is still using the entry */
};

/* One loan. The borrower adds to `modified` and the counts, and the mount takes from them. */
struct ledger_entry {
	_Alignas(64) _Atomic uint32_t state;
	_Atomic uint32_t writing;  /* how many writes are under way */
	_Atomic uint64_t modified; /* the grant of a write that is yet to change the mtime, or 0 */
	_Atomic uint64_t reads, writes, read_bytes, written_bytes;
};

/* A borrower's memory, which it shares with each mount that lends to it. Mounts do not trust it. */
struct ledger {
	uint64_t id; /* random */
	/* A robust mutex that the borrower holds, so the kernel marks it when that dies. */
	union {
		pthread_mutex_t mutex;
		_Atomic uint32_t futex;
	} life;
	_Atomic uint64_t writes; /* rises after `modified` is set in any entry */
	struct ledger_entry entries[LEDGER_ENTRIES];
};

_Static_assert(offsetof(struct ledger_entry, written_bytes) == 40 &&
                       sizeof(struct ledger_entry) == 64 && LEDGER_ENTRIES == 1024,
               "another ledger needs another number for IOCTL_LEND");

enum refusal {
	LENT,
	REFUSED_NO_GUESTS, /* the peer takes none, or is not up */
	REFUSED_CACHED,    /* the page cache serves it better */
	REFUSED_PAGED,     /* the file has both a writer and pages in the cache */
	REFUSED_WATCHED,   /* each read or write has to show */
	REFUSED_LEDGER,    /* the mount cannot map it */
};

struct loan_terms {
	/* From the borrower. */
	uint64_t ledger_id;
	int32_t ledger_fd; /* a memfd that cannot shrink */
	uint32_t entry;
	bool even_if_cached;

	/* From the mount. */
	bool writable;
	bool reads_ahead; /* the mount does, for a reader that goes in order */
	uint64_t node, pass;
	struct directions directions;
};

/* Returns DMAFS_LENDS, on a file that has data. */
#define IOCTL_LENDS _IO(0xDA, 3)
#define DMAFS_LENDS 0xDA1E
/* Returns an enum refusal. */
#define IOCTL_LEND _IOWR(0xDA, 4, struct loan_terms)
/* Takes a pass. When it succeeds, nothing that this guest has posted can still land. */
#define IOCTL_DISMISS _IOW(0xDA, 5, uint64_t)
