/* What the files of the libfabric driver share. */
#pragma once

#include "fabric/transport/driver.h"

#include <dirent.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

/* The few functions of libfabric that are not inline. */
struct ofi_library {
	uint32_t version;
	typeof(fi_getinfo) *getinfo;
	typeof(fi_dupinfo) *dupinfo;
	typeof(fi_freeinfo) *freeinfo;
	typeof(fi_fabric) *fabric;
	typeof(fi_strerror) *strerror;
};

/* Filled once by ofi_load(), and constant afterwards. */
extern struct ofi_library ofi;

/* Thread-safe. Gives -ELIBACC if there is no libfabric that will do. */
int ofi_load(struct error *error);

/* A libfabric status as a negative errno. */
int ofi_errno(ssize_t status);

enum quirk_flag {
	/* Runs over sockets: nothing is pinned, and an endpoint binds where the control stream is.
	 */
	QUIRK_SOCKETS = 1 << 0,
	/* fi_trywait() leaves the wait descriptor readable; only fi_wait() on a wait set clears it.
	 */
	QUIRK_STICKY_WAIT = 1 << 1,
	/* The target must have the initiator's address before the first transfer. */
	QUIRK_KNOWS_INITIATOR = 1 << 2,
	/* Hangs or reports false success when the other side dies. */
	QUIRK_UNSAFE = 1 << 3,
	/* Its registration cache hands out keys with the wrong rights, and keeps closed ones alive.
	 */
	QUIRK_CACHE_VOIDS_RIGHTS = 1 << 4,
	/* Closing an endpoint in the middle of a reply corrupts its domain. */
	QUIRK_FREES_READ_TWICE = 1 << 5,
	/* Within a host it uses shm, which is unsafe, unless asked for remote peers only. */
	QUIRK_SHM_PATH = 1 << 6,
	/* Its wait descriptor, if any, is armed by fi_cq_sread() alone and not by fi_trywait(). */
	QUIRK_SILENT_WAIT = 1 << 7,
	/* Keys of its own choice come in sequence, are reused, and when cached have every right. */
	QUIRK_WEAK_KEYS = 1 << 8,
	/* FI_MSG costs each endpoint tens of MiB of pinned buffers. */
	QUIRK_COSTLY_MESSAGES = 1 << 9,
	/* It reports room for immediate data, but a write has none, or may need a posted receive.
	 */
	QUIRK_NO_WRITE_DATA = 1 << 10,
	/* It has no FI_EP_RDM endpoint, so links.c makes one. */
	QUIRK_LINKS = 1 << 11,
	/* A write may complete before it has landed: see confirm.c. */
	QUIRK_EARLY_COMPLETION = 1 << 12,
	/* From 1.18 to 2.4, every registration allows remote writes. */
	QUIRK_ALWAYS_WRITABLE = 1 << 13,
	/* The card limits the size of a registration, and libfabric does not tell to what. */
	QUIRK_SMALL_REGISTRATIONS = 1 << 14,
	/* An endpoint pins a packet for each place in its two queues. */
	QUIRK_PACKET_POOLS = 1 << 15,
	/* It aborts the process on an error that it has no event queue to report to. */
	QUIRK_NEEDS_EVENTS = 1 << 16,
	/* A closed endpoint's completions stay in its queue, and point at what has been freed. */
	QUIRK_STALE_COMPLETIONS = 1 << 17,
};

/* One provider, and how it differs from the others. */
struct quirks {
	const char *name;     /* as users write it */
	const char *provider; /* libfabric's whole name for it */
	const char *fabric;   /* or NULL for any */
	const char *protocol; /* what it speaks, where its name does not say */
	unsigned flags;
};

/* The row for a name that a user wrote, or NULL for one that is left to libfabric. */
const struct quirks *quirks_by_name(const char *name);
/* The row for libfabric's name of a provider, on a fabric that has no row of its own. Or NULL. */
const struct quirks *quirks_by_provider(const char *provider);
/* The row for what libfabric gave. There always is one. */
const struct quirks *quirks_by_info(const struct fi_info *info);

/* Gives the instance of libfabric that has our settings: `original`, or a private copy of it. */
int ofi_apply_settings(void *original, void **library, struct error *error);
int ofi_load_private(void *original, void **copy, struct error *error);
/* The same, from a file that needs a slow library. Or NULL. */
void *ofi_load_lean_copy(const char *path);
/* The copy will not do. The next of those calls makes another. */
void ofi_forget_private(void);

/* lean.c */
/* A private copy of what the loader would find by this name, or NULL. */
void *ofi_load_lean(const char *name);
bool ofi_is_slow_library(const char *name);
/* What stands for one of their functions, or NULL for any other symbol. */
void *ofi_slow_library_stub(const char *symbol);
/* A variable as that instance sees it. */
char *ofi_getenv(const char *name);
bool ofi_caches_registrations(void);
/* Warns of, or refuses, an environment that weakens the provider's protection. */
int ofi_check_environment(const struct quirks *quirks, bool target, const struct log *log,
                          struct error *error);
/* Appends the settings that must be the same on both sides. */
void ofi_describe_wire_settings(const struct fi_info *info, char *text, size_t size);
/* Words to follow the failure to open an endpoint, or none. */
const char *ofi_endpoint_advice(const struct fi_info *info, int status);
/* See `endpoint_pinned` in struct transport_info. */
uint64_t ofi_endpoint_pinned(const struct fi_info *info);

