/* A program of a user's, in both C and C++. It exposes a text, and prints it once it is changed. */
#include <dmafs.h>

#include <poll.h>
#include <stdio.h>
#include <string.h>

int main(void)
{
	static char text[] = "from owner";
	struct pollfd events = { -1, POLLIN, 0 };
	struct dmafs_server *server;

	if (dmafs_server_start(NULL, &server) ||
	    dmafs_expose(server, "text", text, strlen(text), DMAFS_WRITABLE, NULL) ||
	    dmafs_server_event_fd(server, &events.fd)) {
		fprintf(stderr, "%s\n", dmafs_last_error());
		return 1;
	}
	fprintf(stderr, "serving\n");
	poll(&events, 1, -1);
	dmafs_server_stop(server);
	printf("the owner sees '%s'\n", text);
	return 0;
}
