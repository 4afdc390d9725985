/* dmafs run: starts a program with the preload library. */
#include "fabric/base/text.h"
#include "fabric/base/thread.h"
#include "preload/routes.h"
#include "tools/commands.h"
#include "tools/common/daemon.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define PRELOAD "libdmafs-preload.so"
/* As a shell gives them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

static const char *const reasons[ROUTE_COUNT] = {
	[ROUTE_EARLY] = "the process had not yet moved enough",
	[ROUTE_STARTING] = "the fabric was starting",
	[ROUTE_READ_AHEAD] = "short reads in order are faster with the mount's read-ahead",
	[ROUTE_CACHED] = "the file is in the page cache",
	[ROUTE_PAGED] = "the file is mapped or cached, and open for writing",
	[ROUTE_APPEND] = "the file is open for appending",
	[ROUTE_EXTENDS] = "short writes that make a file longer are faster that way",
	[ROUTE_WATCHED] = "the file is polled, or has a set-id bit",
	[ROUTE_UNUSUAL] = "the call met the end of the file or a limit, or had flags",
	[ROUTE_SMALL_STACK] = "the caller has too little stack",
	[ROUTE_NO_GUESTS] = "the peer is down, a region, or of an older release",
	[ROUTE_NO_LEDGER] = "the mount cannot see the process in /proc",
	[ROUTE_NO_KEY] = "the key cannot be read",
	[ROUTE_NO_FABRIC] = "the fabric cannot be opened",
	[ROUTE_UNREACHABLE] = "the process cannot reach the peer",
	[ROUTE_FAILED] = "a direct transfer failed",
};

/* Beside the program in a build, in its prefix once installed, or else wherever libraries are. */
static int find_preload(char path[PATH_MAX], struct error *error)
{
	static const char *const folders[] = { ".", "../lib", "../lib64" };
	char self[PATH_MAX], candidate[2 * PATH_MAX];
	const struct link_map *map;
	void *library;

	if (!realpath("/proc/self/exe", self))
		return fail(error, -errno, "cannot find /proc/self/exe: %m");
	*strrchr(self, '/') = '\0';
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		snprintf(candidate, sizeof(candidate), "%s/%s/" PRELOAD, self, folders[i]);
		if (realpath(candidate, path))
			return 0;
	}
	library = dlopen(PRELOAD, RTLD_LAZY);
	if (!library || dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) ||
	    !realpath(map->l_name, path))
		return fail(error, -ENOENT,
		            "cannot find " PRELOAD ": add its folder to LD_LIBRARY_PATH");
	return 0;
}

/* Ours goes last, so that a tracer that is already there still sees every call. */
static int add_preload(struct error *error)
{
	const char *others = getenv("LD_PRELOAD") ?: "";
	char path[PATH_MAX], *list;
	int status = find_preload(path, error);

	if (status || strstr(others, PRELOAD))
		return status;
	if (strpbrk(path, " :"))
		return fail(error, -EINVAL,
		            "LD_PRELOAD cannot name %s: move it to a path with no space or colon",
		            path);
	if (asprintf(&list, "%s%s%s", others, *others ? ":" : "", path) < 0)
		return fail(error, -ENOMEM, "out of memory");
	status = setenv("LD_PRELOAD", list, true);
	free(list);
	return status ? fail(error, -ENOMEM, "out of memory") : 0;
}

__attribute__((noreturn)) static void become(char **program)
{
	int status;

	execvp(*program, program);
	status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	log_print(&program_log, LOG_ERR, "cannot run %s: %m", *program);
	_exit(status);
}

/* The program finds the counts by their path, so that it inherits no descriptor of ours. */
static struct stats *share_stats(void)
{
	int fd = memfd_create("dmafs-stats", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	char process[PATH_MAX], path[PATH_MAX + 32];
	struct stats *stats;

	if (fd < 0 || ftruncate(fd, sizeof(*stats)) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) || !realpath("/proc/self", process))
		return NULL;
	snprintf(path, sizeof(path), "%s/fd/%d", process, fd);
	stats = mmap(NULL, sizeof(*stats), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return stats == MAP_FAILED || setenv(STATS_VARIABLE, path, true) ? NULL : stats;
}

static void print_counts(const char *way, uint64_t read, uint64_t written)
{
	fprintf(stderr, "%s: read %" PRIu64 ", written %" PRIu64, way, read, written);
}

static void print_stats(struct stats *stats)
{
	struct route_stats *routes = stats->routes;
	char detail[ESCAPED_SIZE(sizeof(routes->detail))];
	uint64_t read = 0, written = 0;

	for (enum route route = ROUTE_DIRECT + 1; route < ROUTE_COUNT; route++) {
		read += routes[route].read;
		written += routes[route].written;
	}
	print_counts("dmafs: bytes direct", routes[ROUTE_DIRECT].read,
	             routes[ROUTE_DIRECT].written);
	print_counts("\ndmafs: bytes through FUSE", read, written);
	for (enum route route = ROUTE_DIRECT + 1; route < ROUTE_COUNT; route++) {
		if (!routes[route].read && !routes[route].written)
			continue;
		fputs("\ndmafs:   ", stderr);
		print_counts(reasons[route], routes[route].read, routes[route].written);
		routes[route].detail[sizeof(routes->detail) - 1] = '\0';
		if (*routes[route].detail)
			fprintf(stderr, " (%s)",
			        text_escape(detail, sizeof(detail), routes[route].detail));
	}
	fputc('\n', stderr);
}

/* Passes on the signals that a process sends us. Those of a terminal reach the child by themselves.
 */
static int await_child(pid_t child)
{
	siginfo_t signal;
	sigset_t awaited;
	int status;

	sigfillset(&awaited);
	sigdelset(&awaited, SIGTSTP);
	signals_restore(&awaited);
	while (waitpid(child, &status, WNOHANG) != child)
		if (sigwaitinfo(&awaited, &signal) > 0 && signal.si_code <= 0 &&
		    signal.si_pid != child)
			kill(child, signal.si_signo);
	return status;
}

__attribute__((noreturn)) static void end_as(int status)
{
	sigset_t none;

	if (WIFSIGNALED(status)) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		signal(WTERMSIG(status), SIG_DFL);
		raise(WTERMSIG(status));
		sigemptyset(&none);
		signals_restore(&none);
	}
	_exit(WEXITSTATUS(status));
}

static int run_with_stats(char **program, struct error *error)
{
	struct stats *stats = share_stats();
	sigset_t mask = signals_block();
	sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
	pid_t child = stats ? fork() : -1;
	int status;

	if (child < 0)
		return fail(error, -errno, "cannot start %s: %m", *program);
	if (!child) {
		signal(SIGCHLD, on_child);
		signals_restore(&mask);
		become(program);
	}
	status = await_child(child);
	print_stats(stats);
	end_as(status);
}

int command_run(const struct config *config, struct error *error)
{
	int status = add_preload(error);

	if (!status && config->eager && setenv(EAGER_VARIABLE, "1", true))
		status = fail(error, -ENOMEM, "out of memory");
	if (status)
		return status;
	if (config->stats)
		return run_with_stats(config->program, error);
	become(config->program);
}
