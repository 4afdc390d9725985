/*
 * library-client FIFO
 *
 * Reaches peers with no mount, and sleeps between calls. PEER is a letter. FILE is that letter and
 * a digit, and has registered memory of its own.
 *
 *   start OPTIONS | stop
 *   connect PEER ADDRESS | disconnect PEER
 *   open FILE PATH [w] | close FILE | sync FILE | length FILE [SIZE]
 *   read FILE OFFSET SIZE           gives the runs
 *   write FILE OFFSET SIZE CHAR     gives the size
 *   start-read ... | start-write ...
 *   next [MILLISECONDS]             gives a completion's FILE, and its size or error
 *   hammer FILE                     writes, reads and syncs until something fails
 *   insist FILE                     reads, with hardly a pause, while that gives EHOSTDOWN
 *   sever FILE PORT                 syncs, after making each send to PORT give EPIPE
 *   wait FILE AFTER [MILLISECONDS]  gives the generation
 *   stable FILE                     gives the number of updates
 *   poison FILE | memory FILE       fills its memory with P, or gives the runs
 *   unregister FILE
 *   compute                         until SIGUSR1
 */
#include "tests/lib/interpreter.h"

#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#define PEERS 3
#define FILES 4
#define MEMORY_SIZE (4 * MIB)

struct opened {
	char name[3];
	struct dmafs_file *file;
	char *memory;
};

static struct dmafs_client *client;
static struct dmafs_peer *peers[PEERS];
static struct opened files[PEERS][FILES];
static volatile sig_atomic_t signalled;

static size_t peer_index(const char *name)
{
	MUST(*name >= 'a' && *name < 'a' + PEERS);
	return (size_t)(*name - 'a');
}

static struct opened *find(const char *name)
{
	size_t peer = peer_index(name);

	MUST(name[1] >= '0' && name[1] < '0' + FILES);
	return &files[peer][name[1] - '0'];
}

static int milliseconds(const char *word)
{
	return *word ? (int)interpreter_size(word) : -1;
}

static int do_start(const char *const *words)
{
	return dmafs_client_start(words[0], &client);
}

static int do_stop(const char *const *words UNUSED)
{
	dmafs_client_stop(client);
	client = NULL;
	return 0;
}

static int do_connect(const char *const *words)
{
	return dmafs_connect(client, words[1], &peers[peer_index(words[0])]);
}

static int do_disconnect(const char *const *words)
{
	dmafs_disconnect(peers[peer_index(words[0])]);
	return 0;
}

static int do_open(const char *const *words)
{
	struct opened *opened = find(words[0]);

	if (!opened->memory) {
		memcpy(opened->name, words[0], 2);
		opened->memory = allocate_filled(MEMORY_SIZE, 0);
		WORKS(dmafs_register(client, opened->memory, MEMORY_SIZE));
	}
	return dmafs_open(peers[peer_index(words[0])], words[1], *words[2] ? O_RDWR : O_RDONLY, 0,
	                  &opened->file);
}

static int do_close(const char *const *words)
{
	return dmafs_close(find(words[0])->file);
}

static int do_sync(const char *const *words)
{
	return dmafs_sync(find(words[0])->file);
}

static int do_length(const char *const *words)
{
	struct dmafs_file *file = find(words[0])->file;
	uint64_t length;

	if (*words[1])
		return dmafs_file_set_length(file, interpreter_size(words[1]));
	return dmafs_file_get_length(file, &length) ?: interpreter_say("%" PRIu64, length);
}

/* Takes the words of a transfer, and fills the memory if they name a character. */
static struct iovec prepare(const char *const *words)
{
	struct iovec piece = { find(words[0])->memory, interpreter_size(words[2]) };

	MUST(piece.iov_len <= MEMORY_SIZE);
	if (*words[3])
		memset(piece.iov_base, *words[3], piece.iov_len);
	return piece;
}

static int do_read(const char *const *words)
{
	struct iovec piece = prepare(words);
	size_t size;
	int status = dmafs_read(find(words[0])->file, &piece, 1, interpreter_size(words[1]), &size);

	return status ?: interpreter_say_runs(piece.iov_base, size);
}

