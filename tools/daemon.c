#include "tools/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static int parent_pipe = -1; /* open while a parent waits for us */
static bool detached;

static void write_line(void *context UNUSED, int level, const char *line)
{
	if (detached)
		syslog(level, "%s", line);
	else if (parent_pipe < 0 || level <= LOG_WARNING)
		fprintf(stderr, "dmafs: %s\n", line);
}

const struct log program_log = { write_line, NULL };

static void on_signal(evutil_socket_t number UNUSED, short what UNUSED, void *context)
{
	struct daemon *daemon = context;

	daemon->told_to_stop = true;
	loop_stop(&daemon->loop);
}

static void raise_limit(int resource)
{
	struct rlimit limit;

	if (!getrlimit(resource, &limit)) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
}

int daemon_init(struct daemon *daemon, struct error *error)
{
	static const int numbers[] = { SIGTERM, SIGINT };

	*daemon = (struct daemon){ 0 };
	signal(SIGPIPE, SIG_IGN);
	/* Losing the terminal must not lose the memory, or leave a dead mount. */
	signal(SIGHUP, SIG_IGN);
	/* Each connection takes a few descriptors, and on a card some pinned memory. */
	raise_limit(RLIMIT_NOFILE);
	raise_limit(RLIMIT_MEMLOCK);

	if (loop_init(&daemon->loop, program_log))
		return fail(error, -ENOMEM, "cannot make an event loop");
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		evsignal_assign(&daemon->signals[i], daemon->loop.base, numbers[i], on_signal,
		                daemon);
		evsignal_add(&daemon->signals[i], NULL);
	}
	return 0;
}

void daemon_destroy(struct daemon *daemon)
{
	for (size_t i = 0; i < ARRAY_SIZE(daemon->signals); i++)
		evsignal_del(&daemon->signals[i]);
	loop_destroy(&daemon->loop);
}

static void point_at_null(int fd)
{
	int null = open("/dev/null", O_RDWR);

	if (null >= 0 && null != fd) {
		dup2(null, fd);
		close(null);
	}
}

int daemon_fork(struct error *error)
{
	int ends[2], status;
	pid_t child;
	char ready;

	if (pipe2(ends, O_CLOEXEC) || (child = fork()) < 0)
		return fail(error, -errno, "cannot go to the background: %m");
	close(ends[child ? 1 : 0]);
	if (!child) {
		parent_pipe = ends[1];
		point_at_null(STDIN_FILENO);
		point_at_null(STDOUT_FILENO);
		return 0;
	}

	if (read(ends[0], &ready, 1) == 1)
		_exit(EXIT_SUCCESS);
	if (waitpid(child, &status, 0) != child)
		_exit(EXIT_FAILURE);
	if (WIFSIGNALED(status))
		log_print(&program_log, LOG_ERR, "the daemon died of signal %d", WTERMSIG(status));
	_exit(WEXITSTATUS(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
}

void daemon_detach(void)
{
	if (parent_pipe < 0)
		return;
	setsid();
	openlog("dmafs", LOG_PID, LOG_DAEMON);
	detached = true;
	point_at_null(STDERR_FILENO);
	if (chdir("/") || write(parent_pipe, "", 1) < 0)
		log_print(&program_log, LOG_WARNING, "going to the background: %m");
	close(parent_pipe);
	parent_pipe = -1;
}
