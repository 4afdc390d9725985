#include "fabric/client/names.h"

#include "fabric/base/text.h"
#include "fabric/client/file.h"
#include "fabric/client/lease.h"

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

void peer_lookup(struct peer *peer, uint64_t parent, const char *name, struct waiter *waiter)
{
	struct result known = { 0 };

	known.status =
		name_check(name)
			?: lease_lookup(peer->lease, parent, name, clock_now(), &known.attributes);
	if (known.status == -EAGAIN)
		ask(peer,
		    &(struct request){
			    OP_LOOKUP,
			    .lookup = { parent, name, lease_names_wanted(peer->lease, parent) } },
		    finish_lookup, waiter);
	else
		waiter_finish(waiter, &known);
}

void peer_stat(struct peer *peer, uint64_t node, struct waiter *waiter)
{
	struct result known = { 0 };

	if (lease_stat(peer->lease, node, clock_now(), &known.attributes))
		ask(peer, &(struct request){ OP_STAT, .stat = { node } }, NULL, waiter);
	else
		waiter_finish(waiter, &known);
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
	return *result->data && strlen(result->data) < PATH_MAX ? 0 : -EPROTO;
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

static int finish_list(void *context UNUSED, const struct call_end *end, struct result *result)
{
	const struct list_reply *reply =
		result->status || !end->has_waiter ? NULL : &end->reply->list;
	uint64_t cookie = end->request->list.after;
	size_t count, size = 0;
	char *name;

	if (!reply)
		return 0;
	count = reply->entries.count;
	/* With rising cookies, and some entry in each part, a listing is sure to end. */
	for (size_t i = 0; i < count; cookie = reply->entries.items[i++].cookie) {
		if (reply->entries.items[i].cookie <= cookie)
			return -EPROTO;
		size += sizeof(struct directory_entry) + strlen(reply->entries.items[i].name) + 1;
	}
	if (reply->more && !count)
		return -EPROTO;
	result->listing = malloc(sizeof(struct listing) + size);
	if (!result->listing)
		return -ENOMEM;

	*result->listing =
		(struct listing){ end->request->list.after, reply->parent, reply->more, count };
	name = (char *)&result->listing->entries[count];
	for (size_t i = 0; i < count; i++) {
		result->listing->entries[i] = reply->entries.items[i];
		result->listing->entries[i].name = name;
		name = stpcpy(name, reply->entries.items[i].name) + 1;
	}
	return 0;
}

void peer_list(struct peer *peer, uint64_t node, uint64_t after, struct waiter *waiter)
{
	ask(peer, &(struct request){ OP_LIST, .list = { node, after } }, finish_list, waiter);
}
