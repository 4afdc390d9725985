/* Posting an io's transfers, split at extent edges and at the provider's size limit. */
#include "fabric/client/internal.h"

#define REPOST_DELAY MILLISECOND

static void post_pieces(struct io *io);

/* An error may leave the endpoint unusable, or its replies out of step, so we take a new one. */
static void fail_transfer(struct io *io, int status)
{
	struct peer *peer = io->handle->file->peer;
	struct error error;

	io->failures++;
	error_format(&error, "a transfer failed: %s", strerror(-status));
	peer_lose(peer, peer->connection, -EIO, error.text);
}

static void on_transferred(struct transfer *transfer, int status)
{
	struct piece *piece = CONTAINER_OF(transfer, struct piece, transfer);
	struct io *io = piece->io;
	struct peer *peer = io->handle->file->peer;

	if (!status && transfer->guarded && transfer->guard != piece->guard)
		status = -EFAULT;
	if (status) {
		fail_transfer(io, status);
		return;
	}
	piece->io = NULL;
	io->in_flight--;
	peer->transfers--;
	peer->last_progress = clock_now();
	peer->stall_treated = false;
	if (peer->foreign)
		peer->silent_since = 0;
	if (peer->backlog)
		timer_start(&peer->repost, 0);
	post_pieces(io);
}

/* Nothing waits for this, or depends on it: without it the peer is only slower to notice. */
static void give_notice(struct peer *peer)
{
	struct connection *connection = peer->connection;

	if (!transport_info(connection->transport)->needs_notice || peer->foreign ||
	    clock_now() - connection->last_notice < NOTICE_INTERVAL)
		return;
	connection->last_notice = clock_now();
	peer_notify(peer, json_pack("{ss}", "op", "busy"));
}

uint32_t file_tag(const struct file *file)
{
	return transport_info(file->peer->connection->transport)->carries_tags ? file->tag : 0;
}

static struct region *region_of(const struct io *io)
{
	return io->region ? io->region : &io->handle->file->peer->client->staging.region;
}

static int post_piece(struct io *io, struct piece *piece, struct remote remote, size_t size)
{
	const struct file *file = io->handle->file;
	struct connection *connection = file->peer->connection;
	struct transfer *transfer = &piece->transfer;

	*transfer = (struct transfer){
		.write = io->write,
		.region = region_of(io),
		.memory = io->data + io->posted,
		.size = size,
		.remote = remote,
		.tag = io->write ? file_tag(file) : 0,
		.done = on_transferred,
	};
	if (file->fragile && !io->write && transport_info(connection->transport)->needs_guard) {
		unsigned index = connection->next_guard++ % GUARD_WORDS;

		piece->guard = guard_word(connection->guard_seed, index);
		transfer->guarded = true;
		transfer->guard = ~piece->guard;
		transfer->guard_source = connection->guards;
		transfer->guard_source.address += index * sizeof(piece->guard);
	}
	give_notice(file->peer);
	return endpoint_post(connection->endpoint, transfer);
}

/* Failing here would end other ios under whoever called us, so that is left to the timer. */
static void post_later(struct io *io, int status)
{
	struct peer *peer = io->handle->file->peer;

	io->post_status = status;
	peer->backlog = true;
	timer_ensure(&peer->repost, status == -EAGAIN ? REPOST_DELAY : 0);
}

static void post_pieces(struct io *io)
{
	const struct file *file = io->handle->file;
	struct peer *peer = file->peer;

	io->post_status = 0;
	for (struct piece *piece = io->pieces;
	     piece < io->pieces + IO_TRANSFERS && io->posted < io->size; piece++) {
		struct remote remote;
		size_t size;
		int status;

		if (piece->io)
			continue;
		size = MIN(layout_find(file, io->offset + io->posted, &remote),
		           io->size - io->posted);
		size = MIN(size, endpoint_size_limit(peer->connection->endpoint));
		size = MIN(size, endpoint_key_span(peer->connection->endpoint, region_of(io),
		                                   io->data + io->posted));
		/* The extents were replaced, because the file is now open for writing too. */
		if (!size)
			break;
		status = post_piece(io, piece, remote, size);
		if (status) {
			post_later(io, status);
			return;
		}
		piece->io = io;
		io->posted += size;
		io->in_flight++;
		peer->transfers++;
	}
	if (!io->in_flight)
		io_end_transfer(io, io->posted == io->size);
}

void io_transfer(struct io *io)
{
	struct file *file = io->handle->file;

	if (!file->peer->transfers && !file->peer->backlog)
		file->peer->last_progress = clock_now();
	file->transferring++;
	io->transferring = true;
	io->grant = file->grant;
	io->posted = io->in_flight = 0;
	for (size_t i = 0; i < IO_TRANSFERS; i++)
		io->pieces[i].io = NULL;
	post_pieces(io);
}

static struct io *first_unposted(const struct peer *peer)
{
	struct io *io;

	DL_FOREACH(peer->admitted, io)
		if (io->transferring && io->post_status)
			break;
	return io;
}

void ios_repost(void *context)
{
	struct peer *peer = context;
	struct io *io;

	peer->backlog = false;
	while (!peer->backlog && (io = first_unposted(peer))) {
		if (io->post_status == -EAGAIN)
			post_pieces(io);
		else
			fail_transfer(io, io->post_status);
	}
}
