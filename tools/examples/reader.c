/*
 * Waits for the frames of producer.c and reads each, with no mount.
 *
 *   cc -o reader reader.c $(pkg-config --cflags --libs dmafs)
 *   ./reader 127.0.0.1:7433 100
 */
#include <dmafs.h>
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define SLOTS 16

static unsigned char pixels[640 * 480];

static void check(int status)
{
	if (status)
		errx(1, "%s", dmafs_last_error());
}

static uint64_t await_generation(struct dmafs_file *file, uint64_t after)
{
	check(dmafs_wait(file, -1, &after));
	return after;
}

static void show_frame(struct dmafs_file *file, uint64_t frame)
{
	struct iovec piece = { pixels, sizeof(pixels) };
	size_t size, sum = 0;

	await_generation(file, frame - 1);
	check(dmafs_read(file, &piece, 1, frame % SLOTS * sizeof(pixels), &size));
	/* The producer waits for nobody, so it may have begun to draw in this slot again. */
	if (await_generation(file, 0) >= frame + SLOTS - 1) {
		printf("frame %" PRIu64 ": missed\n", frame);
		return;
	}
	for (size_t i = 0; i < size; i++)
		sum += pixels[i];
	printf("frame %" PRIu64 ": brightness %zu\n", frame, sum / sizeof(pixels));
}

int main(int argc, char **argv)
{
	struct dmafs_client *client;
	struct dmafs_peer *peer;
	struct dmafs_file *file;
	uint64_t frame;

	if (argc < 3)
		errx(2, "usage: reader HOST[:PORT] FRAMES [OPTIONS]");
	check(dmafs_client_start(argv[3], &client));
	check(dmafs_register(client, pixels, sizeof(pixels)));
	check(dmafs_connect(client, argv[1], &peer));
	check(dmafs_open(peer, "frames", O_RDONLY, 0, &file));

	frame = await_generation(file, 0);
	for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
		show_frame(file, ++frame);
	dmafs_client_stop(client);
	return 0;
}
