/* Files, directories and symbolic links: their lives and their attributes. */
#include "fabric/server/internal.h"

#include "fabric/base/memory.h"

#define LINGER_TIME (100 * MILLISECOND)

void node_changed(struct node *node)
{
	clock_gettime(CLOCK_REALTIME, &node->ctime);
	node->server->changes += !node->declared && node->id != ROOT_NODE;
}

void node_modified(struct node *node)
{
	node_changed(node);
	node->mtime = node->ctime;
}

static void free_body(struct server *server, struct node *node)
{
	if (S_ISDIR(node->mode)) {
		directory_free(node->directory);
	} else if (S_ISLNK(node->mode)) {
		server->link_bytes -= strlen(node->target);
		free(node->target);
	} else {
		buffer_discard(node->buffer);
	}
}

static bool make_body(struct server *server, struct node *node, const char *target)
{
	if (S_ISDIR(node->mode)) {
		node->directory = calloc(1, sizeof(*node->directory));
		return node->directory;
	}
	if (S_ISLNK(node->mode)) {
		node->target = strdup(target);
		server->link_bytes += node->target ? strlen(target) : 0;
		return node->target;
	}
	node->buffer = buffer_create(server, node);
	return node->buffer;
}

struct node *node_create(struct server *server, uint32_t mode, const char *target)
{
	struct node *node = calloc(1, sizeof(*node));

	if (!node)
		return NULL;
	node->server = server;
	node->id = server->root ? server->next_node++ : ROOT_NODE;
	node->mode = mode;
	node->uid = node->gid = OWNER_UNSET;
	node_modified(node);
	node->atime = node->mtime;
	if (make_body(server, node, target)) {
		if (hash_add(by_id, server->nodes, &node->id, sizeof(node->id), node))
			return node;
		free_body(server, node);
	}
	free(node);
	return NULL;
}

struct node *node_find(const struct server *server, uint64_t id)
{
	struct node *node;

	HASH_FIND(by_id, server->nodes, &id, sizeof(id), node);
	return node;
}

static void node_free(struct server *server, struct node *node)
{
	HASH_DELETE(by_id, server->nodes, node);
	free_body(server, node);
	free(node->name);
	free(node);
}

void node_release(struct server *server, struct node *node)
{
	if (node->parent || node->pins || (S_ISREG(node->mode) && node->buffer->holds))
		return;
	node_free(server, node);
	timer_start(&server->tidy, TIDY_DELAY);
}

void node_unpin(struct node *node)
{
	node->pins--;
	node_release(node->server, node);
}

/*
 * A mount looks a name up and opens it in two steps. A program that replaces a file atomically
 * expects its readers never to miss it, and O_CREAT must not fail for a removal in between. So a
 * file or link stays for one or two LINGER_TIMEs after it has lost its name.
 */
void node_linger(struct server *server, struct node *node)
{
	if (S_ISDIR(node->mode)) {
		node_release(server, node);
		return;
	}
	node->pins++;
	LL_PREPEND2(server->lingering, node, next_lingering);
	timer_ensure(&server->linger_timer, LINGER_TIME);
}

void nodes_age(void *context)
{
	struct server *server = context;

	while (server->lingered) {
		struct node *node = server->lingered;

		server->lingered = node->next_lingering;
		node_unpin(node);
	}
	server->lingered = server->lingering;
	server->lingering = NULL;
	if (server->lingered)
		timer_start(&server->linger_timer, LINGER_TIME);
}

bool nodes_end_lingering(struct server *server)
{
	bool any = server->lingering || server->lingered;

	while (server->lingering || server->lingered)
		nodes_age(server);
	return any;
}

void nodes_free(struct server *server)
{
	/* A directory's table is reached through its children, so those go second. */
	for (struct node *node = server->nodes; node; node = node->by_id.next)
		if (S_ISDIR(node->mode))
			HASH_CLEAR(by_name, node->directory->by_name);
	while (server->nodes)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		node_free(server, server->nodes);
}

json_t *node_attributes(const struct node *node)
{
	struct attributes attributes = {
		.node = node->id,
		.mode = node->mode,
		.links = node->parent ? 1 : 0,
		.uid = node->uid,
		.gid = node->gid,
		.atime = node->atime,
		.mtime = node->mtime,
		.ctime = node->ctime,
	};

	if (S_ISDIR(node->mode)) {
		attributes.links = directory_links(node->directory);
	} else if (S_ISLNK(node->mode)) {
		attributes.length = attributes.reserved = strlen(node->target);
	} else {
		const struct buffer *buffer = node->buffer;

		attributes.length = buffer->length;
		attributes.reserved = roundup(MAX(buffer->length, buffer->allocated), page_size());
		/* Its owner may change it at any time, and rsync must never skip it. */
		if (buffer->kind == BUFFER_FILE || buffer->kind == BUFFER_LENT) {
			clock_gettime(CLOCK_REALTIME, &attributes.mtime);
			attributes.ctime = attributes.mtime;
		}
	}
	return wire_attributes_encode(&attributes);
}
