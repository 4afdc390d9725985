/* The library's refusals, messages and log, with a server and a client in one process. */
#include "tests/lib/library_checks.h"

#include <dirent.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

/* cmocka has a fail() of its own. */
#undef fail
#include <cmocka.h>

#define SERVER_OPTIONS "listen=127.0.0.1:0,provider=tcp"
#define CLIENT_OPTIONS "provider=tcp"
#define FD_LIMIT 200
#define UNTOUCHED ((void *)1)

#define assert_works(call) assert_int_equal(call, 0)
#define assert_refused(call, status, text)                                                         \
	do {                                                                                       \
		assert_int_equal(call, status);                                                    \
		if (!strstr(dmafs_last_error(), text))                                             \
			fail_msg("no '%s' in: %s", text, dmafs_last_error());                      \
	} while (0)

static char folder[PATH_MAX], exposed[100], local[300];
static struct dmafs_server *server;
static struct dmafs_client *client;
static struct dmafs_peer *peer;

static int start(void **state UNUSED)
{
	snprintf(folder, sizeof(folder), "%s/dmafs-library-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	MUST(mkdtemp(folder) && !setenv("XDG_CONFIG_HOME", folder, 1));
	WORKS(dmafs_server_start(SERVER_OPTIONS, &server));
	WORKS(dmafs_expose(server, "fixed", exposed, sizeof(exposed), DMAFS_WRITABLE, NULL));
	WORKS(dmafs_expose(server, "sealed", exposed, sizeof(exposed), 0, NULL));
	WORKS(dmafs_client_start(CLIENT_OPTIONS, &client));
	WORKS(dmafs_register(client, local + 100, 100));
	WORKS(dmafs_connect(client, dmafs_server_address(server), &peer));
	return 0;
}

static int stop(void **state UNUSED)
{
	dmafs_client_stop(client);
	dmafs_server_stop(server);
	return chdir(folder) || unlink("dmafs/key") || rmdir("dmafs") || rmdir(folder);
}

static void ending_takes_null(void **state UNUSED)
{
	dmafs_server_stop(NULL);
	dmafs_client_stop(NULL);
	dmafs_disconnect(NULL);
	assert_string_equal(dmafs_version(), DMAFS_VERSION);
}

static void bad_options_are_named(void **state UNUSED)
{
	struct dmafs_server *other = UNTOUCHED;
	struct dmafs_client *second = UNTOUCHED;
	char taken[100];

	assert_refused(dmafs_server_start("lisen=127.0.0.1:0", &other), -EINVAL, "lisen");
	assert_refused(dmafs_server_start("timeout=soon", &other), -EINVAL, "soon");
	assert_refused(dmafs_client_start("listen=127.0.0.1:0", &second), -EINVAL, "listen");
	assert_refused(dmafs_client_start("new\nline=1", &second), -EINVAL, "new\\x0aline");
	snprintf(taken, sizeof(taken), CLIENT_OPTIONS ",listen=%s", dmafs_server_address(server));
	assert_refused(dmafs_server_start(taken, &other), -EADDRINUSE,
	               dmafs_server_address(server));
	assert_ptr_equal(other, UNTOUCHED);
	assert_ptr_equal(second, UNTOUCHED);
}

static void bad_buffers_are_refused(void **state UNUSED)
{
	static const char *const names[] = { "", ".", "..", "a//b" };
	struct dmafs_buffer *buffer = UNTOUCHED;
	char name[NAME_MAX + 2] = "";

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_refused(dmafs_expose(server, names[i], exposed, 1, 0, &buffer), -EINVAL,
		               names[i]);
	assert_int_equal(dmafs_expose(server, "\xff", exposed, 1, 0, &buffer), -EILSEQ);
	memset(name, 'n', NAME_MAX + 1);
	assert_int_equal(dmafs_expose(server, name, exposed, 1, 0, &buffer), -ENAMETOOLONG);
	assert_refused(dmafs_expose(server, "fixed", exposed, 1, 0, &buffer), -EEXIST, "fixed");
	assert_refused(dmafs_expose(server, "x", exposed, 1, 0x80, &buffer), -EINVAL, "flag");
	assert_refused(dmafs_expose(server, "x", exposed, 1, DMAFS_WRITE_EVENTS, &buffer), -EINVAL,
	               "DMAFS_WRITABLE");
	assert_int_equal(dmafs_expose(server, "x", NULL, 1, 0, &buffer), -EINVAL);
	assert_int_equal(dmafs_expose(server, "x", exposed, SIZE_MAX, 0, &buffer), -EINVAL);
	assert_ptr_equal(buffer, UNTOUCHED);

	assert_works(dmafs_expose(server, name + 1, NULL, 0, 0, &buffer));
	assert_string_equal(dmafs_buffer_name(buffer), name + 1);
	assert_works(dmafs_withdraw(buffer));
}

static void bad_opens_are_refused(void **state UNUSED)
{
	struct dmafs_peer *other = UNTOUCHED;
	struct dmafs_file *file = UNTOUCHED;

	assert_refused(dmafs_connect(client, "127.0.0.1:port", &other), -EINVAL, "port");
	assert_refused(dmafs_open(peer, "absent", O_RDONLY, 0, &file), -ENOENT, "absent");
	assert_refused(dmafs_open(peer, "fixed/x", O_RDONLY, 0, &file), -ENOTDIR, "fixed");
	assert_refused(dmafs_open(peer, "sealed", O_RDWR, 0, &file), -EACCES, "sealed");
	assert_refused(dmafs_open(peer, "fixed", O_WRONLY | O_TRUNC, 0, &file), -EPERM, "fixed");
	assert_refused(dmafs_open(peer, "new", O_RDWR | O_CREAT, 0600, &file), -EPERM, "pool");
	assert_int_equal(dmafs_open(peer, "fixed", O_RDWR | O_CREAT | O_EXCL, 0, &file), -EEXIST);
	assert_int_equal(dmafs_open(peer, "fixed", O_RDWR | O_APPEND, 0, &file), -EINVAL);
	assert_int_equal(dmafs_open(peer, "fixed", O_ACCMODE, 0, &file), -EINVAL);
	assert_int_not_equal(dmafs_open(peer, "../fixed", O_RDONLY, 0, &file), 0);
	assert_int_equal(dmafs_open(peer, "", O_RDONLY, 0, &file), -EISDIR);
	assert_ptr_equal(other, UNTOUCHED);
	assert_ptr_equal(file, UNTOUCHED);
}

static int try_connecting(const char *options)
{
	struct dmafs_client *other;
	struct dmafs_peer *link;
	int status;

	WORKS(dmafs_client_start(options, &other));
	status = dmafs_connect(other, dmafs_server_address(server), &link);
	dmafs_client_stop(other);
	return status;
}

static void lasting_refusals_are_told_apart(void **state UNUSED)
{
	char options[PATH_MAX + 100], *path = stpcpy(options, CLIENT_OPTIONS ",key_file=");
	struct error error;

	stpcpy(stpcpy(path, folder), "/other.key");
	assert_works(key_create(path, &error));
	assert_int_equal(try_connecting(options), -EKEYREJECTED);
	assert_works(unlink(path));
	assert_int_equal(try_connecting("provider=sockets"), -EPROTO);
}

static void files_keep_to_their_access(void **state UNUSED)
{
	struct iovec piece = { local + 100, 1 };
	struct dmafs_file *reader, *writer;
	size_t size;

	assert_works(dmafs_open(peer, "fixed", O_RDONLY, 0, &reader));
	assert_works(dmafs_open(peer, "/fixed", O_WRONLY, 0, &writer));
	assert_int_equal(dmafs_write(reader, &piece, 1, 0, &size), -EBADF);
	assert_int_equal(dmafs_file_set_length(reader, 1), -EBADF);
	assert_int_equal(dmafs_read(writer, &piece, 1, 0, &size), -EBADF);
	assert_int_equal(dmafs_file_set_length(writer, 1), -EPERM);
	assert_int_equal(dmafs_read(reader, &piece, 1, UINT64_MAX, &size), -EINVAL);
	assert_works(dmafs_close(reader));
	assert_works(dmafs_close(writer));
}

static void memory_need_not_be_registered(void **state UNUSED)
{
	const struct iovec pieces[] = { { local, 10 }, { local + 99, 2 }, { local + 150, 88 } };
	struct dmafs_file *file;
	size_t size;

	memset(exposed, 'o', sizeof(exposed));
	assert_works(dmafs_open(peer, "fixed", O_RDWR, 0, &file));
	assert_works(dmafs_read(file, pieces, 3, 0, &size));
	assert_int_equal(size, 100);
	assert_true(is_all(local, 10, 'o') && is_all(local + 10, 89, 0));
	assert_true(is_all(local + 150, 88, 'o') && is_all(local + 238, 62, 0));
	assert_works(dmafs_write(file, &(struct iovec){ (char *)"constant", 8 }, 1, 0, &size));
	assert_memory_equal(exposed, "constanto", 9);

	assert_int_equal(dmafs_register(client, local + 50, 51), -EEXIST);
	assert_int_equal(dmafs_unregister(client, local + 101), -ENOENT);
	assert_works(dmafs_close(file));
}

static void bad_memory_gives_efault(void **state UNUSED)
{
	char *sealed = mmap(NULL, 100, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const struct iovec bad[] = { { sealed, 10 }, { NULL, 10 }, { (char *)-4096, 10 } };
	struct dmafs_completion completion;
	struct dmafs_file *file;
	size_t size;

	memset(exposed, 'o', sizeof(exposed));
	assert_works(dmafs_open(peer, "fixed", O_RDWR, 0, &file));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_int_equal(dmafs_read(file, &bad[i], 1, 0, &size), -EFAULT);
		assert_int_equal(dmafs_write(file, &bad[i], 1, 0, &size), -EFAULT);
		assert_works(dmafs_start_read(file, &bad[i], 1, 0, NULL));
		assert_works(dmafs_next_completion(client, -1, &completion));
		assert_int_equal(completion.status, -EFAULT);
	}
	assert_int_equal(dmafs_read(file, &(struct iovec){ (char *)"constant", 8 }, 1, 0, &size),
	                 -EFAULT);
	assert_int_equal(dmafs_next_completion(client, -1, &completion), -ENOENT);
	assert_int_equal(dmafs_next_completion(client, 1, &completion), -EAGAIN);
	assert_true(is_all(exposed, sizeof(exposed), 'o'));
	assert_works(dmafs_read(file, &(struct iovec){ local, 1 }, 1, 0, &size));
	assert_works(dmafs_close(file));
	munmap(sealed, 100);
}

static void *fail_elsewhere(void *seen)
{
	struct dmafs_file *file;

	MUST(!*dmafs_last_error());
	GIVES(dmafs_open(peer, "theirs", O_RDONLY, 0, &file), -ENOENT);
	*(bool *)seen = strstr(dmafs_last_error(), "theirs");
	return NULL;
}

static void each_thread_has_its_last_error(void **state UNUSED)
{
	struct dmafs_file *file;
	bool seen = false;
	pthread_t thread;

	assert_refused(dmafs_open(peer, "mine", O_RDONLY, 0, &file), -ENOENT, "mine");
	assert_works(pthread_create(&thread, NULL, fail_elsewhere, &seen));
	assert_works(pthread_join(thread, NULL));
	assert_true(seen);
	assert_non_null(strstr(dmafs_last_error(), "mine"));
}

struct heard {
	atomic_bool inside;
	atomic_uint count;
	int level;
	char line[1024];
};

static void hear_slowly(void *context, int level, const char *line)
{
	struct heard *heard = context;

	MUST(!atomic_exchange(&heard->inside, true));
	heard->level = level;
	snprintf(heard->line, sizeof(heard->line), "%s", line);
	heard->count++;
	usleep(50000);
	heard->inside = false;
}

/* A peer that goes away is logged from the client's own thread. */
static void log_reaches_the_callback(void **state UNUSED)
{
	uint64_t deadline = fixture_deadline();
	struct dmafs_server *brief;
	struct dmafs_peer *lost;
	struct heard heard = { 0 };
	char address[100];

	assert_works(dmafs_server_start(SERVER_OPTIONS, &brief));
	snprintf(address, sizeof(address), "%s", dmafs_server_address(brief));
	assert_works(dmafs_connect(client, address, &lost));
	dmafs_set_log(hear_slowly, &heard);
	dmafs_server_stop(brief);
	while (!heard.count && clock_now() < deadline)
		usleep(1000);
	dmafs_set_log(NULL, NULL);
	assert_false(heard.inside);
	assert_in_range(heard.level, LOG_ERR, LOG_DEBUG);
	assert_non_null(strstr(heard.line, address));
	dmafs_disconnect(lost);
	assert_refused(dmafs_connect(client, address, &lost), -EHOSTDOWN, address);
}

static size_t count_entries(const char *path)
{
	DIR *listing = opendir(path);
	size_t count = 0;

	MUST(listing);
	while (readdir(listing))
		count++;
	closedir(listing);
	return count;
}

/* Stopping is left to end the buffer, the peer, the file, the registration and the transfer. */
static void start_and_stop(bool server_first)
{
	struct dmafs_server *brief;
	struct dmafs_client *user;
	struct dmafs_peer *link;
	struct dmafs_file *file;
	int fd;

	WORKS(dmafs_server_start(SERVER_OPTIONS, &brief));
	WORKS(dmafs_server_event_fd(brief, &fd));
	MUST(fcntl(fd, F_GETFD) == FD_CLOEXEC);
	WORKS(dmafs_expose(brief, "data", exposed, sizeof(exposed), 0, NULL));
	WORKS(dmafs_client_start(CLIENT_OPTIONS, &user));
	WORKS(dmafs_register(user, local, 100));
	WORKS(dmafs_connect(user, dmafs_server_address(brief), &link));
	WORKS(dmafs_open(link, "data", O_RDONLY, 0, &file));
	WORKS(dmafs_start_read(file, &(struct iovec){ local, 100 }, 1, 0, NULL));
	dmafs_server_stop(server_first ? brief : NULL);
	dmafs_client_stop(user);
	dmafs_server_stop(server_first ? NULL : brief);
}

/* A thread that has been joined can stay in /proc for a moment. */
static void stopping_leaves_nothing(void **state UNUSED)
{
	size_t threads = count_entries("/proc/self/task"), fds = count_entries("/proc/self/fd");
	uint64_t deadline = fixture_deadline();

	for (int round = 0; round < 6; round++)
		start_and_stop(round % 2);
	while (count_entries("/proc/self/task") > threads && clock_now() < deadline)
		usleep(1000);
	assert_in_range(count_entries("/proc/self/task"), 0, threads);
	assert_int_equal(count_entries("/proc/self/fd"), fds);
}

static int start_server(void)
{
	struct dmafs_server *brief = NULL;
	int status = dmafs_server_start(SERVER_OPTIONS, &brief);

	dmafs_server_stop(brief);
	return status;
}

static int start_client(void)
{
	struct dmafs_client *brief = NULL;
	int status = dmafs_client_start(CLIENT_OPTIONS, &brief);

	dmafs_client_stop(brief);
	return status;
}

/* Frees one descriptor after another, so that each that the start needs is missing once. */
static unsigned count_starved_failures(int (*attempt)(void))
{
	int held[FD_LIMIT], count = 0;
	unsigned failures = 0;

	while ((held[count] = dup(STDERR_FILENO)) >= 0)
		count++;
	for (; count && attempt(); failures++)
		close(held[--count]);
	MUST(count);
	while (count)
		close(held[--count]);
	return failures;
}

static void running_out_of_descriptors_is_an_error(void **state UNUSED)
{
	int output = memfd_create("output", 0), saved = dup(STDERR_FILENO);
	size_t fds = count_entries("/proc/self/fd");
	unsigned of_server, of_client;
	struct rlimit limit;

	MUST(!getrlimit(RLIMIT_NOFILE, &limit) && dup2(output, STDERR_FILENO) >= 0);
	MUST(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){ FD_LIMIT, limit.rlim_max }));
	of_server = count_starved_failures(start_server);
	of_client = count_starved_failures(start_client);
	MUST(!setrlimit(RLIMIT_NOFILE, &limit) && dup2(saved, STDERR_FILENO) >= 0);
	assert_true(of_server > 1 && of_client > 1);
	assert_int_equal(lseek(output, 0, SEEK_END), 0);
	assert_int_equal(count_entries("/proc/self/fd"), fds);
	close(output);
	close(saved);
}

