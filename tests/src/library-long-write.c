/*
 * library-long-write OPTIONS HOST:PORT FOLDER
 *
 * Fragments a peer's pool, and then extends empty files in it with one large write each. Another
 * thread follows each file's length in FOLDER, on a mount, and must find no zero below it.
 */
#include "tests/lib/library_checks.h"

#include <sys/stat.h>
#include <unistd.h>

#define SMALL_SIZE (4 * KIB)
#define WRITE_SIZE (8 * MIB)
#define SAMPLE_STEP ((off_t)(256 * KIB))
#define ROUNDS 30

static struct dmafs_peer *peer;
static char *bytes;

static int write_file(struct dmafs_file *file, size_t size)
{
	size_t written;

	return dmafs_write(file, &(struct iovec){ bytes, size }, 1, 0, &written) ?: written != size;
}

static void fragment_the_pool(void)
{
	struct dmafs_file *file;
	unsigned count = 0;
	char name[32];

	for (bool full = false; !full; count++) {
		/* With holes of both sizes, a later part of a write can need far fewer transfers.
		 */
		size_t size = count % 512 ? SMALL_SIZE : MIB;

		snprintf(name, sizeof(name), "small%u", count);
		WORKS(dmafs_open(peer, name, O_RDWR | O_CREAT, 0600, &file));
		full = dmafs_file_set_length(file, size) || write_file(file, size);
		WORKS(dmafs_close(file));
	}
	MUST(count > 1024);
	for (unsigned i = 0; i < count; i += 2) {
		snprintf(name, sizeof(name), "small%u", i);
		MUST(!unlink(name));
	}
}

/* It samples each new length from the end down, so as to look before late bytes have landed. */
static void *follow(void *context)
{
	int fd = *(int *)context;
	struct stat status = { 0 };

	while (status.st_size < (off_t)WRITE_SIZE) {
		off_t seen = status.st_size;
		char byte;

		MUST(!fstat(fd, &status));
		for (off_t at = status.st_size - 1; at >= seen; at -= SAMPLE_STEP)
			if (pread(fd, &byte, 1, at) != 1 || byte != 'x')
				errx(1, "the length is %jd, but byte %jd has not come",
				     (intmax_t)status.st_size, (intmax_t)at);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	struct dmafs_client *client;

	MUST(argc == 4 && !chdir(argv[3]));
	bytes = allocate_filled(WRITE_SIZE, 'x');
	WORKS(dmafs_client_start(argv[1], &client));
	WORKS(dmafs_register(client, bytes, WRITE_SIZE));
	WORKS(dmafs_connect(client, argv[2], &peer));
	fragment_the_pool();
	for (int round = 0; round < ROUNDS; round++) {
		struct dmafs_file *file;
		pthread_t follower;
		int fd;

		WORKS(dmafs_open(peer, "long", O_RDWR | O_CREAT | O_TRUNC, 0600, &file));
		fd = open("long", O_RDONLY);
		MUST(fd >= 0 && !pthread_create(&follower, NULL, follow, &fd));
		WORKS(write_file(file, WRITE_SIZE));
		MUST(!pthread_join(follower, NULL) && !close(fd));
		WORKS(dmafs_close(file));
	}
	dmafs_client_stop(client);
	free(bytes);
	return 0;
}
