/*
 * library-owner FIFO
 *
 * Exposes its own memory, and sleeps between calls. A buffer starts full of o, at an odd address
 * between two margins of #. Its file is called what comes before any @ in NAME.
 *
 *   start OPTIONS | address | stop
 *   expose NAME SIZE [FLAGS [PLACE]]  FLAGS has the letters of writable, resizable and events, and
 *                                     PLACE is stack, sealed for pages that cannot be written, or
 *                                     backwards for pieces of one byte, from the last to the first
 *   withdraw NAME                     and fill the memory with P
 *   store NAME OFFSET SIZE CHAR
 *   memory NAME                       gives its runs, if the margins are whole
 *   length NAME [SIZE] | announce NAME [COUNT]
 *   event                             waits on the descriptor, and gives the next
 *   no-event                          the descriptor and the queue must both be empty
 */
#include "tests/lib/interpreter.h"

#include <sys/mman.h>

#define MARGIN 4099
#define STACK_ROOM (64 * KIB)

struct exposed {
	char name[64];
	char *memory;
	size_t size;
	struct dmafs_buffer *buffer;
};

static struct dmafs_server *server;
static struct exposed table[32];
static size_t count;
static char *stack_room;

static struct exposed *find(const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(table[i].name, name))
			return &table[i];
	errx(2, "no buffer is called %s", name);
}

static int do_start(const char *const *words)
{
	return dmafs_server_start(words[0], &server);
}

static int do_address(const char *const *words UNUSED)
{
	return interpreter_say("%s", dmafs_server_address(server));
}

static int do_stop(const char *const *words UNUSED)
{
	dmafs_server_stop(server);
	server = NULL;
	return 0;
}

static char *place(size_t size, const char *where)
{
	size_t whole = size + 2 * MARGIN;
	char *start = stack_room;

	if (strcmp(where, "stack") != 0)
		start = mmap(NULL, whole, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		             0);
	MUST(start == stack_room ? whole <= STACK_ROOM : start != MAP_FAILED);
	memset(start, '#', whole);
	memset(start + MARGIN, 'o', size);
	MUST(strcmp(where, "sealed") != 0 || !mprotect(start, whole, PROT_READ));
	return start + MARGIN;
}

static int expose_backwards(struct exposed *exposed, const char *file, unsigned flags)
{
	struct iovec *pieces = calloc(exposed->size, sizeof(*pieces));
	int status;

	MUST(pieces);
	for (size_t i = 0; i < exposed->size; i++)
		pieces[i] = (struct iovec){ exposed->memory + exposed->size - 1 - i, 1 };
	status = dmafs_expose_pieces(server, file, pieces, exposed->size, flags, NULL,
	                             &exposed->buffer);
	free(pieces);
	return status;
}

static int do_expose(const char *const *words)
{
	unsigned flags = (strchr(words[2], 'w') ? DMAFS_WRITABLE : 0) |
	                 (strchr(words[2], 'r') ? DMAFS_RESIZABLE : 0) |
	                 (strchr(words[2], 'e') ? DMAFS_WRITE_EVENTS : 0);
	struct exposed *exposed = &table[count++];
	char file[sizeof(exposed->name)];

	MUST(count <= ARRAY_SIZE(table));
	snprintf(exposed->name, sizeof(exposed->name), "%s", words[0]);
	snprintf(file, sizeof(file), "%.*s", (int)strcspn(words[0], "@"), words[0]);
	exposed->size = interpreter_size(words[1]);
	exposed->memory = place(exposed->size, words[3]);
	if (!strcmp(words[3], "backwards"))
		return expose_backwards(exposed, file, flags);
	return dmafs_expose(server, file, exposed->memory, exposed->size, flags, &exposed->buffer);
}

static int do_withdraw(const char *const *words)
{
	struct exposed *exposed = find(words[0]);
	int status = dmafs_withdraw(exposed->buffer);

	exposed->buffer = NULL;
	memset(exposed->memory, 'P', exposed->size);
	return status;
}

static int do_store(const char *const *words)
{
	memset(find(words[0])->memory + interpreter_size(words[1]), *words[3],
	       interpreter_size(words[2]));
	return 0;
}

static int do_memory(const char *const *words)
{
	const struct exposed *exposed = find(words[0]);

	if (!is_all(exposed->memory - MARGIN, MARGIN, '#') ||
	    !is_all(exposed->memory + exposed->size, MARGIN, '#'))
		return interpreter_say("a margin has changed");
	return interpreter_say_runs(exposed->memory, exposed->size);
}

static int do_length(const char *const *words)
{
	struct dmafs_buffer *buffer = find(words[0])->buffer;
	size_t length;

	if (*words[1])
		return dmafs_buffer_set_length(buffer, interpreter_size(words[1]));
	WORKS(dmafs_buffer_get_length(buffer, &length));
	return interpreter_say("%zu", length);
}

static int do_announce(const char *const *words)
{
	for (size_t left = *words[1] ? interpreter_size(words[1]) : 1; left; left--)
		WORKS(dmafs_announce(find(words[0])->buffer));
	return 0;
}

static bool has_event(int timeout_ms)
{
	int fd;

	WORKS(dmafs_server_event_fd(server, &fd));
	return is_readable(fd, timeout_ms);
}

static int do_event(const char *const *words UNUSED)
{
	struct dmafs_buffer *buffer;
	unsigned events;

	if (!has_event(wait_limit_ms()))
		return -ETIMEDOUT;
	WORKS(dmafs_server_next_event(server, &buffer, &events));
	MUST(find(dmafs_buffer_name(buffer))->buffer == buffer);
	return interpreter_say("%s%s%s%s", dmafs_buffer_name(buffer),
	                       events & DMAFS_EVENT_WRITTEN ? " written" : "",
	                       events & DMAFS_EVENT_SYNCED ? " synced" : "",
	                       events & DMAFS_EVENT_CLOSED ? " closed" : "");
}

static int do_no_event(const char *const *words)
{
	struct dmafs_buffer *buffer;
	unsigned events;

	if (has_event(0))
		return do_event(words);
	GIVES(dmafs_server_next_event(server, &buffer, &events), -EAGAIN);
	return 0;
}

int main(int argc, char **argv)
{
	static const struct interpreter_call calls[] = {
		{ "start", do_start },   { "address", do_address },   { "stop", do_stop },
		{ "expose", do_expose }, { "withdraw", do_withdraw }, { "store", do_store },
		{ "memory", do_memory }, { "length", do_length },     { "announce", do_announce },
		{ "event", do_event },   { "no-event", do_no_event }, { 0 },
	};
	char room[STACK_ROOM];

	MUST(argc == 2);
	stack_room = room;
	interpreter_run(argv[1], calls);
	dmafs_server_stop(server);
	stack_room = NULL;
	return 0;
}
