/*
 * A stand-in for libfabric.so.1 that adds models of hardware providers to the real library. Each
 * moves its data with the real tcp provider on 127.0.0.1, and ends the process when a caller
 * breaks one of its rules. Like FI_THREAD_DOMAIN, it takes one thread at a time in each domain.
 *
 *   STRICT_MODELS  the cards that this machine is to have, joined by +, as in efa-direct+efa
 *   STRICT_SEED    a number: inject EAGAIN, errors and reordering
 *   STRICT_BROKEN  what fails on those cards: domain, endpoint, wait, link, transfers, or the
 *                  registration of an odd size. A file called mended in CHECK_STATE ends that
 *   STRICT_RELEASE that of the providers, where 204 is libfabric 2.4; the default is 206
 *   CHECK_STATE    a folder that all processes of one fabric share, as the harness gives each test
 */
#pragma once

#include "fabric/base/hash.h"
#include "fabric/base/util.h"

#include <netinet/in.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdbool.h>

#define VIOLATION_STATUS 86
#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)

struct model {
	const char *name, *provider, *fabric, *domain;
	uint64_t mode;
	int mr_mode, optional_mr_mode;
	uint32_t address_format, protocol;
	size_t address_size;
	size_t max_rma_size; /* for FI_OPT_MAX_RMA_SIZE, or 0 if max_msg_size is the limit */
	size_t max_msg_size, queue_size, cq_data_size;
	bool early_completion; /* a write has landed only once a later read has completed */
	bool is_efa;           /* has the rules of efa.c */
	bool data_in_sends;    /* only messages carry immediate data, and writes do not */
	bool knows_initiator;  /* the target must have the initiator's address */
	bool shm_path;         /* taken unless FI_LOCAL_COMM is left out */
	bool silent_wait;      /* its wait descriptor never wakes anyone */
	bool caches_keys;      /* keys of its own have every right, unless the cache is off */
};

/* The real library's functions. */
struct real {
	typeof(fi_version) *version;
	typeof(fi_getinfo) *getinfo;
	typeof(fi_dupinfo) *dupinfo;
	typeof(fi_freeinfo) *freeinfo;
	typeof(fi_fabric) *fabric;
	typeof(fi_strerror) *strerror;
};

extern struct real real;

/* Who depends on whom, so that closing out of order is noticed. */
struct object {
	const char *kind;
	unsigned users, used_count;
	struct object *used[4];
};

struct fabric {
	struct fid_fabric fid;
	struct object object;
	const struct model *model;
	struct fi_info *tcp_info;
	struct fid_fabric *tcp;
};

struct domain {
	struct fid_domain fid;
	struct object object;
	const struct model *model;
	struct fabric *fabric;
	struct fid_domain *tcp;
	int mr_mode;
	uint32_t card; /* tells it from every other domain */
	uint32_t endpoint_count, next_key;
	struct registration *registrations;
	bool injects;
	unsigned seed, since_error;
};

/* An endpoint's name. It has the size of a struct sockaddr_in, and starts like one. */
struct address {
	sa_family_t family;
	in_port_t port;
	struct in_addr host;
	uint32_t card, endpoint;
};

struct entry {
	struct address address;
	fi_addr_t tcp;
};

struct table {
	struct fid_av fid;
	struct object object;
	struct domain *domain;
	struct endpoint *endpoint;
	struct fid_av *tcp;
	struct entry *entries;
	size_t count;
};

/* The immediate data of another side's write, until the caller has read it. */
struct arrival {
	uint64_t data;
	struct arrival *prev, *next;
};

struct queue {
	struct fid_cq fid;
	struct object object;
	struct domain *domain;
	struct fid_wait *tcp_wait;
	struct fid_cq *tcp;
	int wait_fd, silent_fd;
	size_t size, count;
	bool lost_endpoint, has_data;
	bool unconfirmed; /* the last transfer posted was a write, and none has failed since */
	struct arrival *arrivals;
	struct transfer *transfers; /* from their post until the caller has read of their end */
};

