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
static struct dmafs_queue *queue;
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

static void try_the_parents_names_and_queue(void)
{
	struct dmafs_attributes attributes = { .struct_size = sizeof(attributes) };
	struct dmafs_space space = { .struct_size = sizeof(space) };
	struct dmafs_event event = { .struct_size = sizeof(event) };
	struct dmafs_completion completion;
	unsigned type = DMAFS_LOCK_SHARED;
	struct dmafs_listing *listing;
	uint64_t number = 0;
	size_t size;

	GIVES(dmafs_stat(peer, "data", &attributes), -ECHILD);
	GIVES(dmafs_set_attributes(peer, "data", &attributes, 0), -ECHILD);
	GIVES(dmafs_list(peer, "", 0, &listing), -ECHILD);
	GIVES(dmafs_mkdir(peer, "new", 0), -ECHILD);
	GIVES(dmafs_unlink(peer, "data"), -ECHILD);
	GIVES(dmafs_link(peer, "data", "new"), -ECHILD);
	GIVES(dmafs_rename(peer, "data", "new", 0), -ECHILD);
	GIVES(dmafs_readlink(peer, "data", NULL, 0), -ECHILD);
	GIVES(dmafs_listxattr(peer, "data", NULL, 0, &size), -ECHILD);
	GIVES(dmafs_removexattr(peer, "data", "user.name"), -ECHILD);
	GIVES(dmafs_get_space(peer, &space), -ECHILD);
	GIVES(dmafs_file_stat(file, &attributes), -ECHILD);
	GIVES(dmafs_allocate(file, 0, 0, 1), -ECHILD);
	GIVES(dmafs_seek(file, SEEK_DATA, &number), -ECHILD);
	GIVES(dmafs_append(file, NULL, 0, &number, &size), -ECHILD);
	GIVES(dmafs_lock(file, type, 0, 0, 0), -ECHILD);
	GIVES(dmafs_test_lock(file, &type, &number, &number), -ECHILD);
	GIVES(dmafs_wait_stable(file, -1, &number), -ECHILD);
	GIVES(dmafs_client_set_interrupt(client, NULL, NULL), -ECHILD);
	GIVES(dmafs_queue_create(client, &queue), -ECHILD);
	GIVES(dmafs_queue_fd(queue, &(int){ 0 }), -ECHILD);
	GIVES(dmafs_queue_open(queue, peer, "data", O_RDONLY, 0, &file, NULL), -ECHILD);
	GIVES(dmafs_queue_wait(queue, file, &number, NULL), -ECHILD);
	GIVES(dmafs_queue_reap(queue, -1, &completion, 1, &size), -ECHILD);
	GIVES(dmafs_queue_cancel(queue, NULL), -ECHILD);
	GIVES(dmafs_begin_update(buffer), -ECHILD);
	GIVES(dmafs_end_update(buffer), -ECHILD);
	GIVES(dmafs_server_take_event(server, &event), -ECHILD);
	dmafs_queue_destroy(queue);
}

static _Noreturn void be_child(void)
{
	int status, cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &cancel_state);
	MUST(cancel_state == PTHREAD_CANCEL_ENABLE);
	try_the_parents();
	try_the_parents_names_and_queue();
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
	int status, queue_fd;

	MUST(argc == 3);
	client_options = argv[2];
	WORKS(dmafs_server_start(argv[1], &server));
	WORKS(dmafs_expose(server, "data", exposed, SIZE, 0, &buffer));
	WORKS(dmafs_client_start(client_options, &client));
	WORKS(dmafs_connect(client, dmafs_server_address(server), &peer));
	WORKS(dmafs_open(peer, "data", O_RDONLY, 0, &file));
	WORKS(dmafs_queue_create(client, &queue));
	WORKS(dmafs_queue_fd(queue, &queue_fd));
	WORKS(dmafs_queue_read(queue, file, NULL, 0, 0, exposed));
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
	MUST(is_readable(queue_fd, 0) && reap_one(queue).tag == exposed);
	dmafs_client_stop(client);
	dmafs_server_stop(server);
	free(exposed);
	printf("%u children read, and %u were refused the card\n", CHILDREN - refused, refused);
	return 0;
}
