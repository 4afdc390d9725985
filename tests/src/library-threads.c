/*
 * library-threads SERVER_OPTIONS CLIENT_OPTIONS
 *
 * Many threads share two servers and one client. Each exposes its own memory, writes and reads it
 * through the client, waits on it and withdraws it. One more takes everybody's completions, and
 * two call a server without a pause, which must hold up nobody.
 */
#include "tests/lib/library_checks.h"

#include <semaphore.h>
#include <stdatomic.h>

#define SERVERS 2
#define WORKERS 6
#define ROUNDS 8
#define CALLS 8

struct worker {
	pthread_t thread;
	unsigned index;
	size_t size;
	char *local;
	sem_t completed;
};

static struct dmafs_server *servers[SERVERS];
static struct dmafs_peer *peers[SERVERS];
static struct dmafs_client *client;
static sem_t started;
static atomic_bool over;

static void *pester(void *buffer)
{
	size_t length;

	while (!over) {
		WORKS(dmafs_announce(buffer));
		WORKS(dmafs_buffer_get_length(buffer, &length));
	}
	return NULL;
}

static void *reap(void *argument UNUSED)
{
	for (unsigned left = WORKERS * ROUNDS * CALLS; left; left--) {
		struct dmafs_completion completion;
		struct worker *worker;

		MUST(!sem_wait(&started));
		WORKS(dmafs_next_completion(client, wait_limit_ms(), &completion));
		WORKS(completion.status);
		worker = completion.tag;
		MUST(completion.size == worker->size && !sem_post(&worker->completed));
	}
	return NULL;
}

static void write_and_read(struct worker *worker, struct dmafs_file *file, char byte)
{
	struct iovec piece = { memset(worker->local, byte, worker->size), worker->size };
	size_t size;

	WORKS(dmafs_write(file, &piece, 1, 0, &size));
	MUST(size == worker->size);
	memset(worker->local, 0, size);
	WORKS(dmafs_read(file, &piece, 1, 0, &size));
	MUST(size == worker->size && is_all(worker->local, size, byte));

	memset(worker->local, 0, size);
	WORKS(dmafs_start_read(file, &piece, 1, 0, worker));
	MUST(!sem_post(&started) && !sem_wait(&worker->completed));
	MUST(is_all(worker->local, size, byte));
}

static void run_round(struct worker *worker, unsigned round)
{
	unsigned side = (worker->index + round) % SERVERS, events;
	char name[] = { (char)('a' + worker->index), 0 }, byte = 0;
	char *memory = allocate_filled(worker->size, 0);
	struct dmafs_buffer *buffer, *any;
	struct dmafs_file *file;
	uint64_t generation = 1;
	int status;

	WORKS(dmafs_expose(servers[side], name, memory, worker->size,
	                   DMAFS_WRITABLE | DMAFS_RESIZABLE | DMAFS_WRITE_EVENTS, &buffer));
	WORKS(dmafs_register(client, worker->local, worker->size));
	WORKS(dmafs_open(peers[side], name, O_RDWR, 0, &file));
	for (unsigned call = 0; call < CALLS; call++) {
		byte = (char)(1 + worker->index * CALLS + call);
		WORKS(dmafs_buffer_set_length(buffer, call % 2 ? worker->size : call));
		write_and_read(worker, file, byte);
	}
	WORKS(dmafs_announce(buffer));
	WORKS(dmafs_wait(file, wait_limit_ms(), &generation));
	MUST(generation == 2);
	status = dmafs_server_next_event(servers[side], &any, &events);
	MUST(!status || status == -EAGAIN);

	WORKS(dmafs_close(file));
	WORKS(dmafs_unregister(client, worker->local));
	WORKS(dmafs_withdraw(buffer));
	MUST(is_all(memory, worker->size, byte));
	free(memory);
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	worker->local = allocate_filled(worker->size, 0);
	for (unsigned round = 0; round < ROUNDS; round++)
		run_round(worker, round);
	free(worker->local);
	return NULL;
}

int main(int argc, char **argv)
{
	struct worker workers[WORKERS];
	pthread_t reaper, pests[2];
	struct dmafs_buffer *busy;

	MUST(argc == 3 && !sem_init(&started, 0, 0));
	for (unsigned i = 0; i < SERVERS; i++)
		WORKS(dmafs_server_start(argv[1], &servers[i]));
	WORKS(dmafs_client_start(argv[2], &client));
	for (unsigned i = 0; i < SERVERS; i++)
		WORKS(dmafs_connect(client, dmafs_server_address(servers[i]), &peers[i]));

	WORKS(dmafs_expose(servers[0], "busy", NULL, 0, 0, &busy));
	for (size_t i = 0; i < ARRAY_SIZE(pests); i++)
		MUST(!pthread_create(&pests[i], NULL, pester, busy));
	MUST(!pthread_create(&reaper, NULL, reap, NULL));
	for (unsigned i = 0; i < WORKERS; i++) {
		workers[i] = (struct worker){ .index = i, .size = ((size_t)64 << 2 * i) + i };
		MUST(!sem_init(&workers[i].completed, 0, 0));
		MUST(!pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	}
	for (unsigned i = 0; i < WORKERS; i++)
		MUST(!pthread_join(workers[i].thread, NULL));
	MUST(!pthread_join(reaper, NULL));
	over = true;
	for (size_t i = 0; i < ARRAY_SIZE(pests); i++)
		MUST(!pthread_join(pests[i], NULL));

	dmafs_client_stop(client);
	for (unsigned i = 0; i < SERVERS; i++)
		dmafs_server_stop(servers[i]);
	return 0;
}