struct endpoint {
	struct fid_ep fid;
	struct object object;
	struct domain *domain;
	struct table *table;
	struct queue *queue;
	struct fid_ep *tcp;
	struct address address;
	uint64_t op_flags;
	size_t in_flight;
	bool enabled, linked, has_events;
};

struct registration {
	struct fid_mr fid;
	struct object object;
	struct domain *domain;
	struct endpoint *endpoint;
	struct fid_mr *tcp; /* NULL until it can be reached */
	char *memory;
	size_t size;
	uint64_t access, requested_key, key;
	struct registration *prev, *next;
};

enum stage {
	STAGE_DELAYED,
	STAGE_MOVING,
	STAGE_LOST,
	STAGE_ENDED,
};

struct transfer {
	struct endpoint *endpoint; /* NULL once that has closed */
	struct registration *local;
	void *context;
	bool write, has_data;
	uint64_t data;
	struct iovec memory;
	struct fi_rma_iov remote; /* as tcp wants it */
	fi_addr_t peer;
	enum stage stage;
	unsigned polls; /* to go before it starts, or before its end is told */
	int error;
	struct transfer *prev, *next;
};

/* What the initiator's side can learn of a key. */
struct key_record {
	enum {
		KEY_ENABLED,
		KEY_DISABLED,
		KEY_ONLY_REQUESTED,
	} state;
	uint32_t endpoint; /* or 0 for any */
	uint64_t base, size;
};

/* verdict.c */
_Noreturn void violation(const char *format, ...) PRINTF_LIKE(1, 2);
#define require(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))
void *allocate(size_t size);
bool is_broken(const char *part);
void object_open(struct object *object, const char *kind, struct object *parent);
void object_use(struct object *object, struct object *used);
void object_close(struct object *object);

/* models.c */
const struct model *model_find(const struct fi_fabric_attr *attributes);
/* Whether the hints name a provider that has a model, be that present or not. */
bool is_modelled(const struct fi_info *hints);
/* Lists the models that are present and match. */
struct fi_info *models_describe(uint32_t version, const struct fi_info *hints);
void model_check_info(const struct model *model, const struct fi_info *info);

unsigned model_release(void);

/* efa.c */
void efa_check_domain(void);
void efa_check_endpoint(const struct model *model, const struct fi_info *info);
void efa_check_registration(size_t size);
int events_open(struct fid_fabric *fid, struct fi_eq_attr *attributes, struct fid_eq **opened,
                void *context);
struct object *events_object(struct fid *fid);

/* records.c */
void record_key(uint32_t card, uint64_t key, const struct key_record *record);
void forget_key(uint32_t card, uint64_t key);
bool find_key(uint32_t card, uint64_t key, struct key_record *record);
void record_acquaintance(const struct address *target, const struct address *initiator);
bool is_acquainted(const struct address *target, const struct address *initiator);

/* domain.c, table.c, endpoint.c, registration.c and transfer.c */
int fabric_open(const struct model *model, struct fid_fabric **opened);
int table_open(struct fid_domain *fid, struct fi_av_attr *attributes, struct fid_av **opened,
               void *context);
void table_introduce(const struct table *table);
int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **opened,
                  void *context);
extern struct fi_ops_mr registration_ops;
extern struct fi_ops_rma transfer_ops;

/* queue.c */
int queue_open(struct fid_domain *fid, struct fi_cq_attr *attributes, struct fid_cq **opened,
               void *context);
int queue_try_wait(struct fid_fabric *fabric, struct fid **fids, int count);
/* Takes a copy of a transfer that has passed the checks, or gives -FI_EAGAIN. */
ssize_t queue_post(const struct transfer *wanted);
/* Lets tcp work, and returns whether it still has a transfer of this endpoint. */
bool queue_is_moving(struct queue *queue, const struct endpoint *endpoint);
/* For an endpoint whose tcp endpoint has just been closed. */
void queue_disown(struct queue *queue, const struct endpoint *endpoint);
