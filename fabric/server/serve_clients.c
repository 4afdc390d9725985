/* The handlers that tell who uses the peer. */
#include "fabric/base/hash.h"
#include "fabric/server/names.h"
#include "fabric/server/task.h"

#include <errno.h>

/* These keep a reply within the size of a message, even if JSON needs six bytes for each. */
#define CLIENTS_MAX 128
#define OPENS_LISTED_MAX 64
#define PATH_BYTES_MAX (16 * KIB)

int serve_clients(struct task *task, const struct clients_request *request,
                  struct clients_reply *reply)
{
	struct client_list *list = &reply->clients;
	const struct caller *caller;

	list->items = malloc(CLIENTS_MAX * sizeof(*list->items));
	if (!list->items)
		return -ENOMEM;
	DL_FOREACH(task->caller->all->first, caller) {
		struct client_entry *entry = &list->items[list->count];

		if (caller == task->caller || caller->client->shown.number <= request->after)
			continue;
		*entry = caller->client->shown;
		entry->connected = open_files_endpoint(caller->files);
		entry->opens = open_files_count(caller->files);
		entry->locks = lock_client_count(caller->locks);
		if (++list->count == CLIENTS_MAX)
			break;
	}
	return 0;
}

static int describe_open(const struct caller *caller, const struct open_file *file,
                         struct open_entry *entry)
{
	const struct node *node = open_file_node(file);
	struct attributes attributes = node_attributes(node);

	entry->path = node_path(node);
	entry->unlinked = !attributes.links;
	entry->bytes = attributes.reserved;
	open_file_count(file, &entry->readers, &entry->writers);
	entry->lock_count =
		lock_list(caller->locks, attributes.node, entry->locks, OPEN_ENTRY_LOCKS_MAX);
	return entry->path ? 0 : -ENOMEM;
}

int serve_opens(struct task *task, const struct opens_request *request, struct opens_reply *reply)
{
	struct open_list *list = &reply->opens;
	const struct open_file *file = NULL;
	uint64_t cookie = request->after;
	const struct caller *caller;
	size_t path_bytes = 0;

	LL_SEARCH_SCALAR(task->caller->all->first, caller, client->shown.number, request->client);
	list->items = malloc(OPENS_LISTED_MAX * sizeof(*list->items));
	if (!list->items)
		return -ENOMEM;
	while (caller && list->count < OPENS_LISTED_MAX && path_bytes < PATH_BYTES_MAX &&
	       (file = open_files_next(caller->files, file, &cookie))) {
		struct open_entry *entry = &list->items[list->count++];

		entry->cookie = cookie;
		if (describe_open(caller, file, entry))
			return -ENOMEM;
		path_bytes += strlen(entry->path);
	}
	return 0;
}
