#include "fabric/client/names.h"

#include "fabric/base/text.h"
#include "fabric/client/file.h"
#include "fabric/client/lease.h"
#include "fabric/client/link.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef int finisher(void *context, const struct call_end *end, struct result *result);

static void ask(struct peer *peer, const struct request *request, finisher *finish,
                struct waiter *waiter)
{
	call_start(peer, request, &(struct call_options){ .waiter = waiter, .finish = finish });
}

/* Returns whether `status` is a failure, which the waiter then has. */
static bool refuse(int status, struct waiter *waiter)
{
	if (status)
		waiter_fail(waiter, status);
	return status;
}

static int finish_lookup(void *context UNUSED, const struct call_end *end, struct result *result)
{
	result->bounced = !result->status && end->reply->lookup.bounced;
	return 0;
}

static void lease_entries(struct peer *peer, uint64_t directory, uint64_t after);

void peer_lookup(struct peer *peer, uint64_t parent, const char *name, struct waiter *waiter)
{
	const struct lease *known;
	int status = name_check(name)
	                     ?: lease_look_up(peer->leases, parent, name, calls_use_leases(peer),
	                                      &known);
	bool lists = status == -EAGAIN && lease_count_miss(peer->leases, parent);

	if (status == -EAGAIN)
		ask(peer, &(struct request){ OP_LOOKUP, .lookup = { parent, name } }, finish_lookup,
		    waiter);
	else if (!refuse(status, waiter))
		waiter_finish(waiter, &(struct result){ .attributes = known->attributes });
	if (lists)
		lease_entries(peer, parent, 0);
}

void peer_stat(struct peer *peer, uint64_t node, struct waiter *waiter)
{
	const struct lease *known = lease_find(peer->leases, node, calls_use_leases(peer));

	if (known)
		waiter_finish(waiter, &(struct result){ .attributes = known->attributes });
	else
		ask(peer, &(struct request){ OP_STAT, .stat = { .node = node } }, NULL, waiter);
}

#define NUMBER_IF_GIVEN(pointer) ((struct optional_number){ pointer, (pointer) ? *(pointer) : 0 })

static struct optional_time time_if_given(const struct timespec *time)
{
	return time ? (struct optional_time){ true, time->tv_nsec == UTIME_NOW, *time }
	            : (struct optional_time){ 0 };
}

void peer_set(struct peer *peer, uint64_t node, const struct new_attributes *wanted,
              struct waiter *waiter)
{
	struct set_request set = {
		.node = node,
		.length = NUMBER_IF_GIVEN(wanted->length),
		.mode = NUMBER_IF_GIVEN(wanted->permissions),
		.uid = NUMBER_IF_GIVEN(wanted->uid),
		.gid = NUMBER_IF_GIVEN(wanted->gid),
		.atime = time_if_given(wanted->atime),
		.mtime = time_if_given(wanted->mtime),
		.drop_set_id = wanted->drop_set_id,
	};

	call_start(peer, &(struct request){ OP_SET, .set = set },
	           &(struct call_options){
			   .flags = wanted->length ? CALL_ERASES : 0,
			   .waiter = waiter,
			   .owner = wanted->through ? handle_as_owner(wanted->through) : NULL });
}

/* Returns false, having failed the waiter, if the node cannot be made. */
static bool describe_making(const struct new_node *node, struct request *request,
                            struct waiter *waiter)
{
	*request = (struct request){ OP_MAKE, .make = { node->parent, node->name ?: "", node->mode,
		                                        some_number(node->uid),
		                                        some_number(node->gid), node->target,
		                                        node->device, .unnamed = !node->name } };
	return !refuse(node->name ? name_check(node->name) : 0, waiter);
}

void peer_make(struct peer *peer, const struct new_node *node, struct waiter *waiter)
{
	struct request request;

	if (describe_making(node, &request, waiter))
		ask(peer, &request, NULL, waiter);
}

void peer_create(struct peer *peer, const struct new_node *node, int flags, struct waiter *waiter)
{
	struct request request;

	if (!describe_making(node, &request, waiter))
		return;
	request.make.open = true;
	request.make.exclusive = flags & O_EXCL;
	request.make.write = (flags & O_ACCMODE) != O_RDONLY;
	request.make.truncate = flags & O_TRUNC;
	files_start_open(peer, &request, request.make.truncate, waiter);
}

void peer_link(struct peer *peer, uint64_t node, uint64_t parent, const char *name,
               struct waiter *waiter)
{
	if (!refuse(name_check(name), waiter))
		ask(peer, &(struct request){ OP_LINK, .link = { node, parent, name } }, NULL,
		    waiter);
}

