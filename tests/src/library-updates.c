/*
 * library-updates SERVER_OPTIONS CLIENT_OPTIONS
 *
 * Updates a buffer while clients in the same program read it, and look for a state between updates.
 */
#include "tests/lib/library_checks.h"

#include <stdatomic.h>

#define SIZE (256 * KIB)
#define READERS 2
#define LOADS 100

static const char *client_options;
static struct dmafs_server *server;
static struct dmafs_buffer *buffer;
static char memory[SIZE];
static atomic_uint readers_left = READERS, attempts;

static uint64_t stable_count(struct dmafs_file *file, int timeout_ms)
{
	uint64_t updates;

	WORKS(dmafs_wait_stable(file, timeout_ms, &updates));
	return updates;
}

/* One thread plays both parts, so the owner cannot be waiting for the reader. */
static void step_by_step(struct dmafs_client *client, struct dmafs_file *file)
{
	uint64_t updates = 7, generation = 0;
	struct dmafs_completion completion;
	struct dmafs_queue *queue;

	WORKS(dmafs_queue_create(client, &queue));
	GIVES(dmafs_end_update(buffer), -EINVAL);
	MUST(stable_count(file, -1) == 0);
	WORKS(dmafs_begin_update(buffer));
	WORKS(dmafs_begin_update(buffer));
	WORKS(dmafs_queue_wait_stable(queue, file, &updates, NULL));
	GIVES(dmafs_wait_stable(file, 0, &updates), -EAGAIN);
	WORKS(dmafs_end_update(buffer));
	WORKS(dmafs_announce(buffer));
	GIVES(dmafs_wait_stable(file, 10, &updates), -EAGAIN);
	WORKS(dmafs_wait(file, -1, &generation));
	GIVES(dmafs_queue_reap(queue, 0, &completion, 1, &(size_t){ 0 }), -EAGAIN);
	MUST(generation == 2 && updates == 7);

	WORKS(dmafs_end_update(buffer));
	WORKS(reap_one(queue).status);
	WORKS(dmafs_wait(file, -1, &generation));
	MUST(generation == 3 && updates == 1);
	WORKS(dmafs_announce(buffer));
	MUST(stable_count(file, wait_limit_ms()) == 1);
	dmafs_queue_destroy(queue);
}

static void await_attempts(unsigned count)
{
	for (unsigned until = attempts + count; attempts < until && readers_left;)
		sched_yield();
}

/* It stores in two halves with reads under way between them, so that some are torn. */
static void keep_updating(void)
{
	for (uint64_t update = 2; readers_left; update++) {
		WORKS(dmafs_begin_update(buffer));
		memset(memory, (char)update, SIZE / 2);
		await_attempts(1);
		memset(memory + SIZE / 2, (char)update, SIZE / 2);
		WORKS(dmafs_end_update(buffer));
		await_attempts(update % 8);
	}
}

/* It does not wait, since the owner stays in mid-update until a reader has made an attempt. */
static bool is_stable(struct dmafs_file *file, uint64_t *updates)
{
	int status = dmafs_wait_stable(file, 0, updates);

	MUST(!status || status == -EAGAIN);
	return !status;
}

static void keep_loading(void)
{
	struct dmafs_client *client;
	struct dmafs_peer *peer =
		start_and_connect(client_options, dmafs_server_address(server), &client);
	struct dmafs_file *file = open_file(peer, "state", O_RDONLY);
	char *copy = allocate_filled(SIZE, 0);

	for (unsigned loads = 0, torn = 0; loads < LOADS || !torn; attempts++) {
		uint64_t before, after;
		bool began_stable = is_stable(file, &before);

		MUST(read_at(file, copy, SIZE, 0) == SIZE);
		torn += !is_all(copy, SIZE, *copy);
		if (began_stable && is_stable(file, &after) && before == after) {
			MUST(is_all(copy, SIZE, (char)before));
			loads++;
		}
	}
	readers_left--;
	dmafs_client_stop(client);
	free(copy);
}

static void *play_part(void *number)
{
	(number ? keep_loading : keep_updating)();
	return NULL;
}

static void withdrawal_ends_a_wait(struct dmafs_client *client, struct dmafs_file *file)
{
	struct dmafs_queue *queue;
	uint64_t updates;

	WORKS(dmafs_queue_create(client, &queue));
	WORKS(dmafs_begin_update(buffer));
	WORKS(dmafs_queue_wait_stable(queue, file, &updates, NULL));
	GIVES(dmafs_wait_stable(file, 0, &updates), -EAGAIN);
	WORKS(dmafs_withdraw(buffer));
	GIVES(reap_one(queue).status, -ESTALE);
	GIVES(dmafs_wait_stable(file, -1, &updates), -ESTALE);
}

int main(int argc, char **argv)
{
	struct dmafs_client *client;
	struct dmafs_file *file;

	MUST(argc == 3);
	client_options = argv[2];
	memset(memory, 1, SIZE);
	WORKS(dmafs_server_start(argv[1], &server));
	WORKS(dmafs_expose(server, "state", memory, SIZE, 0, &buffer));
	file = open_file(start_and_connect(client_options, dmafs_server_address(server), &client),
	                 "state", O_RDONLY);
	step_by_step(client, file);
	run_threads(1 + READERS, play_part);
	withdrawal_ends_a_wait(client, file);
	dmafs_client_stop(client);
	dmafs_server_stop(server);
	return 0;
}
