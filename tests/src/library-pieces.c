/*
 * library-pieces SERVER_OPTIONS CLIENT_OPTIONS
 *
 * Exposes buffers that are made of pieces, and reaches them with a client in the same program.
 */
#include "tests/lib/library_checks.h"

#include <sys/mman.h>

#define PIECES 3000
#define STRIDE 101UL
#define ARENA_SIZE (PIECES * STRIDE)

static struct dmafs_server *server;
static struct dmafs_peer *peer;
static struct iovec pieces[PIECES];
static char *arena, expected[ARENA_SIZE], received[ARENA_SIZE];

/* They run backwards through the arena with gaps between, and some are empty. */
static void cut_arena(void)
{
	memset(arena, '#', ARENA_SIZE);
	for (size_t i = 0; i < PIECES; i++) {
		pieces[i] = (struct iovec){ arena + (PIECES - 1 - i) * STRIDE + 1, i % 97 };
		memset(pieces[i].iov_base, 'a' + (int)(i % 26), pieces[i].iov_len);
	}
	pieces[0].iov_base = NULL;
}

/* Puts what the file should hold in `expected`, and returns its size. */
static size_t gather(size_t count)
{
	char *end = expected;

	for (size_t i = 0; i < count; i++)
		if (pieces[i].iov_len)
			end = mempcpy(end, pieces[i].iov_base, pieces[i].iov_len);
	return (size_t)(end - expected);
}

static size_t count_gaps(void)
{
	size_t count = 0;

	for (size_t i = 0; i < ARENA_SIZE; i++)
		count += arena[i] == '#';
	return count;
}

static void check_file(struct dmafs_file *file, size_t size)
{
	MUST(read_at(file, received, 1000, size - size / 3) == MIN(1000, size / 3));
	MUST(!memcmp(received, expected + size - size / 3, MIN(1000, size / 3)));
	MUST(read_at(file, received, ARENA_SIZE, 0) == size && !memcmp(received, expected, size));
}

static void read_only(void)
{
	struct dmafs_buffer *buffer;
	struct dmafs_file *file;

	cut_arena();
	pieces[1] = (struct iovec){ arena + 5 * STRIDE, 300 };     /* overlaps others */
	pieces[2] = (struct iovec){ arena + 5 * STRIDE + 300, 7 }; /* goes on from it */
	MUST(!mprotect(arena, ARENA_SIZE, PROT_READ));
	WORKS(dmafs_expose_pieces(server, "sealed", pieces, PIECES, 0, NULL, &buffer));
	GIVES(dmafs_open(peer, "sealed", O_RDWR, 0, &file), -EACCES);
	file = open_file(peer, "sealed", O_RDONLY);
	check_file(file, gather(PIECES));
	WORKS(dmafs_withdraw(buffer));
	GIVES(dmafs_read(file, &(struct iovec){ received, 1 }, 1, 0, &(size_t){ 0 }), -ESTALE);
	WORKS(dmafs_close(file));
	MUST(!mprotect(arena, ARENA_SIZE, PROT_READ | PROT_WRITE));
}

static void writable(void)
{
	struct dmafs_buffer *buffer;
	struct dmafs_file *file;
	uint64_t offset;
	size_t total, size;

	cut_arena();
	total = gather(PIECES);
	WORKS(dmafs_expose_pieces(server, "open", pieces, PIECES, DMAFS_WRITABLE | DMAFS_RESIZABLE,
	                          NULL, &buffer));
	file = open_file(peer, "open", O_RDWR);
	for (size_t i = 0; i < ARENA_SIZE; i++)
		received[i] = (char)('A' + i % 23);
	MUST(write_at(file, received, ARENA_SIZE, 0) == total);
	/* A call that enters the server orders our loads after its thread's stores. */
	WORKS(dmafs_buffer_get_length(buffer, &size));
	MUST(size == total && gather(PIECES) == total && !memcmp(expected, received, total));

	WORKS(dmafs_buffer_set_length(buffer, 5000));
	WORKS(dmafs_append(file, &(struct iovec){ memset(received, 'z', 900), 900 }, 1, &offset,
	                   &size));
	MUST(offset == 5000 && size == 900);
	WORKS(dmafs_buffer_get_length(buffer, &size));
	gather(PIECES);
	MUST(size == 5900 && is_all(expected + 5000, 900, 'z') &&
	     is_all(expected + size, total - size, 0));
	check_file(file, size);
	MUST(count_gaps() == ARENA_SIZE - total);
	WORKS(dmafs_close(file));
	WORKS(dmafs_withdraw(buffer));
}

static void empty_and_impossible(void)
{
	const struct iovec empty[] = { { NULL, 0 }, { arena, 0 } },
			   nowhere[] = { { arena, 1 }, { NULL, 1 } };
	const struct iovec huge[] = { { arena, SSIZE_MAX }, { arena, 1 } };

	WORKS(dmafs_expose_pieces(server, "none", NULL, 0, 0, NULL, NULL));
	WORKS(dmafs_expose_pieces(server, "empty", empty, 2, DMAFS_WRITABLE, NULL, NULL));
	MUST(!read_at(open_file(peer, "none", O_RDONLY), received, 1, 0));
	MUST(!read_at(open_file(peer, "empty", O_RDWR), received, 1, 0));
	GIVES(dmafs_expose_pieces(server, "bad", NULL, 1, 0, NULL, NULL), -EINVAL);
	GIVES(dmafs_expose_pieces(server, "bad", nowhere, 2, 0, NULL, NULL), -EINVAL);
	GIVES(dmafs_expose_pieces(server, "bad", huge, 2, 0, NULL, NULL), -EINVAL);
}

static void events_bring_their_context(void)
{
	static char bytes[2];
	struct dmafs_event event = { .struct_size = sizeof(event) - 1 };
	struct dmafs_buffer *with, *without;

	WORKS(dmafs_expose_pieces(server, "in/with", &(struct iovec){ bytes, 1 }, 1, DMAFS_WRITABLE,
	                          bytes, &with));
	WORKS(dmafs_expose(server, "in/without", bytes + 1, 1, DMAFS_WRITABLE, &without));
	WORKS(dmafs_close(open_file(peer, "in/with", O_WRONLY)));
	WORKS(dmafs_close(open_file(peer, "in/without", O_WRONLY)));
	GIVES(dmafs_server_take_event(server, &event), -EINVAL);
	event.struct_size++;
	WORKS(dmafs_server_take_event(server, &event));
	MUST(event.buffer == with && event.context == bytes && event.events == DMAFS_EVENT_CLOSED);
	MUST(!strcmp(dmafs_buffer_name(with), "in/with"));
	WORKS(dmafs_server_take_event(server, &event));
	MUST(event.buffer == without && !event.context);
	GIVES(dmafs_server_take_event(server, &event), -EAGAIN);
}

int main(int argc, char **argv)
{
	struct dmafs_client *client;

	MUST(argc == 3);
	arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	MUST(arena != MAP_FAILED);
	WORKS(dmafs_server_start(argv[1], &server));
	peer = start_and_connect(argv[2], dmafs_server_address(server), &client);
	read_only();
	writable();
	empty_and_impossible();
	events_bring_their_context();
	dmafs_client_stop(client);
	dmafs_server_stop(server);
	return 0;
}
