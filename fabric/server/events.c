/* News of a buffer: for its owner, and as a rise of its generation for the clients that wait. */
#include "fabric/server/internal.h"

void buffer_announce(struct buffer *buffer)
{
	buffer->generation++;
	requests_wake(buffer->server, &buffer->watchers);
}

/* Renaming a new file over the old is how many programs publish, so the count goes on in it. */
void node_tell_gone(const struct node *node, const struct node *successor)
{
	if (!S_ISREG(node->mode))
		return;
	buffer_announce(node->buffer);
	if (successor && S_ISREG(successor->mode) &&
	    successor->buffer->generation < node->buffer->generation) {
		successor->buffer->generation = node->buffer->generation;
		requests_wake(node->server, &successor->buffer->watchers);
	}
}

void buffer_tell(struct buffer *buffer, enum buffer_event event)
{
	const struct backing *backing = buffer->backing;

	if (event == BUFFER_SYNCED || event == BUFFER_CLOSED)
		buffer_announce(buffer);
	if (backing && backing->tell && (event != BUFFER_WRITTEN || backing->tag))
		backing->tell(backing->owner, event);
}

static struct backing *find_tagged(const struct server *server, uint32_t tag)
{
	struct backing *backing;

	HASH_FIND(hh, server->tagged, &tag, sizeof(tag), backing);
	return backing;
}

int tag_assign(struct backing *backing)
{
	struct server *server = backing->buffer->server;

	while (!++server->last_tag || find_tagged(server, server->last_tag))
		;
	backing->tag = server->last_tag;
	if (hash_add(hh, server->tagged, &backing->tag, sizeof(backing->tag), backing))
		return 0;
	backing->tag = 0;
	return -ENOMEM;
}

void tag_landed(void *context, uint32_t tag)
{
	const struct backing *backing = find_tagged(context, tag);

	if (backing)
		buffer_tell(backing->buffer, BUFFER_WRITTEN);
}

int serve_wrote(struct request *request)
{
	struct hold *hold;
	int status = request_hold(request, &hold);

	if (!status && hold->writers)
		buffer_tell(hold->buffer, BUFFER_WRITTEN);
	return status;
}

int serve_watch(struct request *request)
{
	struct hold *hold;
	uint64_t after;
	int status = request_hold(request, &hold);

	if (status)
		return status;
	if (wire_member_decode(request->message, "after", OFFSET_MAX, &after))
		return -EPROTO;
	if (hold->buffer->generation > after)
		return request_put(request, "generation",
		                   json_integer((json_int_t)hold->buffer->generation));
	if (!request->cancellable && request->session->request_count > PATIENT_MAX)
		return request_refuse(request, -ENFILE,
		                      "a client may wait for %d files and locks of a peer",
		                      PATIENT_MAX);
	request->cancellable = true;
	return request_park(request, &hold->buffer->watchers);
}
