/*
 * library-forks SERVER_OPTIONS CLIENT_OPTIONS
 *
 * Forks again and again, while other threads move data and start and stop clients. Prints what the
 * children got from a client of their own.
 */
#include "tests/lib/library_checks.h"

#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHILDREN 12
#define SIZE (300 * KIB)
#define EXIT_REFUSED 3

static const char *client_options;
static struct dmafs_server *server;
static struct dmafs_buffer *buffer;
static struct dmafs_client *client;
static struct dmafs_peer *peer;
static struct dmafs_file *file;
static atomic_bool ending;

static void read_all(struct dmafs_file *from)
{
	char *memory = allocate_filled(SIZE, '#');
	size_t size;

	WORKS(dmafs_read(from, &(struct iovec){ memory, SIZE }, 1, 0, &size));
	MUST(size == SIZE && is_all(memory, SIZE, 'p'));
	free(memory);
}

static int read_on_new_client(void)
{
	struct dmafs_client *own;
	struct dmafs_peer *link;
	struct dmafs_file *opened;
	int status = dmafs_client_start(client_options, &own);

	if (status)
		return status;
	WORKS(dmafs_connect(own, dmafs_server_address(server), &link));
	WORKS(dmafs_open(link, "data", O_RDONLY, 0, &opened));
	read_all(opened);
	dmafs_client_stop(own);
	return 0;
}

static void *keep_reading(void *unused)
{
	while (!ending)
		read_all(file);
	return unused;
}

static void *keep_starting(void *unused)
{
	while (!ending)
		WORKS(read_on_new_client());
	return unused;
}

static void try_the_parents(void)
{
	struct iovec piece = { &(char){ 0 }, 1 };
	struct dmafs_completion completion;
	uint64_t number = 0;
	size_t size;

	GIVES(dmafs_read(file, &piece, 1, 0, &size), -ECHILD);
	MUST(strstr(dmafs_last_error(), "fork"));
	GIVES(dmafs_start_write(file, &piece, 1, 0, NULL), -ECHILD);
	GIVES(dmafs_next_completion(client, -1, &completion), -ECHILD);
	GIVES(dmafs_file_get_length(file, &number), -ECHILD);
	GIVES(dmafs_file_set_length(file, 0), -ECHILD);
	GIVES(dmafs_sync(file), -ECHILD);
	GIVES(dmafs_wait(file, -1, &number), -ECHILD);
	GIVES(dmafs_open(peer, "data", O_RDONLY, 0, &file), -ECHILD);
	GIVES(dmafs_connect(client, dmafs_server_address(server), &peer), -ECHILD);
	GIVES(dmafs_register(client, piece.iov_base, 1), -ECHILD);
	GIVES(dmafs_unregister(client, piece.iov_base), -ECHILD);
	GIVES(dmafs_close(file), -ECHILD);
	GIVES(dmafs_expose(server, "more", piece.iov_base, 1, 0, NULL), -ECHILD);
	GIVES(dmafs_buffer_get_length(buffer, &size), -ECHILD);
	GIVES(dmafs_buffer_set_length(buffer, 0), -ECHILD);
	GIVES(dmafs_announce(buffer), -ECHILD);
	GIVES(dmafs_server_event_fd(server, &(int){ 0 }), -ECHILD);
	GIVES(dmafs_server_next_event(server, &buffer, &(unsigned){ 0 }), -ECHILD);
	GIVES(dmafs_withdraw(buffer), -ECHILD);
}

static _Noreturn void be_child(void)
{
	int status, cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &cancel_state);
	MUST(cancel_state == PTHREAD_CANCEL_ENABLE);
	try_the_parents();
	status = read_on_new_client();
	MUST(!status || strstr(dmafs_last_error(), "fork first"));
	dmafs_disconnect(peer);
	dmafs_client_stop(client);
	dmafs_server_stop(server);
	_exit(status ? EXIT_REFUSED : 0);
}

int main(int argc, char **argv)
{
	char *exposed = allocate_filled(SIZE, 'p');
	unsigned refused = 0;
	pthread_t threads[2];
	int status;

	MUST(argc == 3);
	client_options = argv[2];
	WORKS(dmafs_server_start(argv[1], &server));
	WORKS(dmafs_expose(server, "data", exposed, SIZE, 0, &buffer));
	WORKS(dmafs_client_start(client_options, &client));
	WORKS(dmafs_connect(client, dmafs_server_address(server), &peer));
	WORKS(dmafs_open(peer, "data", O_RDONLY, 0, &file));
	MUST(!pthread_create(&threads[0], NULL, keep_reading, NULL));
	MUST(!pthread_create(&threads[1], NULL, keep_starting, NULL));
	for (unsigned i = 0; i < CHILDREN; i++) {
		pid_t child = fork();

		if (!child)
			be_child();
		MUST(waitpid(child, &status, 0) == child && WIFEXITED(status));
		MUST(!WEXITSTATUS(status) || WEXITSTATUS(status) == EXIT_REFUSED);
		refused += WEXITSTATUS(status) == EXIT_REFUSED;
	}
	ending = true;
	MUST(!pthread_join(threads[0], NULL) && !pthread_join(threads[1], NULL));
	read_all(file);
	dmafs_client_stop(client);
	dmafs_server_stop(server);
	free(exposed);
	printf("%u children read, and %u were refused the card\n", CHILDREN - refused, refused);
	return 0;
}
