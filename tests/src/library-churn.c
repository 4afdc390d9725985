/*
 * library-churn FIFO
 *
 *   start OPTIONS | address
 *   churn ROUNDS PATH PATH
 *
 * Exposes the file "data" again and again, while a reader and a writer work on it at each PATH. It
 * withdraws it once all four have got through, under their next calls. Then it poisons the memory,
 * and either frees it at once, for a sanitizer to watch, or keeps it to see that the poison stays.
 */
#include "tests/lib/interpreter.h"

#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#define USERS 4
#define KEPT 8
#define SIZE_LIMIT MIB
#define POISON 'P'

struct user {
	pthread_t thread;
	const char *path;
	bool writes;
	atomic_uint last_round; /* in which a call that worked came back */
	unsigned stale;
};

struct block {
	char *memory;
	size_t size;
};

static struct dmafs_server *server;
static atomic_uint this_round;
static atomic_bool over;

/* In no order with other memory, or they would hide the library's races from TSan. */
#define PEEK(variable) atomic_load_explicit(&(variable), memory_order_relaxed)
#define POKE(variable, value) atomic_store_explicit(&(variable), value, memory_order_relaxed)

/* Writers store what the owner did, so a reader that sees another byte has seen freed memory. */
static void use_until_stale(struct user *user, char *data)
{
	int fd = open(user->path, user->writes ? O_WRONLY : O_RDONLY);
	ssize_t size;

	if (fd < 0) {
		if (errno != ENOENT && errno != ESTALE)
			err(1, "cannot open %s", user->path);
		return;
	}
	while ((size = user->writes ? pwrite(fd, data, SIZE_LIMIT, 0)
	                            : pread(fd, data, SIZE_LIMIT, 0)) > 0) {
		MUST(is_all(data, (size_t)size, 'o'));
		POKE(user->last_round, PEEK(this_round));
	}
	if (!size || errno != ESTALE)
		err(1, "%s gave %zd to a %s", user->path, size, user->writes ? "write" : "read");
	user->stale++;
	close(fd);
}

static void *use(void *argument)
{
	char *data = allocate_filled(SIZE_LIMIT, 'o');

	while (!PEEK(over))
		use_until_stale(argument, data);
	free(data);
	return NULL;
}

static void release(struct block *block)
{
	MUST(is_all(block->memory, block->size, POISON));
	free(block->memory);
}

static struct block run_round(struct user *users, unsigned round)
{
	struct block block = { .size = 1 + round * 2654435761U % SIZE_LIMIT };
	uint64_t deadline = fixture_deadline();
	struct dmafs_buffer *buffer;
	struct stat status;

	block.memory = allocate_filled(block.size, 'o');
	POKE(this_round, round);
	WORKS(dmafs_expose(server, "data", block.memory, block.size, DMAFS_WRITABLE, &buffer));
	MUST(!stat(users->path, &status) && (size_t)status.st_size == block.size);
	for (size_t i = 0; i < USERS; i++)
		for (; PEEK(users[i].last_round) != round; usleep(200))
			MUST(clock_now() < deadline);
	WORKS(dmafs_withdraw(buffer));
	memset(block.memory, POISON, block.size);
	MUST(stat(users->path, &status) && errno == ENOENT);
	return block;
}

static int do_churn(const char *const *words)
{
	unsigned rounds = interpreter_size(words[0]);
	struct block kept[KEPT] = { 0 };
	struct user users[USERS];

	for (size_t i = 0; i < USERS; i++) {
		users[i] = (struct user){ .path = words[1 + i / 2], .writes = i % 2 };
		MUST(!pthread_create(&users[i].thread, NULL, use, &users[i]));
	}
	for (unsigned round = 1; round <= rounds; round++) {
		struct block block = run_round(users, round), *place = &kept[round / 2 % KEPT];

		release(round % 2 ? &block : place);
		if (round % 2 == 0)
			*place = block;
	}
	POKE(over, true);
	for (size_t i = 0; i < USERS; i++)
		MUST(!pthread_join(users[i].thread, NULL) && users[i].stale > rounds / 4);
	for (size_t i = 0; i < KEPT; i++)
		release(&kept[i]);
	return 0;
}

static int do_start(const char *const *words)
{
	return dmafs_server_start(words[0], &server);
}

static int do_address(const char *const *words UNUSED)
{
	return interpreter_say("%s", dmafs_server_address(server));
}

int main(int argc, char **argv)
{
	static const struct interpreter_call calls[] = {
		{ "start", do_start },
		{ "address", do_address },
		{ "churn", do_churn },
		{ 0 },
	};

	MUST(argc == 2);
	interpreter_run(argv[1], calls);
	dmafs_server_stop(server);
	return 0;
}
