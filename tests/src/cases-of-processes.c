/* cases-of-processes [CASE]: reads and writes amid forks, threads, signals and closes. */
#include "tests/lib/cases.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>

#define WORKERS 4
#define RECORDS 200 /* of each */
#define RECORD_WORDS 2048
#define DESCRIPTORS 1024
#define SIGNALS 300

static int shared_fd;
static struct tally {
	atomic_uint written, seen[WORKERS * RECORDS];
} * tally;

static void show_letters(int fd, size_t count)
{
	while (count--)
		putchar(next_letter(fd));
	putchar('\n');
}

static void dup_shares_the_offset(void)
{
	int fd = make_file("file", "abcde"), copy = dup(fd), apart = open("file", O_RDWR);

	show_letters(fd, 1);
	show_letters(copy, 1);
	show_letters(apart, 1);
	SHOW(write(copy, "x", 1) + write(fd, "y", 1));
	SHOW(lseek(copy, 3 * BLOCK, SEEK_SET));
	close(copy);
	show_letters(fd, 1);
	SHOW(dup2(apart, fd) == fd);
	show_letters(fd, 1);
	show_file("file");
}

static void *write_records(void *unused)
{
	unsigned record[RECORD_WORDS];

	for (size_t i = 0; i < RECORDS; i++) {
		unsigned number = tally->written++;

		for (size_t word = 0; word < RECORD_WORDS; word++)
			record[word] = number;
		MUST(write(shared_fd, record, sizeof(record)) == sizeof(record));
	}
	return unused;
}

static void *read_records(void *unused)
{
	unsigned record[RECORD_WORDS];
	ssize_t size;

	while ((size = read(shared_fd, record, sizeof(record)))) {
		MUST(size == sizeof(record) && *record < ARRAY_SIZE(tally->seen));
		MUST(!memcmp(record, record + 1, sizeof(record) - sizeof(*record)));
		tally->seen[*record]++;
	}
	return unused;
}

static void in_threads(void *(*work)(void *))
{
	pthread_t threads[WORKERS];

	for (size_t i = 0; i < WORKERS; i++)
		MUST(!pthread_create(&threads[i], NULL, work, NULL));
	for (size_t i = 0; i < WORKERS; i++)
		MUST(!pthread_join(threads[i], NULL));
}

static void in_children(void *(*work)(void *))
{
	pid_t children[WORKERS];

	for (size_t i = 0; i < WORKERS; i++)
		if (!(children[i] = fork()))
			_exit(work(NULL) != NULL);
	for (size_t i = 0; i < WORKERS; i++)
		MUST(!status_of(children[i]));
}

/* All use one offset. Each record must be written whole, and then be read once. */
static void share_records(void (*together)(void *(*)(void *)))
{
	unsigned once = 0;

	tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
	             0);
	close(make_file("first", "a"));
	shared_fd = make_file("file", "");
	together(write_records);
	SHOW(lseek(shared_fd, 0, SEEK_CUR));
	SHOW(lseek(shared_fd, 0, SEEK_END));
	lseek(shared_fd, 0, SEEK_SET);
	together(read_records);
	SHOW(lseek(shared_fd, 0, SEEK_CUR));
	for (size_t i = 0; i < ARRAY_SIZE(tally->seen); i++)
		once += tally->seen[i] == 1;
	SHOW(once);
}

static void threads_share_the_offset(void)
{
	share_records(in_threads);
}

static void children_share_the_offset(void)
{
	share_records(in_children);
}

static void *keep_reading(void *stop)
{
	char block[BLOCK];

	while (!*(atomic_bool *)stop)
		MUST(pread(shared_fd, block, BLOCK, 0) == BLOCK && is_all(block, BLOCK, 'a'));
	return NULL;
}

static void forks_beside_a_reader(void)
{
	atomic_bool stop = false;
	pthread_t reader;

	shared_fd = make_file("file", "abcdef");
	MUST(!pthread_create(&reader, NULL, keep_reading, &stop));
	for (size_t i = 0; i < 3; i++) {
		pid_t child = fork();

		if (!child)
			_exit(next_letter(shared_fd));
		printf("%c\n", status_of(child));
		show_letters(shared_fd, 1);
	}
	pthread_cancel(reader);
	pthread_join(reader, NULL);
	SHOW(pwrite(shared_fd, "x", 1, 0));
}

static void close_unseen(int fd)
{
	((typeof(close) *)dlsym(dlopen(LIBC_SO, RTLD_NOW), "close"))(fd);
}