static int do_write(const char *const *words)
{
	struct iovec piece = prepare(words);
	size_t size;
	int status =
		dmafs_write(find(words[0])->file, &piece, 1, interpreter_size(words[1]), &size);

	return status ?: interpreter_say("%zu", size);
}

static int do_start_transfer(const char *const *words)
{
	struct opened *opened = find(words[0]);
	struct iovec piece = prepare(words);

	return (*words[3] ? dmafs_start_write : dmafs_start_read)(
		opened->file, &piece, 1, interpreter_size(words[1]), opened->name);
}

static int do_next(const char *const *words)
{
	struct dmafs_completion completion;
	int status = dmafs_next_completion(client, milliseconds(words[0]), &completion);

	if (status)
		return status;
	interpreter_say("%s ", (const char *)completion.tag);
	return completion.status ?: interpreter_say("%zu", completion.size);
}

static int do_hammer(const char *const *words)
{
	const struct opened *opened = find(words[0]);
	struct iovec piece = { opened->memory, MEMORY_SIZE };
	size_t size;
	int status;

	do {
		status = dmafs_write(opened->file, &piece, 1, 0, &size);
		status = status ?: dmafs_read(opened->file, &piece, 1, 0, &size);
		status = status ?: dmafs_sync(opened->file);
	} while (!status);
	return status;
}

static int do_insist(const char *const *words)
{
	const struct opened *opened = find(words[0]);
	struct iovec piece = { opened->memory, 1 };
	size_t size;
	int status;

	while ((status = dmafs_read(opened->file, &piece, 1, 0, &size)) == -EHOSTDOWN)
		usleep(100);
	return status;
}

static int do_sever(const char *const *words)
{
	unsigned severed = 0;

	for (int fd = 0; fd < FD_SETSIZE; fd++) {
		struct sockaddr_in far = { 0 };

		if (!getpeername(fd, (struct sockaddr *)&far, &(socklen_t){ sizeof(far) }) &&
		    ntohs(far.sin_port) == interpreter_size(words[1]))
			severed += !shutdown(fd, SHUT_WR);
	}
	MUST(severed);
	return do_sync(words);
}

static int do_wait(const char *const *words)
{
	uint64_t generation = interpreter_size(words[1]);
	int status = dmafs_wait(find(words[0])->file, milliseconds(words[2]), &generation);

	return status ?: interpreter_say("%" PRIu64, generation);
}

static int do_stable(const char *const *words)
{
	uint64_t updates;

	return dmafs_wait_stable(find(words[0])->file, -1, &updates)
	               ?: interpreter_say("%" PRIu64, updates);
}

static int do_poison(const char *const *words)
{
	memset(find(words[0])->memory, 'P', MEMORY_SIZE);
	return 0;
}

static int do_memory(const char *const *words)
{
	return interpreter_say_runs(find(words[0])->memory, MEMORY_SIZE);
}

static int do_unregister(const char *const *words)
{
	return dmafs_unregister(client, find(words[0])->memory);
}

static void on_signal(int number)
{
	signalled = number;
}

static int do_compute(const char *const *words UNUSED)
{
	/* ThreadSanitizer holds a signal back until a call into libc. */
	while (!signalled)
		clock_now();
	return 0;
}

int main(int argc, char **argv)
{
	static const struct interpreter_call calls[] = {
		{ "start", do_start },
		{ "stop", do_stop },
		{ "connect", do_connect },
		{ "disconnect", do_disconnect },
		{ "open", do_open },
		{ "close", do_close },
		{ "sync", do_sync },
		{ "length", do_length },
		{ "read", do_read },
		{ "write", do_write },
		{ "start-read", do_start_transfer },
		{ "start-write", do_start_transfer },
		{ "next", do_next },
		{ "hammer", do_hammer },
		{ "insist", do_insist },
		{ "sever", do_sever },
		{ "wait", do_wait },
		{ "stable", do_stable },
		{ "poison", do_poison },
		{ "memory", do_memory },
		{ "unregister", do_unregister },
		{ "compute", do_compute },
		{ 0 },
	};

	MUST(argc == 2);
	signal(SIGUSR1, on_signal);
	interpreter_run(argv[1], calls);
	dmafs_client_stop(client);
	return 0;
}
