#include "fabric/server/version_1.h"

#include "fabric/base/text.h"

#include <errno.h>

#define UPGRADE ": upgrade this client to use it"

/* To it a file has no holes. */
static void fill_in(struct attributes *attributes)
{
	attributes->reserved = MAX(attributes->reserved, attributes->length);
}

/* Leaving an entry out would let a copy miss it in silence. A special file fails at its lookup. */
static int fit_entries(struct task *task, const struct entry_list *list)
{
	for (struct directory_entry *at = list->items; at < list->items + list->count; at++) {
		if (text_check(at->name))
			return task_refuse(task, -EILSEQ, "the name %s is not UTF-8" UPGRADE,
			                   at->name);
		if (is_special_type(at->type))
			at->type = S_IFREG;
	}
	return 0;
}

static int fit_members(struct task *task, struct reply *reply)
{
	switch (reply->operation) {
	case OP_LOOKUP:
	case OP_STAT:
	case OP_MAKE:
	case OP_SET:
		fill_in(&reply->attributes);
		if (!is_special_type(reply->attributes.mode))
			return 0;
		return task_refuse(
			task, -EOPNOTSUPP, "%s is a FIFO, a socket or a device" UPGRADE,
			node_name(tree_find(task->caller->store->tree, reply->attributes.node)));
	case OP_LIST:
		return fit_entries(task, &reply->list.entries);
	case OP_READLINK:
		if (!text_check(reply->readlink.target))
			return 0;
		return task_refuse(task, -EILSEQ, "the link to %s is not UTF-8" UPGRADE,
		                   reply->readlink.target);
	default:
		return 0;
	}
}

int version_1_reply(struct task *task, int status)
{
	return status ?: fit_members(task, &task->outcome->reply);
}
