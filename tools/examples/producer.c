/*
 * Draws 25 frames a second into a ring, which it exposes as the file "frames", until it is
 * interrupted. reader.c follows them, and so can a mount:
 *
 *   cc -o producer producer.c $(pkg-config --cflags --libs dmafs)
 *   ./producer listen=127.0.0.1:7433 &
 *   dmafs mount camera=127.0.0.1 /mnt/mem
 *   dmafs wait /mnt/mem/camera/frames
 *
 * Frame N is in slot N % SLOTS, and is whole once the file's generation has reached N.
 */
#include <dmafs.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SLOTS 16
#define FRAME_SIZE (640 * 480)

static unsigned char ring[SLOTS][FRAME_SIZE];
static volatile sig_atomic_t interrupted;

static void on_signal(int number)
{
	interrupted = number;
}

int main(int argc, char **argv)
{
	struct dmafs_server *server;
	struct dmafs_buffer *buffer;

	signal(SIGINT, on_signal);
	signal(SIGTERM, on_signal);
	if (dmafs_server_start(argc > 1 ? argv[1] : NULL, &server) ||
	    dmafs_expose(server, "frames", ring, sizeof(ring), 0, &buffer))
		errx(1, "%s", dmafs_last_error());
	puts(dmafs_server_address(server));
	fflush(stdout);

	/* The generation starts at 1, and each announcement adds one. */
	for (uint64_t frame = 2; !interrupted; frame++) {
		memset(ring[frame % SLOTS], (int)(frame % 256), FRAME_SIZE);
		if (dmafs_announce(buffer))
			errx(1, "%s", dmafs_last_error());
		usleep(40000);
	}
	dmafs_server_stop(server);
	return 0;
}
