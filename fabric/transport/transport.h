/*
 * The one seam to the network: one-sided reads and writes of registered memory.
 *
 * A transport is one provider opened on one card. Each connection has an endpoint of its own on it,
 * because closing an endpoint is the only thing that stops transfers that have begun. That endpoint
 * may be a bundle of several (bundle.h).
 *
 * All of this is called from the control loop, and calls back there, even if a lane moves the data.
 */
#pragma once

#include "fabric/base/blob.h"
#include "fabric/base/loop.h"
#include "fabric/base/socket.h"

struct transport;
struct endpoint;
struct registration;
struct sequel;

/* What a transport is and can do. Holds no key and no address. */
struct transport_info {
	char name[64];  /* as users write it: "tcp" */
	char wire[256]; /* two sides can talk only if this is the same */
	char provider[64], version[64], fabric[128], domain[128];
	char config[1024]; /* what else shapes it, or empty */
	uint32_t address_format;
	char mr_mode[256], caps[256]; /* in hex and by name */
	bool requires_local_mr, uses_virtual_addressing;
	bool pins;               /* registered pages must stay where they are */
	bool needs_guard;        /* see struct transfer */
	bool needs_notice;       /* see endpoint_expect() */
	bool carries_tags;       /* see struct transfer */
	bool unprotected;        /* the other side can reach memory that it has no key for */
	bool ignores_rights;     /* a key for reading can write too */
	char host[64];           /* the card's numeric IP address, or empty */
	char interface_host[64]; /* the same, but also for sockets that are kept to a domain */
	/* What an endpoint takes of the memlock limit. If 0, registrations take nothing either. */
	uint64_t endpoint_pinned;
};

/* What the bundles of a client have done on one transport. */
struct rail_figures {
	uint64_t read_bytes, written_bytes;
	uint64_t paths, paths_up;
};

enum access {
	ACCESS_LOCAL,  /* our own transfers only */
	ACCESS_SOURCE, /* our own writes only, so the memory may be read-only */
	ACCESS_READ,
	ACCESS_WRITE, /* and read */
};

/* Memory that transfers may use. It is registered on first use. Fill in the first two. */
struct area {
	char *memory;
	size_t size;
	struct registration *registrations;
};

/* A place in a peer's memory. */
struct remote {
	uint64_t address;
	uint64_t key; /* from endpoint_import_key() */
};

/*
 * One read or write. It and its memory belong to the transport from a successful post until
 * `done` is called or its endpoint is closed.
 */
struct transfer {
	void *context[8]; /* the provider's: a struct fi_context2 */
	bool write;
	struct area *area; /* NULL for loose memory: see loose.c */
	char *memory;
	size_t size; /* posting may lower it */
	struct remote remote;
	uint32_t tag; /* unless 0, a write brings it to the target's listener as it lands */
	/*
	 * If the target's memory faults while it sends, tcp drops the rest of that reply and
	 * carries on, and the next reply passes for it. A guarded read also fetches one word from
	 * `guard_source` into `guard`, last, and the caller checks that it is the word it chose.
	 */
	bool guarded;
	struct remote guard_source;
	uint64_t guard;
	/* Called from the loop with 0 or a negative errno. May post, and may close endpoints. */
	void (*done)(struct transfer *transfer, int status);
	struct sequel *sequel; /* that it counts towards, or NULL */

	/* The transport's own. */
	struct endpoint *endpoint;
	bool finished;
	unsigned awaited; /* the driver's */
	int status;
	uint64_t ended_at; /* on a lane, which may be well before `done`. Or 0 */
	struct transfer *prev, *next;
};

enum environment_use {
	USE_ORDINARY,
	USE_MAPPED_FILES, /* a peer whose memory may vanish under a transfer */
	USE_FOREIGN_RXM,  /* a mount that must talk to another program with rxm's own defaults */
};

/*
 * Sets the environment variables that the providers need, unless the user has. For a program to
 * call before it starts threads; a library must not.
 */
void transport_prepare_environment(enum environment_use use);

/* Loads libfabric now, which the first transport would do otherwise. */
int transport_load(struct error *error);
/* Due in the child of a fork, before it opens any. */
void transport_note_fork(void);

const struct transport_info *transport_info(const struct transport *transport);

/*
 * If `status` is a lack of descriptors, memory or memlock, appends the limit to raise to `error`.
 * Returns the errno to report. The calls that take an `error` have done this themselves.
 */
int transport_explain(const struct transport *transport, int status, struct error *error);

/* `landed` gets the tag of each write that has one. It may not call the transport. */
void transport_listen(struct transport *transport, void (*landed)(void *context, uint32_t tag),
                      void *context);

/* Registers `area` now if this transport shares registrations, to learn early if it cannot. */
int transport_reserve(struct transport *transport, struct area *area, enum access access,
                      struct error *error);

/* Closes the area's registrations. No transfer of ours may be using it. */
void area_revoke(struct area *area);

/* `local` is our end of the control stream, which an IP provider binds to as well. */
int endpoint_open(struct transport *transport, const union socket_address *local,
                  struct port_range ports, struct endpoint **opened, struct error *error);
const struct transport_info *endpoint_info(const struct endpoint *endpoint);
/* What the other side passes to endpoint_connect(). */
const struct blob *endpoint_address(const struct endpoint *endpoint);
/* `remote` is the other end of the control stream. Sends nothing. */
int endpoint_connect(struct endpoint *endpoint, const struct blob *address,
                     const union socket_address *remote, struct error *error);
/* After this nothing moves through it, and none of its transfers' `done` is called. */
void endpoint_close(struct endpoint *endpoint);

/* Gives the address of `memory`, which is in `area`, and a key for the endpoint's client. */
int endpoint_export(struct endpoint *endpoint, struct area *area, const char *memory,
                    enum access access, uint64_t *address, struct blob *key, struct error *error);
/* Turns an exported key into one for transfers, valid until the endpoint closes. */
int endpoint_import_key(struct endpoint *endpoint, const struct blob *packed, uint64_t *key);

/*
 * Some targets must work for each transfer, yet get no sign of one, and look only now and then.
 * This makes one look all the time for a while. Its client asks again after NOTICE_INTERVAL.
 */
void endpoint_expect(struct endpoint *endpoint);
#define NOTICE_INTERVAL (5 * MILLISECOND)

/* How many bytes from `memory` on, in `area` or NULL, one key or one transfer can cover. */
size_t endpoint_key_span(const struct endpoint *endpoint, const struct area *area,
                         const char *memory);
/* The largest transfer. */
size_t endpoint_size_limit(const struct endpoint *endpoint);
/* The same for a part of a read of `total` bytes, whose halves cost TCP less than more parts do. */
size_t endpoint_read_limit(const struct endpoint *endpoint, size_t total);
/* Gives -EAGAIN if there is no room or no link yet, and nothing tells when there is. */
int endpoint_post(struct endpoint *endpoint, struct transfer *transfer);

/* How long to wait after such an -EAGAIN, given the last wait or 0. */
static inline uint64_t retry_delay(uint64_t last)
{
	return MIN(MAX(2 * last, MILLISECOND), 50 * MILLISECOND);
}
