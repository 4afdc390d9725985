/*
 * What the files of the UCX driver share.
 *
 * Each endpoint is a worker of its own, because only destroying a worker closes the connections
 * that were made to it. On RDMA cards the workers share one context, and with it registrations.
 * Over tcp, where a context decides the interface and the port, each has its own.
 */
#pragma once

#include "fabric/transport/driver.h"

#include <ucp/api/ucp.h>
#include <ucs/sys/sock.h>

/* clang-format off */
#define UCX_FUNCTIONS(X) \
	X(cleanup) X(config_modify) X(config_read) X(config_release) X(context_print_info) \
	X(ep_close_nbx) X(ep_create) X(ep_flush_nbx) X(ep_rkey_unpack) X(get_nbx) \
	X(get_version_string) X(init_version) X(mem_map) X(mem_unmap) X(put_nbx) X(request_free) \
	X(rkey_buffer_release) X(rkey_destroy) X(rkey_pack) X(worker_arm) X(worker_create) \
	X(worker_destroy) X(worker_get_address) X(worker_get_efd) X(worker_progress) \
	X(worker_release_address)
/* clang-format on */

struct ucx_library {
#define UCX_MEMBER(name) typeof(ucp_##name) *(name);
	UCX_FUNCTIONS(UCX_MEMBER)
	typeof(ucs_socket_send_nb) *socket_send;
};

/* Filled once by ucx_load(), and constant afterwards. */
extern struct ucx_library ucp;

/* Thread-safe. Returns 0 or -ENODATA. */
int ucx_load(struct error *error);

/* Makes progress on a target's worker, which survives a client that dies in mid-transfer. */
unsigned ucx_serve(ucp_worker_h worker);
/* Whether the program is linked as ucx_serve() needs for that. */
bool ucx_can_serve_safely(void);

int ucx_errno(ucs_status_t status);
/* Forgets what UCX has logged on this thread, before a call whose failure is to be explained. */
void ucx_forget_complaint(void);
/* Says that we cannot do `what`, with the reason that UCX logged. Returns a negative errno. */
int ucx_fail(ucs_status_t status, const char *what, struct error *error);

/* Where a context may listen and connect. */
struct ucx_place {
	const char *devices; /* joined by commas, or NULL for what UCX's own settings allow */
	int family;          /* for tcp, or AF_UNSPEC */
	uint16_t port;       /* likewise, or 0 */
};

ucs_status_t ucx_open_context(const struct ucx_place *place, ucp_context_h *context);
/* Lists the settings that we give every context, and the user's own. */
void ucx_describe_config(char *text, size_t size);

struct ucx_transport {
	struct transport base;
	struct error devices;       /* joined by commas. Empty: that of each control stream */
	ucp_context_h context;      /* NULL over tcp */
	struct ucx_endpoint *awake; /* those whose descriptor is not armed */
};

/* Picks the devices, and fills in `devices` and the transport's info. */
int ucx_choose(struct ucx_transport *transport, const char *domain, struct error *error);

struct ucx_endpoint {
	struct endpoint base;
	ucp_context_h context;
	ucp_worker_h worker;
	int worker_fd;
	ucp_ep_h ep; /* NULL at a target, whose worker answers by itself */
	struct ucx_key *keys;
	int failure;                      /* not 0 once the link is lost */
	size_t requests;                  /* that UCX has yet to complete */
	struct transfer *completed;       /* but not yet passed on */
	struct ucx_endpoint *prev, *next; /* while awake; else prev is NULL */
};

struct ucx_registration {
	struct registration base;
	ucp_context_h context;
	ucp_mem_h handle;
	void *key; /* packed, or NULL for ACCESS_LOCAL */
	size_t key_size;
};

static inline struct ucx_transport *ucx_transport(struct transport *transport)
{
	return (struct ucx_transport *)transport;
}

static inline struct ucx_endpoint *ucx_endpoint(struct endpoint *endpoint)
{
	return (struct ucx_endpoint *)endpoint;
}

/* Has its worker make progress from now on, until it is armed again. */
void ucx_wake(struct ucx_endpoint *endpoint);
void ucx_leave_alone(struct ucx_endpoint *endpoint);
/* Passes on its completed transfers. Due after each call that lets UCX complete any. */
void ucx_deliver_completions(struct ucx_endpoint *endpoint);
void ucx_forget_keys(struct ucx_endpoint *endpoint);

/* The members of struct driver that have files of their own. */
int ucx_open_endpoint(struct transport *base, const union socket_address *local,
                      struct port_range ports, struct endpoint **opened, struct error *error);
int ucx_connect(struct endpoint *base, const struct blob *address,
                const union socket_address *remote, struct error *error);
void ucx_close_endpoint(struct endpoint *base);
int ucx_post(struct endpoint *base, struct transfer *transfer, const struct registration *local);
int ucx_add_registration(const struct registration *wanted, struct registration **added);
void ucx_close_registration(struct registration *base);
void ucx_export(const struct registration *base, const char *memory, uint64_t *address,
                struct blob *key);
int ucx_import_key(struct endpoint *base, const struct blob *packed, uint64_t *key);
