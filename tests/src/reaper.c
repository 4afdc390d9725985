/*
 * reaper LOG COMMAND...
 *
 * Runs a test and adopts every process that it orphans, daemons included, so that none can hide
 * from the harness and the exit status of each is known. Appends "PID STATUS NAME" to LOG as each
 * ends, with "test" in place of the command's own PID, and exits when none is left.
 */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t start(char **command)
{
	char reaper[16];
	pid_t pid;

	snprintf(reaper, sizeof(reaper), "%d", getpid());
	pid = fork();
	if (pid < 0)
		err(1, "fork");
	if (pid > 0)
		return pid;

	/* A shell starts background jobs with SIGINT ignored, and tests must not inherit that. */
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	if (setsid() < 0 || setenv("CHECK_REAPER", reaper, 1) < 0)
		err(1, "cannot set up %s", command[0]);
	execvp(command[0], command);
	err(127, "%s", command[0]);
}

static void record(int log, const siginfo_t *child, pid_t test)
{
	int status = child->si_status + (child->si_code == CLD_EXITED ? 0 : 128);
	char path[32], name[32] = "?\n";
	FILE *file;

	if (child->si_pid == test) {
		dprintf(log, "test %d -\n", status);
		return;
	}
	snprintf(path, sizeof(path), "/proc/%d/comm", child->si_pid);
	file = fopen(path, "re");
	if (file) {
		if (!fgets(name, sizeof(name), file))
			warn("%s", path);
		fclose(file);
	}
	dprintf(log, "%d %d %s", child->si_pid, status, name);
}

int main(int argc, char **argv)
{
	siginfo_t child;
	pid_t test;
	int log;

	if (argc < 3)
		errx(2, "usage: reaper LOG COMMAND...");
	log = open(argv[1], O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
	if (log < 0)
		err(1, "%s", argv[1]);
	/* Its own session keeps it alive through a Ctrl-C, when it is needed most. */
	if (setsid() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
		err(1, "cannot become a reaper");

	test = start(argv + 2);
	/* WNOWAIT leaves the zombie in /proc until its name has been read. */
	while (waitid(P_ALL, 0, &child, WEXITED | WNOWAIT) == 0) {
		record(log, &child, test);
		waitpid(child.si_pid, NULL, 0);
	}
	/*
	 * A leak check at exit would run in a child. The harness kills the children of this
	 * process, and the check would wait for that one for ever.
	 */
	_exit(0);
}
