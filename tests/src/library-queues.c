/*
 * library-queues OPTIONS HOST:PORT
 *
 * Works through completion queues, on a healthy peer with a pool.
 */
#include "tests/lib/library_checks.h"

#include <unistd.h>

#define THREADS 4
#define ROUNDS 5
#define DEPTH 32
#define BLOCK 9001UL

static const char *options, *address;
static struct dmafs_client *client;
static struct dmafs_peer *peer;

static struct dmafs_queue *create_queue(void)
{
	struct dmafs_queue *queue;

	WORKS(dmafs_queue_create(client, &queue));
	return queue;
}

static int fd_of(struct dmafs_queue *queue)
{
	int fd;

	WORKS(dmafs_queue_fd(queue, &fd));
	return fd;
}

static void expect_nothing(struct dmafs_queue *queue)
{
	struct dmafs_completion completion;
	size_t count;

	GIVES(dmafs_queue_reap(queue, -1, &completion, 1, &count), -ENOENT);
	GIVES(dmafs_queue_reap(queue, 0, &completion, 1, &count), -EAGAIN);
}

/* Each block's tag is its address, so another thread's completion would show. */
static void move_blocks(struct dmafs_queue *queue, bool polls, struct dmafs_file *file,
                        char *memory, typeof(dmafs_queue_read) *start)
{
	struct dmafs_completion batch[DEPTH / 3];
	bool seen[DEPTH] = { 0 };

	for (size_t at = 0; at < DEPTH * BLOCK; at += BLOCK)
		WORKS(start(queue, file, &(struct iovec){ memory + at, BLOCK }, 1, at,
		            memory + at));
	for (size_t left = DEPTH, count; left; left -= count) {
		MUST(!polls || is_readable(fd_of(queue), wait_limit_ms()));
		WORKS(dmafs_queue_reap(queue, polls ? 0 : -1, batch, ARRAY_SIZE(batch), &count));
		MUST(count && count <= ARRAY_SIZE(batch));
		for (size_t i = 0; i < count; i++) {
			size_t block = ((uintptr_t)batch[i].tag - (uintptr_t)memory) / BLOCK;

			WORKS(batch[i].status);
			MUST(block < DEPTH && !seen[block] && batch[i].size == BLOCK);
			seen[block] = true;
		}
	}
	MUST(!polls || !is_readable(fd_of(queue), 0));
	expect_nothing(queue);
}

/* Half of the threads wait in poll(), and half in the library. */
static void *use_own_queue(void *number)
{
	char *memory = allocate_filled(DEPTH * BLOCK, 0),
	     name[] = { (char)('0' + (size_t)number), 0 };
	struct dmafs_file *file = open_file(peer, name, O_RDWR | O_CREAT);
	struct dmafs_queue *queue = create_queue();
	bool polls = (size_t)number % 2;

	for (size_t round = 0; round < ROUNDS; round++) {
		for (size_t i = 0; i < DEPTH; i++)
			memset(memory + i * BLOCK, (char)(*name + round + i), BLOCK);
		move_blocks(queue, polls, file, memory, dmafs_queue_write);
		memset(memory, 0, DEPTH * BLOCK);
		move_blocks(queue, polls, file, memory, dmafs_queue_read);
		for (size_t i = 0; i < DEPTH; i++)
			MUST(is_all(memory + i * BLOCK, BLOCK, (char)(*name + round + i)));
	}
	dmafs_queue_destroy(queue);
	WORKS(dmafs_close(file));
	free(memory);
	return NULL;
}

/* Empty transfers complete at once, and so in a known order. */
static void batches(void)
{
	struct dmafs_file *file = open_file(peer, "0", O_RDONLY), *missing = NULL;
	struct dmafs_queue *queue = create_queue();
	struct dmafs_completion batch[8];
	size_t count;

	for (size_t i = 0; i < 5; i++)
		WORKS(dmafs_queue_read(queue, file, NULL, 0, 0, (void *)i));
	WORKS(dmafs_queue_open(queue, peer, "..", O_RDONLY, 0, &missing, (void *)5));
	WORKS(dmafs_queue_read(queue, file, NULL, 0, 0, (void *)6));
	WORKS(dmafs_start_read(file, NULL, 0, 0, (void *)7));
	GIVES(dmafs_queue_write(queue, file, NULL, 0, 0, NULL), -EBADF);
	GIVES(dmafs_queue_reap(queue, 0, batch, 0, &count), -EINVAL);
	GIVES(dmafs_queue_cancel(queue, (void *)1), -ENOENT);

	WORKS(dmafs_queue_reap(queue, 0, batch, 3, &count));
	MUST(count == 3 && batch[2].tag == (void *)2 && is_readable(fd_of(queue), 0));
	WORKS(dmafs_queue_reap(queue, 0, batch, 8, &count));
	MUST(count == 3 && !batch[1].status && batch[2].status == -EINVAL && !missing);
	MUST(strstr(dmafs_last_error(), "cannot open .. on ") && is_readable(fd_of(queue), 0));
	WORKS(dmafs_queue_reap(queue, 0, batch, 8, &count));
	MUST(count == 1 && batch->tag == (void *)6 && !is_readable(fd_of(queue), 0));
	WORKS(dmafs_next_completion(client, 0, batch));
	MUST(batch->tag == (void *)7);
	dmafs_queue_destroy(queue);
	WORKS(dmafs_close(file));
}

