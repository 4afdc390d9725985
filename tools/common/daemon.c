#include "tools/common/daemon.h"

#include "tools/common/notify.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static int parent_pipe = -1; /* open while a parent waits for us */
static bool detached;
static char start_directory[PATH_MAX]; /* empty if it had no name */

static void write_line(void *context UNUSED, int level, const char *line)
{
	if (detached)
		syslog(level, "%s", line);
	else if (parent_pipe < 0 || level <= LOG_WARNING)
		fprintf(stderr, "dmafs: %s\n", line);
}

const struct log program_log = { write_line, NULL };

/* In the background we are not the process that a service manager started. */
static void notify(enum service_state state)
{
	if (!detached)
		notify_manager(state, &program_log);
}

static void on_stop(evutil_socket_t number UNUSED, short what UNUSED, void *context)
{
	struct daemon *daemon = context;

	daemon->told_to_stop = true;
	loop_stop(&daemon->loop);
}

static void on_hangup(evutil_socket_t number UNUSED, short what UNUSED, void *context)
{
	struct daemon *daemon = context;

	if (!daemon->reload) {
		daemon->told_to_reload = true;
		return;
	}
	notify(SERVICE_RELOADING);
	daemon->reload(daemon->context);
	notify(SERVICE_READY);
}

void raise_limit(int resource)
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
	int status;

	*daemon = (struct daemon){ 0 };
	signal(SIGPIPE, SIG_IGN);
	/* This holds until the loop takes it over, and again when the loop is gone. */
	signal(SIGHUP, SIG_IGN);
	/* Each connection takes a few descriptors, and on a card some pinned memory. */
	raise_limit(RLIMIT_NOFILE);
	raise_limit(RLIMIT_MEMLOCK);

	status = loop_init(&daemon->loop, program_log);
	if (status)
		return fail(error, status, "cannot make an event loop: %s", strerror(-status));
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		evsignal_assign(&daemon->signals[i], daemon->loop.base, numbers[i], on_stop,
		                daemon);
		evsignal_add(&daemon->signals[i], NULL);
	}
	evsignal_assign(&daemon->hangup, daemon->loop.base, SIGHUP, on_hangup, daemon);
	evsignal_add(&daemon->hangup, NULL);
	return 0;
}

void daemon_destroy(struct daemon *daemon)
{
	for (size_t i = 0; i < ARRAY_SIZE(daemon->signals); i++)
		evsignal_del(&daemon->signals[i]);
	evsignal_del(&daemon->hangup);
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

	/* Or the pipe could get the number of a closed stream, and be closed with it. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			point_at_null(fd);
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

static void detach(void)
{
	if (!getcwd(start_directory, sizeof(start_directory)))
		*start_directory = '\0';
	setsid();
	openlog("dmafs", LOG_PID, LOG_DAEMON);
	detached = true;
	point_at_null(STDERR_FILENO);
	if (chdir("/") || write(parent_pipe, "", 1) < 0)
		log_print(&program_log, LOG_WARNING, "going to the background: %m");
	close(parent_pipe);
	parent_pipe = -1;
}

const char *daemon_start_directory(void)
{
	return detached ? start_directory : NULL;
}

void daemon_ready(struct daemon *daemon, void (*reload)(void *), void *context)
{
	if (parent_pipe >= 0)
		detach();
	notify(SERVICE_READY);
	daemon->reload = reload;
	daemon->context = context;
	/* From the loop, and not from inside whatever made us ready. */
	if (daemon->told_to_reload)
		event_active(&daemon->hangup, EV_SIGNAL, 1);
}

void daemon_stopping(const struct daemon *daemon)
{
	if (daemon->reload)
		notify(SERVICE_STOPPING);
}

void daemon_needs_time(void)
{
	notify(SERVICE_NEEDS_TIME);
}
