/*
 * libdmafs's client on a peer's buffer `data`, through the public header and the shared library.
 * With one transfer in flight it makes the blocking calls.
 */
#include "fabric/include/dmafs.h"
#include "tests/bench/driver.h"

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>

struct contender {
	struct dmafs_client *client;
	struct dmafs_file *file;
	bool blocks;
	struct transfer *finished; /* by the latest blocking call */
};

static void check(int result)
{
	if (result)
		errx(1, "%s", dmafs_last_error());
}

static void check_size(const struct transfer *transfer, size_t size)
{
	if (size != transfer->size)
		errx(1, "a transfer moved %zu of %zu bytes", size, transfer->size);
}

struct contender *contender_connect(const char *address, void *memory, size_t size,
                                    size_t in_flight)
{
	struct contender *contender = calloc(1, sizeof(*contender));
	struct dmafs_peer *peer;

	if (!contender)
		err(1, "calloc");
	contender->blocks = in_flight == 1;
	check(dmafs_client_start("provider=tcp", &contender->client));
	check(dmafs_connect(contender->client, address, &peer));
	check(dmafs_open(peer, "data", O_RDWR, 0, &contender->file));
	check(dmafs_register(contender->client, memory, size));
	return contender;
}

void contender_post(struct contender *contender, struct transfer *transfer)
{
	struct iovec piece = { .iov_base = transfer->memory, .iov_len = transfer->size };
	size_t size;

	if (!contender->blocks) {
		check((transfer->writes ? dmafs_start_write : dmafs_start_read)(
			contender->file, &piece, 1, transfer->offset, transfer));
		return;
	}
	check((transfer->writes ? dmafs_write : dmafs_read)(contender->file, &piece, 1,
	                                                    transfer->offset, &size));
	check_size(transfer, size);
	contender->finished = transfer;
}

size_t contender_reap(struct contender *contender, struct transfer *done[MAX_IN_FLIGHT])
{
	struct dmafs_completion completion;

	if (contender->blocks) {
		done[0] = contender->finished;
		return 1;
	}
	check(dmafs_next_completion(contender->client, -1, &completion));
	check(completion.status);
	check_size(completion.tag, completion.size);
	done[0] = completion.tag;
	return 1;
}

void contender_close(struct contender *contender)
{
	check(dmafs_close(contender->file));
	dmafs_client_stop(contender->client);
	free(contender);
}

int main(int argc, char **argv)
{
	driver_run(argc, argv);
	return 0;
}
