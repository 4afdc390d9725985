/*
 * library-transfers OPTIONS HOST:PORT HOST:PORT
 *
 * Moves data through one client, and holds it against what was sent. Each peer has a pool of 16M.
 */
#include "tests/lib/library_checks.h"

#define PEERS 2
#define POOL_SIZE (16 * MIB)
#define AREA_SIZE (6 * MIB)
#define TRANSFERS 600
#define STRIDE 5003

static struct dmafs_client *client;
static struct dmafs_peer *peers[PEERS];
static char *sent, *received;

static struct dmafs_file *create(unsigned peer)
{
	struct dmafs_file *file;

	WORKS(dmafs_open(peers[peer], "file", O_RDWR | O_CREAT | O_TRUNC, 0640, &file));
	memset(received, '#', AREA_SIZE);
	return file;
}

static uint64_t length_of(struct dmafs_file *file)
{
	uint64_t length;

	WORKS(dmafs_file_get_length(file, &length));
	return length;
}

static size_t receive(struct dmafs_file *file, uint64_t offset, size_t size)
{
	WORKS(dmafs_read(file, &(struct iovec){ received, size }, 1, offset, &size));
	return size;
}

static size_t send_at(struct dmafs_file *file, uint64_t offset, size_t size)
{
	WORKS(dmafs_write(file, &(struct iovec){ sent, size }, 1, offset, &size));
	return size;
}

/* The two lists break at different places, and each runs backwards through its memory. */
static void scatter_and_gather(void)
{
	const struct iovec gather[] = {
		{ sent + 3 * MIB, 2 * MIB + 1 },
		{ sent + 9000, 0 },
		{ sent + 7, 1 },
		{ sent + 1, 4 },
	};
	const struct iovec scatter[] = {
		{ received + 4 * MIB, 3 },
		{ received + 101, 2 * MIB },
		{ received + 1, 50 },
	};
	struct dmafs_file *file = create(0);
	size_t size;

	WORKS(dmafs_write(file, gather, ARRAY_SIZE(gather), 0, &size));
	MUST(size == 2 * MIB + 6 && length_of(file) == size);
	WORKS(dmafs_read(file, scatter, ARRAY_SIZE(scatter), 0, &size));
	MUST(size == 2 * MIB + 6);
	MUST(!memcmp(received + 4 * MIB, sent + 3 * MIB, 3));
	MUST(!memcmp(received + 101, sent + 3 * MIB + 3, 2 * MIB - 2));
	MUST(received[2 * MIB + 99] == sent[7] && received[2 * MIB + 100] == sent[1]);
	MUST(!memcmp(received + 1, sent + 2, 3));
	MUST(received[0] == '#' && is_all(received + 4, 97, '#'));
	MUST(is_all(received + 2 * MIB + 101, 2 * MIB - 101, '#'));
	WORKS(dmafs_close(file));
}

static void many_small_pieces(void)
{
	static struct iovec pieces[IOV_MAX];
	struct dmafs_file *file = create(0);
	size_t size;

	for (size_t i = 0; i < IOV_MAX; i++)
		pieces[i] = (struct iovec){ sent + 7 * i, 3 };
	WORKS(dmafs_write(file, pieces, IOV_MAX, 0, &size));
	MUST(size == 3UL * IOV_MAX && receive(file, 0, AREA_SIZE) == size);
	for (size_t i = 0; i < IOV_MAX; i++)
		MUST(!memcmp(received + 3 * i, sent + 7 * i, 3));
	WORKS(dmafs_read(file, NULL, 0, 0, &size));
	MUST(!size);
	WORKS(dmafs_close(file));
}

