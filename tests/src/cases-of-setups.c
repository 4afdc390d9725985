/* cases-of-setups [CASE]: reads and writes in processes that are set up in unusual ways. */
#include "tests/lib/cases.h"

#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define SMALL_STACK (32 * KIB)
#define NOBODY 65534
#define LONG_WRITE (48 * MIB)

static int fd;
static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;

static void write_byte(void)
{
	MUST(pwrite(fd, "x", 1, 0) == 1);
}

static void write_in_handler(int number UNUSED)
{
	write_byte();
}

static void *write_in_thread(void *unused)
{
	write_byte();
	return unused;
}

static void small_stacks(void)
{
	char *stack = mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_attr_t small;
	pthread_t thread;

	fd = make_file("file", "a");
	stack += MIB - SMALL_STACK;
	MUST(!mprotect(stack, SMALL_STACK, PROT_READ | PROT_WRITE));
	MUST(!sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = SMALL_STACK }, NULL));
	sigaction(SIGUSR1,
	          &(struct sigaction){ .sa_handler = write_in_handler, .sa_flags = SA_ONSTACK },
	          NULL);
	raise(SIGUSR1);
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
	MUST(!pthread_create(&thread, &small, write_in_thread, NULL));
	pthread_join(thread, NULL);
	show_file("file");
}

static void lock_log(void)
{
	pthread_mutex_lock(&log_mutex);
	write_byte();
}

static void unlock_log(void)
{
	write_byte();
	pthread_mutex_unlock(&log_mutex);
}

static void *keep_logging(void *unused)
{
	for (;;) {
		lock_log();
		unlock_log();
		usleep(100);
	}
	return unused;
}

static void handlers_of_forks(void)
{
	pthread_t logger;
	sigset_t mask;
	pid_t child;

	pthread_atfork(lock_log, unlock_log, unlock_log);
	fd = make_file("file", "a");
	MUST(!pthread_create(&logger, NULL, keep_logging, NULL));
	child = fork();
	if (!child)
		_exit(0);
	SHOW(status_of(child));
	sigprocmask(SIG_BLOCK, NULL, &mask);
	SHOW(sigismember(&mask, SIGTERM));
}

static void new_identities(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];
	pid_t child;

	fd = make_file("file", "a");
	child = fork();
	if (!child) {
		write_byte();
		_exit(unshare(CLONE_NEWUSER) ? errno : 0);
	}
	printf("a new namespace is %s\n", status_of(child) == EINVAL ? "refused" : "no problem");
	write_byte();
	prctl(PR_SET_KEEPCAPS, 1);
	SHOW(setresuid(NOBODY, NOBODY, NOBODY));
	syscall(SYS_capget, &header, sets);
	sets->effective = sets->permitted;
	SHOW(syscall(SYS_capset, &header, sets));
	SHOW(setresgid(NOBODY, NOBODY, NOBODY));
}

/* None of these asks for the length. */
static void the_kernel_knows_the_length(void)
{
	char *block = allocate_filled(BLOCK, 'c');
	off_t offset = 0;
	char *mapped;
	pid_t child;

	fd = make_file("file", "");
	mapped = mmap(NULL, BLOCK, PROT_READ, MAP_SHARED, fd, 0);
	child = fork();
	if (!child)
		_exit(write(fd, block, BLOCK) != BLOCK);
	SHOW(status_of(child));
	SHOW(sendfile(memfd_create("copy", 0), fd, &offset, MIB));
	SHOW(count_run(mapped, BLOCK, 'c'));
	SHOW(pwritev2(make_file("other", "ab"), &(struct iovec){ block, 3 }, 1, 0, RWF_APPEND));
	show_file("other");
	free(block);
}

static void a_lowered_limit(void)
{
	struct rlimit before;
	ssize_t written;

	fd = make_file("file", "ab");
	write_byte();
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &before);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 5, before.rlim_max });
	written = pwrite(fd, "0123456789", 10, 0);
	setrlimit(RLIMIT_FSIZE, &before);
	SHOW(written);
}

static void a_writer_is_ended(void)
{
	char *data = allocate_filled(LONG_WRITE, 'l');
	struct stat file = { 0 };
	pid_t child;

	fd = make_file("file", "");
	child = fork();
	while (!child)
		if (write(fd, data, LONG_WRITE) < 0 || pause())
			_exit(1);
	while (!file.st_size)
		MUST(!stat("file", &file));
	kill(child, SIGTERM);
	SHOW(status_of(child));
	MUST(!fstat(fd, &file));
	SHOW(lseek(fd, 0, SEEK_CUR) > file.st_size);
	unlink("file");
	free(data);
}

int main(int argc UNUSED, char **argv)
{
	static const struct test_case cases[] = {
		{ "small-stacks", small_stacks },
		{ "handlers-of-forks", handlers_of_forks },
		{ "new-identities", new_identities },
		{ "length", the_kernel_knows_the_length },
		{ "lowered-limit", a_lowered_limit },
		{ "ended-writer", a_writer_is_ended },
		{ 0 },
	};

	return run_case(cases, argv[1]);
}