static void a_child_does_not_keep_the_port(void **state UNUSED)
{
	struct dmafs_server *brief;
	char options[100];
	pid_t child;
	int status;

	assert_works(dmafs_server_start(SERVER_OPTIONS, &brief));
	snprintf(options, sizeof(options), CLIENT_OPTIONS ",listen=%s",
	         dmafs_server_address(brief));
	child = fork();
	if (!child)
		_exit((int)sleep(60));
	MUST(child > 0);
	dmafs_server_stop(brief);
	status = dmafs_server_start(options, &brief);
	MUST(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
	assert_works(status);
	dmafs_server_stop(brief);
}

/* Makes one call of each kind, with a cancellation pending from the start. */
static void *call_while_cancelled(void *finished)
{
	struct dmafs_server *brief;
	struct dmafs_client *second;
	struct dmafs_buffer *buffer;
	struct dmafs_file *file;
	struct dmafs_peer *reached;

	pthread_cancel(pthread_self());
	WORKS(dmafs_server_start(SERVER_OPTIONS, &brief));
	WORKS(dmafs_expose(brief, "data", exposed, sizeof(exposed), DMAFS_WRITABLE, &buffer));
	WORKS(dmafs_client_start(CLIENT_OPTIONS, &second));
	WORKS(dmafs_register(second, local, sizeof(local)));
	WORKS(dmafs_connect(second, dmafs_server_address(brief), &reached));
	WORKS(dmafs_open(reached, "data", O_RDWR, 0, &file));
	WORKS(dmafs_write(file, &(struct iovec){ local, 1 }, 1, 0, &(size_t){ 0 }));
	WORKS(dmafs_close(file));
	WORKS(dmafs_server_next_event(brief, &buffer, &(unsigned){ 0 }));
	WORKS(dmafs_withdraw(buffer));
	dmafs_client_stop(second);
	dmafs_server_stop(brief);
	*(bool *)finished = true;
	pthread_testcancel();
	return NULL;
}

static void no_call_is_cut_short_by_cancellation(void **state UNUSED)
{
	bool finished = false;
	pthread_t thread;
	void *result;

	assert_works(pthread_create(&thread, NULL, call_while_cancelled, &finished));
	assert_works(pthread_join(thread, &result));
	assert_true(finished);
	assert_ptr_equal(result, PTHREAD_CANCELED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stopping_leaves_nothing),
		cmocka_unit_test(running_out_of_descriptors_is_an_error),
		cmocka_unit_test(a_child_does_not_keep_the_port),
		cmocka_unit_test(ending_takes_null),
		cmocka_unit_test(bad_options_are_named),
		cmocka_unit_test(bad_buffers_are_refused),
		cmocka_unit_test(bad_opens_are_refused),
		cmocka_unit_test(lasting_refusals_are_told_apart),
		cmocka_unit_test(files_keep_to_their_access),
		cmocka_unit_test(memory_need_not_be_registered),
		cmocka_unit_test(bad_memory_gives_efault),
		cmocka_unit_test(each_thread_has_its_last_error),
		cmocka_unit_test(log_reaches_the_callback),
		cmocka_unit_test(no_call_is_cut_short_by_cancellation),
	};

	return cmocka_run_group_tests(tests, start, stop);
}
