/* What a kind of transport implements. Each of its objects starts with the struct here. */
#pragma once

#include "fabric/base/lanes.h"
#include "fabric/transport/transport.h"

struct transport_request {
	const char *name;
	bool exact;         /* the name is libfabric's own, and not ours */
	const char *domain; /* or NULL */
	int family;         /* of the control streams that it will serve */
	/* Or NULL. Only the card with this IP address will do, and -ENODEV says there is none. */
	const union socket_address *card;
	bool target;       /* it serves memory, and posts nothing */
	struct lane *lane; /* or NULL: the thread that is to drive it */
};

/* How the transports of one network share the memlock limit, once pinning_claim() has run. */
struct pin_budget {
	uint64_t each_card; /* what will be registered with each transport */
	size_t connections; /* that each must have room for */
	uint64_t left;      /* for further cards, and for a target's endpoints */
	uint64_t limit;     /* that `left` is a part of */
	size_t cards;       /* the transports that share it */
};

/* What a target on a lane and the control loop tell each other. */
struct notes {
	struct errand expecting, landing;
	pthread_mutex_t mutex;
	uint32_t *tags; /* that have landed */
	size_t tag_count;
};

struct transport {
	const struct driver *driver;
	struct loop *loop; /* its lane's, if it has one */
	struct lane *lane;
	struct transport_info info;
	int family; /* AF_UNSPEC if it serves any */
	bool target;
	bool registers_per_endpoint; /* otherwise all endpoints share each registration */
	int wait_fd;                 /* or -1 */
	bool needs_polling;          /* neither it nor its endpoints have a wait descriptor */
	size_t registration_max;     /* a larger area is registered in pieces; or 0 for any size */
	union socket_address card;   /* the card's IP address, or zero */
	cpu_set_t near; /* the processors on the card's NUMA node; none if that is unknown */

	struct poller poller;
	struct event readable;
	unsigned streak;       /* signs of use since it last slept */
	bool unwatched;        /* `readable` is off the loop */
	uint64_t direct_until; /* a target that is unwatched is polled until then */
	struct timer tick;
	uint64_t expects_until; /* or 0 */
	size_t endpoint_count;
	unsigned ports_tried;
	bool wants_progress;
	size_t in_flight;
	struct transfer *finished;
	void (*landed)(void *context, uint32_t tag); /* or NULL */
	void *listener;
	bool signalled;            /* a completion has come to a target since it was last armed */
	struct pin_budget *budget; /* its network's; or NULL if the memlock limit is not counted */
	struct notes notes;
	struct rail_figures figures; /* which bundles keep */
};

struct endpoint {
	struct transport *transport;
	struct blob address;
	size_t size_limit, queue_size;
	size_t provider_size_limit; /* if size_limit is less only for speed, or else 0 */
	int wait_fd;                /* of its own, or -1 */

	struct event readable;
	size_t in_flight;
	struct registration *registrations;
	struct loose *loose;         /* or NULL */
	struct crossings *crossings; /* or NULL */
	bool is_bundle;              /* then only the first group is set, as for its first path */
};

struct registration {
	struct transport *transport;
	struct endpoint *endpoint; /* or NULL if it is shared */
	struct area *area;
	char *memory; /* the piece of the area that it covers */
	size_t size;
	enum access access;
	struct registration *prev, *next;                   /* of the area */
	struct registration *endpoint_prev, *endpoint_next; /* of the endpoint */
};

struct driver {
	/*
	 * Fills in the transport's first group of members. Gives -ENODATA if this machine has no
	 * such provider, and -ENODEV if it has but not that domain.
	 */
	int (*open)(const struct transport_request *request, const struct log *log,
	            struct transport **transport, struct error *error);
	void (*close)(struct transport *transport);
	/*
	 * Puts the names of the provider's cards in `names`, joined by '+'. It is NULL for a driver
	 * that uses several by itself. Such a one gets the whole list as its domain, no lane and no
	 * bundle.
	 */
	int (*list_cards)(const struct transport_request *request, char names[DOMAIN_TEXT_MAX],
	                  struct error *error);
	/* Makes progress, and passes completions to transport_finish(): all, with `drain`. */
	void (*progress)(struct transport *transport, bool drain);
	/* Arms the wait descriptors. Returns false if there is work first. */
	bool (*arm)(struct transport *transport);
	/* The endpoint's own wait descriptor is readable. May be NULL. */
	void (*wake)(struct endpoint *endpoint);

	int (*open_endpoint)(struct transport *transport, const union socket_address *local,
	                     struct port_range ports, struct endpoint **endpoint,
	                     struct error *error);
	int (*connect)(struct endpoint *endpoint, const struct blob *address,
	               const union socket_address *remote, struct error *error);
	void (*close_endpoint)(struct endpoint *endpoint);

