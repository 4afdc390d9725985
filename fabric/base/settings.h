/* What users can set, as plain values. Strings belong to whoever filled the struct. */
#pragma once

#include "fabric/base/blob.h"
#include "fabric/base/util.h"

#include <stdbool.h>

#define DEFAULT_PORT 7433
#define TIMEOUT_MIN (100 * MILLISECOND)
#define TIMEOUT_MAX (3600 * SECOND)
/* Of cards, and of lanes. */
#define RAILS_MAX 32
#define DOMAIN_TEXT_MAX 1024

/* A name, or a numeric address without brackets. */
struct address {
	char host[256];
	uint16_t port;
};

/* Both ends are included. Zeros mean any port. */
struct port_range {
	uint16_t first, last;
};

struct fabric_settings {
	char *provider; /* "auto", or names joined by '+'; never NULL */
	char *domain;   /* "all", or cards joined by '+'. NULL: the one that leads to the peer */
	char *key_file; /* NULL: the default key */
	uint64_t timeout;
	uint64_t lanes; /* 0: one for each card */
};

struct server_settings {
	struct address listen;
	uint64_t pool;       /* bytes; 0: no pool */
	bool is_head;        /* its pool is a volume, whose members are added later */
	uint64_t copies;     /* of a volume's data. 0 counts as 1 */
	char *read_key_file; /* or NULL */
	struct port_range data_ports;
	/* Its other memory must be out of every client's reach, and it adds buffers at any time. */
	bool in_program;
	uint64_t declared_read_only, declared_writable; /* bytes to come, where they are known */
};

struct buffer_settings {
	char *name;
	char *file;    /* NULL: zeroed memory of `size` bytes */
	uint64_t size; /* 0 with a file */
	bool writable;
};

/* Memory that some other libfabric program has registered. */
struct region_settings {
	char provider[64];   /* libfabric's own name */
	struct blob address; /* from its fi_getname() */
	uint64_t key, base, size;
	bool writable;
};

struct peer_settings {
	char *name;
	struct address address;
	char *key_file;                 /* NULL: the one in fabric_settings */
	struct region_settings *region; /* or NULL. A region has no address and no key file */
	uint64_t pass;         /* not 0: we come as the guest of a mount, which gave us this */
	const struct key *key; /* or NULL. It takes the place of the key file */
	const char *detours;   /* or NULL. Where else a guest may find the peer */
};