/* Picks a provider's domain. The caller frees `*info`. */
int ofi_choose(const struct transport_request *request, struct fi_info **info, struct error *error);
/* The card's IP address, or zero for sockets and for a card without one. */
union socket_address ofi_card_address(const struct fi_info *info);
void ofi_describe(const struct fi_info *info, const struct transport_request *request,
                  struct transport_info *to);

#define OFI_QUEUE_SIZE 1024

struct ofi_queue {
	struct fid_cq *cq;
	struct fid_wait *wait_set; /* or NULL */
};

struct ofi_transport {
	struct transport base;
	const struct quirks *quirks;
	bool follows_control; /* endpoints bind to their control stream's address */
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct ofi_queue shared; /* unless each endpoint has its own */
	/* The endpoints whose own queues may have something to read. The rest are armed. */
	struct ofi_endpoint *awake;
	struct area scratch; /* where confirm.c reads to */
	char scratch_byte;
	DIR *descriptors; /* of this process, for sockets.c; or NULL */
};

struct ofi_endpoint {
	struct endpoint base;
	struct fid_av *addresses;
	struct fid_ep *ep; /* with links: one that is connected, or NULL */
	struct ofi_queue own;
	struct fid_eq *events;    /* or NULL */
	struct fid_pep *listener; /* with links */
	struct ofi_link *links;
	struct transfer *unconfirmed; /* writes whose confirming read there was no room for yet */
	int failure;                  /* what `events` has reported, as a negative errno; or 0 */
	struct ofi_endpoint *prev, *next; /* while it is awake; else `prev` is NULL */
	fi_addr_t peer;
	union socket_address listening, connected; /* over sockets; else zero */
};

struct ofi_registration {
	struct registration base;
	struct fid_mr *mr;
};

static inline struct ofi_transport *ofi_transport(struct transport *transport)
{
	return (struct ofi_transport *)transport;
}

static inline struct ofi_endpoint *ofi_endpoint(struct endpoint *endpoint)
{
	return (struct ofi_endpoint *)endpoint;
}

static inline void *ofi_descriptor(const struct registration *local)
{
	return local ? fi_mr_desc(((const struct ofi_registration *)local)->mr) : NULL;
}

/*
 * A card's queue has a fixed size, so a client's endpoints cannot share one. Nor can a target's on
 * rxm, which leaves a closed endpoint in its queue's wait set (1.17 to 2.6), or on efa, which
 * leaves its completions. tcp's queue grows as needed, and epoll refuses more than 100 of them.
 */
static inline bool ofi_queues_per_endpoint(const struct ofi_transport *transport)
{
	return transport->info->ep_attr->protocol == FI_PROTO_RXM ||
	       (transport->quirks->flags & QUIRK_STALE_COMPLETIONS) ||
	       (!transport->base.target && !(transport->quirks->flags & QUIRK_SOCKETS));
}

/* Sets `wait_fd` if the provider has one. ofi_close_queue() is due even after a failure. */
int ofi_open_queue(struct ofi_transport *transport, struct ofi_queue *queue, int *wait_fd);
void ofi_close_queue(struct ofi_queue *queue);
/* Opens those queues that the endpoint does not share. ofi_close_queues() is due in any case. */
int ofi_open_queues(struct ofi_endpoint *endpoint);
void ofi_close_queues(struct ofi_endpoint *endpoint);

/* Opens `descriptors` now, since there may be no descriptor to spare when it is needed. */
int ofi_prepare_sockets(struct ofi_transport *transport, const struct log *log,
                        struct error *error);
/* Due before an endpoint that runs over sockets is closed. */
void ofi_end_sockets(struct ofi_endpoint *endpoint);

/* Due once a transfer has been posted. ofi_complete() then takes each completion that it has. */
void ofi_await(struct ofi_endpoint *endpoint, struct transfer *transfer);
void ofi_complete(struct transport *transport, void *context, int status);
void ofi_post_confirmations(struct ofi_endpoint *endpoint);

/* For QUIRK_LINKS. ofi_links_dial() starts to connect unless it has, and then gives -FI_EAGAIN. */
int ofi_links_listen(struct ofi_endpoint *endpoint, struct fi_info *info);
int ofi_links_dial(struct ofi_endpoint *endpoint);
void ofi_links_progress(struct ofi_endpoint *endpoint);
void ofi_links_close(struct ofi_endpoint *endpoint);

/* Closes any libfabric object that has been opened. */
#define ofi_close(object)                                                                          \
	do {                                                                                       \
		if (object)                                                                        \
			fi_close(&(object)->fid);                                                  \
	} while (0)

/* The members of struct driver that have files of their own. */
void ofi_progress(struct transport *base, bool drain);
bool ofi_arm(struct transport *base);
void ofi_wake(struct endpoint *base);
int ofi_list_cards(const struct transport_request *request, char names[DOMAIN_TEXT_MAX],
                   struct error *error);
int ofi_open_endpoint(struct transport *base, const union socket_address *local,
                      struct port_range ports, struct endpoint **opened, struct error *error);
int ofi_connect(struct endpoint *base, const struct blob *address,
                const union socket_address *remote, struct error *error);
void ofi_close_endpoint(struct endpoint *base);
int ofi_post(struct endpoint *base, struct transfer *transfer, const struct registration *local);
int ofi_add_registration(const struct registration *wanted, struct registration **added);
void ofi_close_registration(struct registration *base);
void ofi_export(const struct registration *base, const char *memory, uint64_t *address,
                struct blob *key);
int ofi_import_key(struct endpoint *endpoint, const struct blob *packed, uint64_t *key);
