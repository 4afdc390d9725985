/* The loader of saved pools. The input gets a true header and checksum, so that it is parsed. */
#include "fabric/server/load.h"
#include "fabric/server/save.h"
#include "tests/fuzz/target.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define POOL_SIZE MIB

static int new_file(void)
{
	int fd = memfd_create("saved", MFD_CLOEXEC);

	REQUIRE(fd >= 0);
	return fd;
}

/* Returns a new file with what `fd` holds, saved again, or -1 if that is refused. */
static int load_and_save(int fd)
{
	struct error error = { "" };
	struct saved_header header;
	struct scheduler *scheduler;
	struct buffers *buffers;
	struct tree *tree;
	struct loop loop;
	int status, saved;

	REQUIRE(!loop_init(&loop, (struct log){ 0 }));
	scheduler = scheduler_create(&loop);
	buffers = buffers_create(&loop, scheduler, pool_create(POOL_SIZE, false), false);
	tree = tree_create(&loop, buffers, ROOT_NODE + 1);
	REQUIRE(scheduler && buffers && tree);

	status = load_pool(tree, POOL_SIZE, fd, &header, &error);
	REQUIRE(!status || ((status == -EBADMSG || status == -ENOSPC) && *error.text));
	saved = status ? -1 : new_file();
	if (!status) {
		REQUIRE(!save_pool(tree, saved, &header, &error));
		REQUIRE(header.pool_size == POOL_SIZE - pool_free(buffers_pool(buffers)));
	}

	tree_destroy(tree);
	buffers_destroy(buffers);
	scheduler_destroy(scheduler);
	loop_destroy(&loop);
	return saved;
}

static void require_same_after_header(int one, int other)
{
	char first[4096], second[4096];
	ssize_t count = 1;

	for (off_t at = SAVED_HEADER_SIZE; count; at += count) {
		count = pread(one, first, sizeof(first), at);
		REQUIRE(count >= 0 && pread(other, second, sizeof(second), at) == count);
		REQUIRE(!memcmp(first, second, (size_t)count));
	}
}

bool fuzz_saved(const uint8_t *data, size_t size)
{
	int input = new_file(), once, twice;
	struct saved_file file;
	struct error error;

	saved_start_writing(&file, input, &error);
	saved_put_bytes(&file, data, size);
	REQUIRE(!saved_end_writing(&file));
	once = load_and_save(input);
	close(input);
	if (once < 0)
		return false;
	/* Whatever a pool can hold, the next start must accept and keep. */
	twice = load_and_save(once);
	REQUIRE(twice >= 0);
	require_same_after_header(once, twice);
	close(once);
	close(twice);
	return true;
}
