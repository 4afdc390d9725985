#include "tools/tree/tree.h"

#include "fabric/base/memory.h"
#include "fabric/base/thread.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#define THREADS 8
#define BLOCK MIB
#define REPORT_INTERVAL (100 * MILLISECOND)

struct crew {
	const struct tree_copy *copy;
	const struct piece_of_work *pieces;
	size_t count;
	_Atomic size_t next;
	_Atomic uint64_t moved;
	atomic_int status; /* of the first that has failed, which then sets `error` */
	struct error *error;
};

struct worker {
	struct crew *crew;
	char *block;
	pthread_t thread;
};

static bool is_zero(struct iovec bytes)
{
	const char *first = bytes.iov_base;

	return !*first && !memcmp(first, first + 1, bytes.iov_len - 1);
}

static int move(const struct worker *worker, const struct piece_of_work *piece,
                const struct opened *from, const struct opened *to, struct error *error)
{
	int status = 0;

	for (uint64_t done = 0; done < piece->size && !status; done += BLOCK) {
		struct iovec bytes = { worker->block, MIN(piece->size - done, BLOCK) };

		status = worker->crew->status
		                 ?: side_transfer(from, false, bytes, piece->offset + done, error);
		if (!status &&
		    !((piece->fresh || to->created) && bytes.iov_len == BLOCK && is_zero(bytes)))
			status = side_transfer(to, true, bytes, piece->offset + done, error);
		worker->crew->moved += status ? 0 : bytes.iov_len;
	}
	return status;
}

static int copy_piece(const struct worker *worker, const struct piece_of_work *piece,
                      struct error *error)
{
	const struct tree_copy *copy = worker->crew->copy;
	struct opened from, to;
	struct error ignored;
	int status = side_open(&copy->from, &piece->item, false, &from, error), closed;

	if (status)
		return status;
	status = side_open(&copy->to, &piece->item, true, &to, error);
	if (!status) {
		status = move(worker, piece, &from, &to, error);
		closed = side_close(&to, status ? &ignored : error);
		status = status ?: closed;
	}
	side_close(&from, &ignored);
	return status || piece->size < piece->item.size
	               ? status
	               : side_finish(&copy->to, &piece->item, error);
}

static void *work(void *context)
{
	const struct worker *worker = context;
	struct crew *crew = worker->crew;
	struct error error;

	for (size_t index; !crew->status && (index = crew->next++) < crew->count;) {
		int status = copy_piece(worker, &crew->pieces[index], &error);

		if (status && atomic_compare_exchange_strong(&crew->status, &(int){ 0 }, status))
			*crew->error = error;
	}
	return NULL;
}

static bool has_ended(pthread_t thread)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	now = timespec_of((uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec + REPORT_INTERVAL);
	return !pthread_timedjoin_np(thread, NULL, &now);
}

int pieces_copy(const struct tree_copy *copy, const struct piece_of_work *pieces, size_t count,
                void (*report)(void *context, uint64_t moved), void *context, struct error *error)
{
	struct crew crew = { copy, pieces, count, .error = error };
	char *memory = memory_map(THREADS * BLOCK, 0);
	struct worker workers[THREADS];
	size_t started = 0;

	if (!memory)
		return fail(error, -ENOMEM, "cannot allocate memory for transfers: %m");
	/* Past the memlock limit it works all the same. */
	dmafs_register(copy->client, memory, THREADS * BLOCK);
	for (; started < THREADS; started++) {
		workers[started] = (struct worker){ &crew, .block = memory + started * BLOCK };
		if (thread_start(&workers[started].thread, work, &workers[started]))
			break;
	}
	for (size_t i = 0; i < started; i++)
		while (!has_ended(workers[i].thread))
			report(context, crew.moved);
	report(context, crew.moved);
	dmafs_unregister(copy->client, memory);
	memory_unmap(memory, THREADS * BLOCK);
	return started ? crew.status : fail(error, -EAGAIN, "cannot start a thread");
}
