/*
 * library-long-write OPTIONS HOST:PORT FOLDER
 *
 * Fragments a peer's pool, and then extends empty files in it with one large write each. Another
 * thread follows each file's length in FOLDER, on a mount, and must find no zero below it.
 */
#include "tests/lib/library_checks.h"

#include <sys/stat.h>
#include <unistd.h>

#define SMALL_SIZE (16 * KIB)
#define WRITE_SIZE (8 * MIB)
#define ROUNDS 12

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
		snprintf(name, sizeof(name), "small%u", count);
		WORKS(dmafs_open(peer, name, O_RDWR | O_CREAT, 0600, &file));
		full = dmafs_file_set_length(file, SMALL_SIZE) || write_file(file, SMALL_SIZE);
		WORKS(dmafs_close(file));
	}
	MUST(count * SMALL_SIZE > 2 * WRITE_SIZE);
	for (unsigned i = 0; i < count; i += 2) {
		snprintf(name, sizeof(name), "small%u", i);
		MUST(!unlink(name));
	}
}

/* It reads the last byte first, which is the last to land. */
static void *follow(void *context)
{
	int fd = *(int *)context;
	struct stat status = { 0 };

	while (status.st_size < (off_t)WRITE_SIZE) {
		char last;

		MUST(!fstat(fd, &status));
		if (status.st_size && (pread(fd, &last, 1, status.st_size - 1) != 1 || last != 'x'))
			errx(1, "the length is %jd, but its last byte has not come",
			     (intmax_t)status.st_size);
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
