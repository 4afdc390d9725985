/*
 * Sharing the slots between peers, so that a sick one holds up no other.
 *
 * An io is admitted only while its peer has fewer than would be left for the rest. A write that
 * waits keeps the slot that it came in, which slows its callers down while all is well. Only
 * when slots run short and a peer is making no progress is its waiting data moved to the heap.
 * If even that is not enough, a silent peer's endpoint is closed, which frees its share.
 */
#include "fabric/client/internal.h"

#define STALL_TIME (20 * MILLISECOND)
#define SILENCE_TIME (250 * MILLISECOND)
/* Where there are no slots. Deadlines start at admission, so a long queue is not taken for a fault.
 */
#define DIRECT_SHARE 64

/*
 * The kernel copies to a caller's buffer at half speed, on some processors, when both lie alike
 * in their pages. Buffers are mostly at or just past a page's edge.
 */
#define READ_SHIFT 2048

struct slot *client_take_slot(struct client *client)
{
	struct slot *slot = staging_acquire(&client->staging);

	if (!slot) {
		client->slot_wanted = true;
		timer_ensure(&client->shortage, 0);
	}
	return slot;
}

void client_return_slot(struct client *client, struct slot *slot)
{
	staging_release(&client->staging, slot);
	share_admit(client);
}

static void drop_slot(struct io *io)
{
	if (!io->slot)
		return;
	staging_release(&io->handle->file->peer->client->staging, io->slot);
	io->slot = NULL;
	io->data = NULL;
}

static void join_queue(struct peer *peer, struct io *io, bool first)
{
	if (!peer->queued)
		DL_APPEND(peer->client->wanting, peer);
	if (first)
		DL_PREPEND(peer->queued, io);
	else
		DL_APPEND(peer->queued, io);
}

static void leave_list(struct peer *peer, struct io *io)
{
	if (io->admitted) {
		DL_DELETE(peer->admitted, io);
		peer->status.slots--;
		peer->client->admitted--;
		io->admitted = false;
		return;
	}
	DL_DELETE(peer->queued, io);
	if (!peer->queued)
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on the list */
		DL_DELETE(peer->client->wanting, peer);
}

void share_enqueue(struct io *io)
{
	struct peer *peer = io->handle->file->peer;

	join_queue(peer, io, false);
	share_admit(peer->client);
}

void share_leave(struct io *io)
{
	leave_list(io->handle->file->peer, io);
	drop_slot(io);
	free(io->spill);
}

/* One slot is always left over, to take requests in. */
static bool within_share(const struct peer *peer)
{
	const struct client *client = peer->client;

	if (!client->staging.count)
		return peer->status.slots < DIRECT_SHARE;
	return peer->status.slots + client->admitted + 1 < client->staging.count;
}

static struct io *next_admissible(const struct peer *peer)
{
	struct io *io;

	if (peer->status.state != PEER_UP || !within_share(peer))
		return NULL;
	DL_FOREACH(peer->queued, io)
		if (!io->asking && !(io->write && (io->handle->file->orphans || peer->erasing)) &&
		    (io->data || peer->client->staging.free_count))
			break;
	return io;
}

static void admit(struct peer *peer, struct io *io)
{
	struct client *client = peer->client;

	leave_list(peer, io);
	if (peer->queued) {
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on the list */
		DL_DELETE(client->wanting, peer);
		DL_APPEND(client->wanting, peer);
	}
	DL_APPEND(peer->admitted, io);
	io->admitted = true;
	peer->status.slots++;
	client->admitted++;
	if (!io->deadline)
		io->deadline = clock_now() + client->timeout;

	if (!io->data) {
		io->slot = staging_acquire(&client->staging);
		io->data = io->slot->payload - (io->write ? 0 : READ_SHIFT);
	}
	if (io->spill) {
		memcpy(io->data, io->spill, io->size);
		free(io->spill);
		io->spill = NULL;
	}
	io_advance(io);
}

static bool admit_one(struct client *client)
{
	struct peer *peer;

	DL_FOREACH(client->wanting, peer) {
		struct io *io = next_admissible(peer);

		if (io) {
			admit(peer, io);
			return true;
		}
	}
	return false;
}

void share_admit(struct client *client)
{
	/* An io that ends at once comes back here. */
	if (client->admitting)
		return;
	client->admitting = true;
	while (admit_one(client))
		;
	client->admitting = false;

	if (client->wanting && client->staging.count)
		timer_ensure(&client->shortage, STALL_TIME);
	if (client->slot_wanted && client->staging.free_count) {
		client->slot_wanted = false;
		if (client->events.slot_free)
			client->events.slot_free(client->events.context);
	}
}

void share_withdraw(struct peer *peer)
{
	peer->transfers = 0;
	peer->backlog = false;
	while (peer->admitted) {
		struct io *io = peer->admitted->prev;

		leave_list(peer, io);
		join_queue(peer, io, true);
		if (!io->write)
			drop_slot(io);
		if (io->transferring)
			io_end_transfer(io, false);
	}
	share_admit(peer->client);
}

static void spill(struct peer *peer)
{
	struct io *io;

	DL_FOREACH(peer->queued, io) {
		if (!io->slot)
			continue;
		io->spill = malloc(io->size);
		if (!io->spill)
			return;
		memcpy(io->spill, io->data, io->size);
		drop_slot(io);
	}
}

/* Whether a peer that is well cannot have even one slot. */
static bool someone_starves(const struct client *client)
{
	const struct peer *peer;

	DL_FOREACH(client->wanting, peer)
		if (peer->status.state == PEER_UP && !peer->admitted && !within_share(peer))
			return true;
	return false;
}

void share_relieve(void *context)
{
	struct client *client = context;
	bool starving = someone_starves(client);
	uint64_t now = clock_now();

	for (size_t i = 0; i < client->peer_count; i++) {
		struct peer *peer = client->peers[i];

		if (now < peer->last_progress + STALL_TIME)
			continue;
		if (!client->staging.free_count)
			spill(peer);
		if (!starving || !peer->admitted)
			continue;
		peer_ping(peer);
		if (peer->silent_since && now > peer->silent_since + SILENCE_TIME)
			peer_lose(peer, peer->connection, -ETIMEDOUT,
			          "it is silent, and other peers need its slots");
	}
	share_admit(client);
}