static void opens(void)
{
	struct dmafs_queue *queue = create_queue();
	struct dmafs_file *file = NULL, *again = NULL;
	struct dmafs_completion completion;
	char path[] = "folder/file", text[8];

	WORKS(dmafs_queue_open(queue, peer, path, O_RDWR | O_CREAT, 0644, &file, NULL));
	GIVES(reap_one(queue).status, -ENOENT);
	WORKS(dmafs_mkdir(peer, "folder", 0755));
	WORKS(dmafs_queue_open(queue, peer, path, O_RDWR | O_CREAT | O_EXCL, 0644, &file, path));
	*path = '#';
	completion = reap_one(queue);
	MUST(!completion.status && completion.tag == path && write_at(file, "text", 4, 0) == 4);
	WORKS(dmafs_queue_open(queue, peer, "folder/file", O_RDWR | O_CREAT | O_EXCL, 0, &again,
	                       NULL));
	GIVES(reap_one(queue).status, -EEXIST);
	WORKS(dmafs_queue_open(queue, peer, "folder/file", O_RDONLY, 0, &again, NULL));
	MUST(reap_one(queue).size == 4 && read_at(again, text, sizeof(text), 0) == 4);
	WORKS(dmafs_close(again));
	WORKS(dmafs_close(file));
	dmafs_queue_destroy(queue);
}

static void waits(void)
{
	struct dmafs_file *file = open_file(peer, "watched", O_RDONLY | O_CREAT), *writer;
	struct dmafs_queue *queue = create_queue(), *dropped = create_queue();
	uint64_t generation = 1, far = 100, updates = 7;

	WORKS(dmafs_queue_wait(queue, file, &generation, &generation));
	WORKS(dmafs_queue_wait(queue, file, &far, &far));
	WORKS(dmafs_queue_wait_stable(queue, file, &updates, &updates));
	MUST(reap_one(queue).tag == &updates && !updates && !is_readable(fd_of(queue), 0));

	/* The generation rises as this writer is closed, with the queue that never gave it out. */
	WORKS(dmafs_queue_open(dropped, peer, "watched", O_RDWR, 0, &writer, NULL));
	MUST(is_readable(fd_of(dropped), wait_limit_ms()));
	dmafs_queue_destroy(dropped);
	MUST(is_readable(fd_of(queue), wait_limit_ms()));
	MUST(reap_one(queue).tag == &generation && generation == 2);

	WORKS(dmafs_queue_cancel(queue, &far));
	GIVES(reap_one(queue).status, -ECANCELED);
	WORKS(dmafs_queue_wait(queue, file, &far, NULL));
	WORKS(dmafs_close(file));
	GIVES(reap_one(queue).status, -ECANCELED);
	MUST(far == 100);
	expect_nothing(queue);
	dmafs_queue_destroy(queue);
}

/* A transfer that is cancelled ends either way, and a later write is not overtaken by it. */
static void cancels_race_with_completions(void)
{
	struct dmafs_file *file = open_file(peer, "raced", O_RDWR | O_CREAT);
	struct dmafs_queue *queue = create_queue();
	char *kept = allocate_filled(MIB, 0);

	for (unsigned round = 0; round < 20; round++) {
		char *memory = allocate_filled(MIB, 'c');
		int status;

		WORKS(dmafs_queue_write(queue, file, &(struct iovec){ memory, MIB }, 1, 0, NULL));
		status = dmafs_queue_cancel(queue, NULL);
		MUST(!status || status == -ENOENT);
		status = reap_one(queue).status;
		MUST(!status || status == -ECANCELED);
		free(memory);
		MUST(write_at(file, memset(kept, 'k', MIB), MIB, 0) == MIB);
		MUST(read_at(file, kept, MIB, 0) == MIB && is_all(kept, MIB, 'k'));
		if (round % 2)
			WORKS(dmafs_file_set_length(file, 0));
	}
	dmafs_queue_destroy(queue);
	WORKS(dmafs_close(file));
	free(kept);
}

/* Leaves the queue with a finished open, a wait that is under way, and a read that may be. */
static void start_one_of_each(struct dmafs_queue *queue, struct dmafs_peer *on)
{
	static struct dmafs_file *opened;
	static uint64_t far = 100;
	static char memory[BLOCK];
	struct dmafs_file *file = open_file(on, "0", O_RDONLY);

	WORKS(dmafs_queue_open(queue, on, "1", O_RDONLY, 0, &opened, NULL));
	MUST(is_readable(fd_of(queue), wait_limit_ms()));
	WORKS(dmafs_queue_wait(queue, file, &far, NULL));
	WORKS(dmafs_queue_read(queue, file, &(struct iovec){ memory, BLOCK }, 1, 0, memory));
}

static void endings(void)
{
	struct dmafs_queue *queue = create_queue();
	struct dmafs_client *other;
	struct dmafs_peer *second = start_and_connect(options, address, &other);

	GIVES(dmafs_queue_open(queue, second, "0", O_RDONLY, 0, &(struct dmafs_file *){ NULL },
	                       NULL),
	      -EINVAL);
	dmafs_client_stop(other);

	WORKS(dmafs_connect(client, address, &second));
	start_one_of_each(queue, second);
	dmafs_disconnect(second);
	for (unsigned i = 0; i < 3; i++) {
		struct dmafs_completion completion = reap_one(queue);

		MUST(completion.status == -ESHUTDOWN || (completion.tag && !completion.status));
	}
	expect_nothing(queue);

	start_one_of_each(queue, peer);
	dmafs_client_stop(client);
	dmafs_queue_destroy(NULL);
}

int main(int argc, char **argv)
{
	MUST(argc == 3);
	options = argv[1];
	address = argv[2];
	peer = start_and_connect(options, address, &client);
	run_threads(THREADS, use_own_queue);
	batches();
	opens();
	waits();
	cancels_race_with_completions();
	endings();
	return 0;
}
