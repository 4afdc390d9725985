/*
 * library-connect-all OPTIONS HOST:PORT
 *
 * Connects until that fails, and prints how often it worked and why it then failed. It keeps its
 * connections until its input ends, and then each must still work.
 */
#include "tests/lib/library_checks.h"

#define CONNECTIONS_MAX 100

int main(int argc, char **argv)
{
	struct dmafs_peer *peers[CONNECTIONS_MAX];
	struct dmafs_client *client = NULL;
	size_t count = 0;
	int status;

	MUST(argc == 3);
	status = dmafs_client_start(argv[1], &client);
	while (!status && !(status = dmafs_connect(client, argv[2], &peers[count])))
		MUST(++count < CONNECTIONS_MAX);
	printf("%zu connections: %s\n", count, dmafs_last_error());
	fflush(stdout);
	MUST(getchar() == EOF);
	for (size_t i = 0; i < count; i++) {
		struct dmafs_file *file;

		WORKS(dmafs_open(peers[i], "data", O_RDONLY, 0, &file));
		WORKS(dmafs_close(file));
	}
	if (client)
		dmafs_client_stop(client);
	return 0;
}