	/* Makes a registration as `wanted` describes. */
	int (*add_registration)(const struct registration *wanted,
	                        struct registration **registration);
	void (*close_registration)(struct registration *registration);
	void (*export)(const struct registration *registration, const char *memory,
	               uint64_t *address, struct blob *key);
	int (*import_key)(struct endpoint *endpoint, const struct blob *packed, uint64_t *key);

	/* `local` is NULL unless info.requires_local_mr. */
	int (*post)(struct endpoint *endpoint, struct transfer *transfer,
	            const struct registration *local);
};

extern const struct driver ofi_driver, ucx_driver;

int transport_open(const struct driver *driver, struct loop *loop,
                   const struct transport_request *request, struct transport **opened,
                   struct error *error);
/* Its endpoints must be closed, and its areas revoked. */
void transport_close(struct transport *transport);

static inline unsigned port_count(struct port_range ports)
{
	return ports.last - ports.first + 1U;
}

/* Goes round the range, so that a port is reused as late as can be. */
uint16_t transport_next_port(struct transport *transport, struct port_range ports);

/* Queues a completed transfer. Its `done` is called later, outside the driver. */
void transport_finish(struct transport *transport, struct transfer *transfer, int status);
/* A write with that tag has landed on a target. */
void transport_note_tag(struct transport *transport, uint32_t tag);
/* Counts a new endpoint, and watches its descriptor. */
int transport_add_endpoint(struct transport *transport, struct endpoint *endpoint,
                           struct error *error);
/* As endpoint_expect(), on the transport's own thread. */
void transport_expect(struct transport *transport);
/* As endpoint_post(), likewise. `local` is the registration of the transfer's area, if it needs
 * one. */
int endpoint_post_here(struct endpoint *endpoint, struct transfer *transfer,
                       struct registration *local);

/* notes.c and crossing.c: what passes between the control loop and a transport on a lane. */

void notes_init(struct notes *notes);
/* The lane must be paused, here and for crossings_free(). */
void notes_destroy(struct transport *transport);
void notes_add_tag(struct transport *transport, uint32_t tag);
/* As endpoint_post_here(), but from the control loop. It never lowers the size. */
int crossing_post(struct endpoint *endpoint, struct transfer *transfer, struct registration *local);
/* Its endpoint has been closed. Takes NULL. */
void crossings_free(struct crossings *crossings);

/* bundle.c and striping.c: the calls of transport.h, for a bundle. */

int bundle_connect(struct endpoint *endpoint, const struct blob *address,
                   const union socket_address *remote, struct error *error);
void bundle_close(struct endpoint *endpoint);
int bundle_export(struct endpoint *endpoint, struct area *area, const char *memory,
                  enum access access, uint64_t *address, struct blob *key, struct error *error);
int bundle_import_key(struct endpoint *endpoint, const struct blob *packed, uint64_t *key);
void bundle_expect(struct endpoint *endpoint);
int bundle_post(struct endpoint *endpoint, struct transfer *transfer);

/* The processors that the system lists as local to that RDMA device or network interface. */
void card_find_near(const char *name, cpu_set_t *near);
/* Due once a driver has chosen what to open, and before it does. */
int transport_claim(const struct transport_info *info, struct error *error);

/* How many of its transfers have yet to be passed to transport_finish(). */
size_t endpoint_unfinished(const struct endpoint *endpoint);

/* Returns -EMFILE or -ENFILE if there are too few to open a transport or an endpoint, or else 0. */
int shortage_of_descriptors(void);

struct network;
struct pin_budget *network_budget(struct network *network);
/* Takes from the budget what a further card or a target's endpoint will pin, or fails. */
int pinning_add_card(struct transport *card, struct pin_budget *budget, struct error *error);
int pinning_add_endpoint(const struct transport *transport, struct error *error);
void pinning_remove_endpoint(const struct transport *transport);

/*
 * Finds or makes the registration of the area's piece that holds `memory`. `endpoint` is NULL
 * only where registrations are shared.
 */
int area_register(struct area *area, const char *memory, struct transport *transport,
                  struct endpoint *endpoint, enum access access, struct registration **found);
void registration_close(struct registration *registration);

/* A transfer of loose memory takes at most this much, so that the next is registered meanwhile. */
#define LOOSE_SPAN (2 * MIB)

static inline bool is_loose(const struct transport *transport, const struct transfer *transfer)
{
	return !transfer->area && transport->info.requires_local_mr;
}

/* Around a transfer of loose memory, where local memory must be registered. */
int loose_begin(struct endpoint *endpoint, struct transfer *transfer, struct registration **local);
void loose_end(struct transfer *transfer, bool completed);
/* Its endpoint has been closed. Takes NULL. */
void loose_free(struct loose *loose);