static void numbers_are_reused(void)
{
	int fd, ends[2];

	close(make_file("other", "xy"));
	fd = make_file("file", "ab");
	show_letters(fd, 1);
	close_unseen(fd);
	SHOW(read(fd, &(char){ 0 }, 1));
	SHOW(open("other", O_RDWR) == fd);
	show_letters(fd, 1);
	SHOW(write(fd, "o", 1));
	close_unseen(fd);
	SHOW(open("other", O_RDONLY) == fd);
	SHOW(write(fd, "p", 1));
	close_unseen(fd);
	SHOW(!pipe(ends) && ends[0] == fd && write(ends[1], "q", 1) == 1);
	SHOW(read(fd, (char[8]){ 0 }, 8));
	show_file("file");
	show_file("other");
}

#if !__GLIBC_PREREQ(2, 34)
static void closefrom(int first)
{
	for (int fd = first; fd < DESCRIPTORS; fd++)
		close(fd);
}
#endif

static void everything_is_closed(void)
{
	int fd = make_file("file", "abcd");

	SHOW(fd);
	for (int other = fd + 1; other < DESCRIPTORS; other++)
		close(other);
	show_letters(fd, 1);
	closefrom(fd + 1);
	show_letters(fd, 1);
	for (int other = fd + 1; other < DESCRIPTORS - 100; other++)
		MUST(dup2(fd, other) == other);
	show_letters(DESCRIPTORS - 101, 1);
	for (int other = fd + 1; other < DESCRIPTORS - 100; other++)
		MUST(lseek(other, 0, SEEK_CUR) == 3 * BLOCK && !syscall(SYS_close, other));
	show_letters(fd, 1);
	SHOW(open("file", O_RDONLY));
	execlp("ls", "ls", "-x", "/proc/self/fd", NULL);
}

static void vfork_and_spawn(void)
{
	const char *dd[] = { "dd", "bs=64K", "count=1", "of=spawned", "status=none", NULL };
	int fd = make_file("file", "abcde");
	posix_spawn_file_actions_t actions;
	pid_t child;

	/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	child = vfork();
	if (!child) {
		char first = next_letter(fd);

		dup2(fd, STDIN_FILENO);
		closefrom(STDERR_FILENO + 1);
		_exit(first == 'a' ? next_letter(STDIN_FILENO) : '?');
	}
	/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	printf("%c\n", status_of(child));
	show_letters(fd, 1);
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, fd, STDIN_FILENO);
	MUST(!posix_spawnp(&child, *dd, &actions, NULL, (char **)dd, environ));
	SHOW(status_of(child));
	show_letters(fd, 1);
	show_file("spawned");
}

static sigjmp_buf escape;
static volatile sig_atomic_t handled, mishandled;

static void read_in_handler(int number UNUSED)
{
	int saved = errno;
	char byte = 0;

	/* The signal is for the program's own thread. */
	if (syscall(SYS_gettid) != getpid() || pread(shared_fd, &byte, 1, BLOCK) != 1 ||
	    byte != 'b')
		mishandled++;
	errno = saved;
	if (++handled % 50 == 0)
		siglongjmp(escape, 1);
}

static void signals_interrupt_nothing(void)
{
	static char block[BLOCK];
	struct sigaction action = { .sa_handler = read_in_handler };
	const struct itimerval often = { .it_value.tv_usec = 1000, .it_interval.tv_usec = 1000 };
	static unsigned changed;
	sigset_t mask;

	shared_fd = make_file("file", "ab");
	sigaction(SIGALRM, &action, NULL);
	if (!sigsetjmp(escape, true))
		setitimer(ITIMER_REAL, &often, NULL);
	while (handled < SIGNALS) {
		MUST(pread(shared_fd, block, BLOCK, 0) == BLOCK && is_all(block, BLOCK, 'a'));
		MUST(pwrite(shared_fd, block, BLOCK, 0) == BLOCK);
	}
	signal(SIGALRM, SIG_IGN);
	SHOW(mishandled);
	sigprocmask(SIG_BLOCK, NULL, &mask);
	for (int number = 1; number < SIGRTMIN; number++)
		changed += sigismember(&mask, number) == 1 ||
		           (!sigaction(number, NULL, &action) && action.sa_handler != SIG_DFL &&
		            action.sa_handler != SIG_IGN);
	SHOW(changed);
}

int main(int argc UNUSED, char **argv)
{
	static const struct test_case cases[] = {
		{ "dup", dup_shares_the_offset },
		{ "threads", threads_share_the_offset },
		{ "children", children_share_the_offset },
		{ "forks-beside-a-reader", forks_beside_a_reader },
		{ "reused-numbers", numbers_are_reused },
		{ "closing-everything", everything_is_closed },
		{ "vfork", vfork_and_spawn },
		{ "signals", signals_interrupt_nothing },
		{ 0 },
	};

	return run_case(cases, argv[1]);
}