static void lengths(void)
{
	struct dmafs_file *file = create(0);

	MUST(!receive(file, 0, 100) && !send_at(file, 500, 0) && !length_of(file));
	MUST(send_at(file, 1000, 5 * MIB) == 5 * MIB && length_of(file) == 5 * MIB + 1000);
	MUST(receive(file, 0, AREA_SIZE) == 5 * MIB + 1000 && received[5 * MIB + 1000] == '#');
	MUST(is_all(received, 1000, 0) && !memcmp(received + 1000, sent, 5 * MIB));
	MUST(!receive(file, 5 * MIB + 1000, 1) && !receive(file, 100 * GIB, 1));

	WORKS(dmafs_file_set_length(file, 1010));
	WORKS(dmafs_file_set_length(file, 2000));
	MUST(receive(file, 1000, MIB) == 1000);
	MUST(!memcmp(received, sent, 10) && is_all(received + 10, 990, 0));
	WORKS(dmafs_sync(file));
	WORKS(dmafs_close(file));
}

static void space_runs_out(void)
{
	struct dmafs_file *file = create(1);
	uint64_t offset = POOL_SIZE - 3 * MIB - 1;
	size_t size;

	for (uint64_t at = 0; at < offset; at += size)
		MUST((size = send_at(file, at, MIN(AREA_SIZE, offset - at))));
	MUST(send_at(file, offset, AREA_SIZE) == 3 * MIB + 1 && length_of(file) == POOL_SIZE);
	GIVES(dmafs_write(file, &(struct iovec){ sent, 1 }, 1, POOL_SIZE, &size), -ENOSPC);
	MUST(receive(file, offset, AREA_SIZE) == 3 * MIB + 1 &&
	     !memcmp(received, sent, 3 * MIB + 1));
	WORKS(dmafs_close(file));
}

/* One list serves them all, since it is copied. */
static void start_all(struct dmafs_file *const *files, char *memory,
                      typeof(dmafs_start_read) *start)
{
	struct iovec piece = { .iov_len = STRIDE };

	for (size_t i = 0; i < TRANSFERS; i++) {
		piece.iov_base = memory + i * STRIDE;
		WORKS(start(files[i % PEERS], &piece, 1, i / PEERS * STRIDE, (void *)i));
	}
}

static void complete_all(void)
{
	struct dmafs_completion completion;
	bool seen[TRANSFERS] = { 0 };

	for (size_t i = 0; i < TRANSFERS; i++) {
		size_t tag;

		WORKS(dmafs_next_completion(client, wait_limit_ms(), &completion));
		WORKS(completion.status);
		tag = (size_t)completion.tag;
		MUST(tag < TRANSFERS && !seen[tag] && completion.size == STRIDE);
		seen[tag] = true;
	}
	GIVES(dmafs_next_completion(client, -1, &completion), -ENOENT);
}

static void many_at_a_time(void)
{
	struct dmafs_file *files[PEERS] = { create(0), create(1) };

	start_all(files, sent, dmafs_start_write);
	complete_all();
	start_all(files, received, dmafs_start_read);
	for (size_t i = 0; i < PEERS; i++) {
		MUST(length_of(files[i]) == TRANSFERS / PEERS * (uint64_t)STRIDE);
		WORKS(dmafs_close(files[i]));
	}
	/* Closing has waited for them. */
	MUST(!memcmp(received, sent, (size_t)TRANSFERS * STRIDE));
	complete_all();
}

int main(int argc, char **argv)
{
	MUST(argc == 2 + PEERS);
	sent = allocate_filled(AREA_SIZE, 0);
	received = allocate_filled(AREA_SIZE, 0);
	for (uint32_t i = 0; i < AREA_SIZE; i++)
		sent[i] = (char)(i * 2654435761U >> 24);
	WORKS(dmafs_client_start(argv[1], &client));
	WORKS(dmafs_register(client, sent, AREA_SIZE));
	for (size_t i = 0; i < PEERS; i++)
		WORKS(dmafs_connect(client, argv[2 + i], &peers[i]));
	WORKS(dmafs_register(client, received, AREA_SIZE));

	scatter_and_gather();
	many_small_pieces();
	lengths();
	space_runs_out();
	many_at_a_time();

	WORKS(dmafs_unregister(client, sent));
	free(sent);
	dmafs_client_stop(client);
	free(received);
	return 0;
}