void peer_remove(struct peer *peer, uint64_t parent, const char *name, bool directory,
                 struct waiter *waiter)
{
	if (!refuse(name_check(name), waiter))
		ask(peer, &(struct request){ OP_REMOVE, .remove = { parent, name, directory } },
		    NULL, waiter);
}

static int finish_rename(void *context UNUSED, const struct call_end *end, struct result *result)
{
	if (!result->status) {
		result->moved = end->reply->rename.moved;
		result->exchanged = end->reply->rename.exchanged;
	}
	return 0;
}

void peer_rename(struct peer *peer, uint64_t parent, const char *name, uint64_t new_parent,
                 const char *new_name, unsigned flags, struct waiter *waiter)
{
	struct rename_request rename = { parent,
		                         name,
		                         new_parent,
		                         new_name,
		                         flags & RENAME_NOREPLACE,
		                         flags & RENAME_EXCHANGE };
	int status = flags & ~(unsigned)(RENAME_NOREPLACE | RENAME_EXCHANGE) ? -EINVAL
	                                                                     : name_check(name);

	if (!refuse(status ?: name_check(new_name), waiter))
		ask(peer, &(struct request){ OP_RENAME, .rename = rename }, finish_rename, waiter);
}

static int finish_readlink(void *context UNUSED, const struct call_end *end, struct result *result)
{
	if (result->status)
		return 0;
	result->data = end->reply->readlink.target;
	result->size = strlen(result->data);
	return result->size && result->size < PATH_MAX ? 0 : -EPROTO;
}

void peer_readlink(struct peer *peer, uint64_t node, struct waiter *waiter)
{
	ask(peer, &(struct request){ OP_READLINK, .readlink = { node } }, finish_readlink, waiter);
}

static int finish_space(void *context UNUSED, const struct call_end *end, struct result *result)
{
	if (!result->status)
		result->space = end->reply->space.space.value;
	return 0;
}

void peer_space(struct peer *peer, struct waiter *waiter)
{
	ask(peer, &(struct request){ .operation = OP_SPACE }, finish_space, waiter);
}

void peer_barrier(struct peer *peer, struct waiter *waiter)
{
	ask(peer, &(struct request){ .operation = OP_PING }, NULL, waiter);
}

static int finish_list(void *context, const struct call_end *end, struct result *result)
{
	const struct list_request *request = &end->request->list;
	const struct list_reply *reply = result->status ? NULL : &end->reply->list;
	uint64_t cookie = request->after;
	struct peer *peer = context;
	struct listing *listing;

	if (!reply)
		return 0;
	/* With rising cookies, and some entry in each part, a listing is sure to end. */
	for (size_t i = 0; i < reply->entries.count; cookie = reply->entries.items[i++].cookie)
		if (reply->entries.items[i].cookie <= cookie)
			return -EPROTO;
	if (reply->more && !reply->entries.count)
		return -EPROTO;
	listing = listing_make(&(struct listing){ request->after, reply->parent, reply->more,
	                                          reply->entries.count },
	                       reply->entries.items);
	if (!listing)
		return -ENOMEM;
	if (end->same_connection)
		leases_take_listing(peer->leases, request->node, listing);
	if (end->has_waiter)
		result->listing = listing;
	else
		free(listing);
	return 0;
}

void peer_list(struct peer *peer, uint64_t node, uint64_t after, bool leases, struct waiter *waiter)
{
	const struct listing *known =
		lease_listing(peer->leases, node, after, calls_use_leases(peer));
	struct result result = { .listing = known && waiter ? listing_make(known, known->entries)
		                                            : NULL };

	if (result.listing)
		waiter_finish(waiter, &result);
	else
		call_start(peer, &(struct request){ OP_LIST, .list = { node, after, leases } },
		           &(struct call_options){
				   .waiter = waiter, .finish = finish_list, .context = peer });
}

/* It goes on for as long as the directory stays leased. */
static int finish_leasing(void *peer, const struct call_end *end, struct result *result)
{
	int verdict = finish_list(peer, end, result);
	const struct list_reply *reply = verdict || result->status ? NULL : &end->reply->list;

	if (reply && reply->more &&
	    lease_find(((struct peer *)peer)->leases, end->request->node, clock_now()))
		lease_entries(peer, end->request->node,
		              reply->entries.items[reply->entries.count - 1].cookie);
	return verdict;
}

static void lease_entries(struct peer *peer, uint64_t directory, uint64_t after)
{
	call_start(peer, &(struct request){ OP_LIST, .list = { directory, after, true } },
	           &(struct call_options){ .finish = finish_leasing, .context = peer });
}

void peer_release_lease(struct peer *peer, uint64_t node)
{
	calls_send_opens(peer->calls);
	link_send(peer->link, &(struct request){ OP_RELEASED, .released = { node } });
}
