/*
 * library-stuck-reads OPTIONS SICK WELL
 *
 * Connects to SICK many times, and prints "connected". On a line of input it starts large reads on
 * each connection, and must then be able to use WELL. Both peers have a buffer called data.
 */
#include "tests/lib/library_checks.h"

#define CONNECTIONS 64
#define READS 8
#define READ_SIZE (32 * MIB)

static struct dmafs_client *client;

static struct dmafs_file *open_data(const char *address)
{
	struct dmafs_peer *peer;
	struct dmafs_file *file;

	WORKS(dmafs_connect(client, address, &peer));
	WORKS(dmafs_open(peer, "data", O_RDWR, 0, &file));
	return file;
}

int main(int argc, char **argv)
{
	char *memory = allocate_filled(READ_SIZE + 8 * KIB, 'm');
	struct iovec large = { memory, READ_SIZE }, sent = { memory + READ_SIZE, 4 * KIB };
	struct iovec received = { memory + READ_SIZE + 4 * KIB, 4 * KIB };
	struct dmafs_file *stuck[CONNECTIONS], *well;
	struct dmafs_completion completion;
	size_t size;

	MUST(argc == 4);
	WORKS(dmafs_client_start(argv[1], &client));
	WORKS(dmafs_register(client, memory, READ_SIZE + 8 * KIB));
	for (size_t i = 0; i < CONNECTIONS; i++)
		stuck[i] = open_data(argv[2]);
	well = open_data(argv[3]);
	puts("connected");
	fflush(stdout);
	MUST(getchar() == '\n');

	for (size_t i = 0; i < (size_t)CONNECTIONS * READS; i++)
		WORKS(dmafs_start_read(stuck[i / READS], &large, 1, 0, NULL));
	GIVES(dmafs_next_completion(client, 0, &completion), -EAGAIN);

	memset(sent.iov_base, 'w', sent.iov_len);
	WORKS(dmafs_write(well, &sent, 1, 0, &size));
	WORKS(dmafs_read(well, &received, 1, 0, &size));
	MUST(size == received.iov_len && is_all(received.iov_base, size, 'w'));
	GIVES(dmafs_next_completion(client, 0, &completion), -EAGAIN);
	puts("the healthy peer has answered");
	fflush(stdout);
	MUST(getchar() == '\n');
	dmafs_client_stop(client);
	free(memory);
	return 0;
}
