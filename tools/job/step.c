/* Running one role on the nodes, and both ends of what its tasks say: a line of JSON each time. */
#include "tools/job/job.h"

#include "fabric/base/text.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/wait.h>
#include <unistd.h>

#define STEP_TIME (120 * SECOND)
/* After one task has failed, for the others to finish what they are starting. */
#define AFTERMATH_TIME (10 * SECOND)
/* How long a task of a patient step may say nothing. */
#define SILENT_SECONDS 120
#define LOOK_MS 200
#define EXIT_LOOK_US 2000

struct hearing {
	const struct job *job;
	const struct step *step;
	size_t expected;
	json_t *answers, *failures, *moved, *silences; /* by node */
	uint64_t moved_sum, deadline, counted_at;
	const char *lost;        /* a node that has been silent for too long, or NULL */
	struct error last_words; /* that were not a task's word */
	struct evbuffer *text;
	pid_t child;
};

const char *this_node(void)
{
	return is_in_slurm() ? getenv("SLURMD_NODENAME") ?: "?" : "localhost";
}

static void say(const char *word, json_t *value)
{
	json_t *line = json_pack("{ssso}", "node", this_node(), word, value);

	json_dumpf(line, stdout, JSON_COMPACT);
	putchar('\n');
	fflush(stdout);
	json_decref(line);
}

void say_ready(json_t *answer)
{
	say("ready", answer);
}

void say_moved(uint64_t bytes)
{
	say("moved", json_integer((json_int_t)bytes));
}

void say_failed(const char *why)
{
	char escaped[ESCAPED_SIZE(sizeof(struct error))];

	say("failed", json_string(text_escape(escaped, sizeof(escaped), why)));
}

/* Slurm does not update the variable, which stands in if squeue does not answer. */
int find_nodes(struct job *job, struct error *error)
{
	/* NOLINTNEXTLINE(cert-env33-c): the command is constant */
	FILE *squeue = is_in_slurm() ? popen("exec timeout 30 squeue --noheader --format=%N "
	                                     "--jobs=\"$SLURM_JOB_ID\" 2>/dev/null",
	                                     "re")
	                             : NULL;
	char *line = NULL;

	if (squeue && getline(&line, &(size_t){ 0 }, squeue) > 1)
		setenv("SLURM_JOB_NODELIST", strtok_r(line, "\n", &(char *){ NULL }), true);
	if (squeue)
		pclose(squeue);
	free(line);
	return hostlist_expand(&job->nodes,
	                       is_in_slurm() ? getenv("SLURM_JOB_NODELIST") : this_node(), error);
}

static int write_input(const struct job *job, const struct step *step)
{
	int fd = memfd_create("dmafs-job", MFD_CLOEXEC);
	bool written =
		fd >= 0 && !json_dumpfd(job->record, fd, JSON_COMPACT) && write(fd, "\n", 1) == 1;
	ssize_t size = 0;
	off_t at = 0;

	while (written && step->input && (size = sendfile(fd, step->input, &at, GIB)) > 0)
		continue;
	if (written && !size && !lseek(fd, 0, SEEK_SET))
		return fd;
	if (fd >= 0)
		close(fd);
	return -1;
}

/* What the job has asked for its own steps would not suit ours. */
static void forget_step_settings(void)
{
	static const char *const names[] = {
		"SLURM_CPUS_PER_TASK",  "SRUN_CPUS_PER_TASK",      "SLURM_TRES_PER_TASK",
		"SLURM_GPUS_PER_TASK",  "SLURM_CPUS_PER_GPU",      "SLURM_NTASKS_PER_CORE",
		"SLURM_NTASKS_PER_GPU", "SLURM_NTASKS_PER_SOCKET", "SLURM_MEM_PER_CPU",
		"SLURM_MEM_PER_GPU",    "SLURM_DISTRIBUTION",      "SLURM_HOSTFILE",
		"SLURM_EXACT",          "SLURM_EXCLUSIVE",         "SLURM_LABELIO",
		"SLURM_STDOUTMODE",     "SLURM_STDERRMODE",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		unsetenv(names[i]);
}

/*
 * Its output is a pipe to us alone, so that it does not keep open what our caller reads. It goes on
 * when we have gone, for as long as its tasks do.
 */
static int launch(struct hearing *hearing, int input, int output, struct error *error)
{
	const struct step *step = hearing->step;
	char self[PATH_MAX], count[24], name[64];
	/* clang-format off */
	const char *arguments[] = {
		"srun", "--nodelist", step->node ?: getenv("SLURM_JOB_NODELIST"), "--nodes", count,
		"--ntasks", count, "--ntasks-per-node=1", "--job-name", name,
		"--overlap", "--whole", "--mem=0", "--gres=none", "--cpu-bind=none", "--mpi=none",
		"--no-kill", "--kill-on-bad-exit=0", "--wait=0", "--quiet", "--quit-on-interrupt",
		"--input=all", "--export=ALL", "--chdir=/",
		self, "job", step->role, hearing->job->mountpoint, NULL,
	};
	/* clang-format on */
	const char **command = is_in_slurm() ? arguments : arguments + ARRAY_SIZE(arguments) - 5;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int status;

	if (!realpath("/proc/self/exe", self))
		return fail(error, -errno, "cannot find /proc/self/exe: %m");
	snprintf(count, sizeof(count), "%zu", hearing->expected);
	snprintf(name, sizeof(name), "dmafs%s", strchr(step->role, '-'));
	forget_step_settings();
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	posix_spawnattr_init(&attributes);
	/* Ctrl-C at the terminal is for a copy, and not for the daemons. */
	posix_spawnattr_setflags(&attributes, step->patient ? 0 : POSIX_SPAWN_SETSID);
	status = posix_spawnp(&hearing->child, *command, &actions, &attributes, (char **)command,
	                      environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return status ? fail(error, -status, "cannot run %s: %s", *command, strerror(status)) : 0;
}

static void note_failure(struct hearing *hearing)
{
	if (!hearing->step->patient)
		hearing->deadline = MIN(hearing->deadline, clock_now() + AFTERMATH_TIME);
}

static void hear(struct hearing *hearing, const char *text)
{
	json_t *line = json_loads(text, 0, NULL), *value;
	const char *node = record_text(line, "node");

	if (node)
		json_object_del(hearing->silences, node);
	if (node && (value = json_object_get(line, "ready"))) {
		json_object_set(hearing->answers, node, value);
	} else if (node && (value = json_object_get(line, "moved"))) {
		/* What srun said before the tasks began explains no later failure. */
		if (!json_object_size(hearing->moved))
			*hearing->last_words.text = '\0';
		hearing->moved_sum +=
			(uint64_t)(json_integer_value(value) -
		                   json_integer_value(json_object_get(hearing->moved, node)));
		json_object_set(hearing->moved, node, value);
	} else if (node && (value = json_object_get(line, "failed"))) {
		json_object_set(hearing->failures, node, value);
		note_failure(hearing);
	} else {
		error_format(&hearing->last_words, "%s", text);
		if (!strncmp(text, "srun: error: ", strlen("srun: error: ")) &&
		    strstr(text, ": task"))
			note_failure(hearing);
	}
	json_decref(line);
}

static bool has_all(const struct hearing *hearing)
{
	return json_object_size(hearing->answers) + json_object_size(hearing->failures) >=
	       hearing->expected;
}

/* Seconds are counted one by one, so that a job that was suspended finds no node lost. */
static void count_silences(struct hearing *hearing)
{
	if (clock_now() < hearing->counted_at + SECOND)
		return;
	hearing->counted_at = clock_now();
	for (size_t i = 0; i < hearing->job->nodes.count && !hearing->lost; i++) {
		const char *node = hearing->job->nodes.items[i];
		json_int_t seconds = json_integer_value(json_object_get(hearing->silences, node));

		if (json_object_get(hearing->answers, node) ||
		    json_object_get(hearing->failures, node))
			continue;
		json_object_set_new(hearing->silences, node, json_integer(seconds + 1));
		if (seconds >= SILENT_SECONDS)
			hearing->lost = node;
	}
}

static void listen_to(struct hearing *hearing, int fd)
{
	const struct step *step = hearing->step;
	char *line;

	while (!has_all(hearing) && !hearing->lost && clock_now() < hearing->deadline) {
		if (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, LOOK_MS) > 0 &&
		    evbuffer_read(hearing->text, fd, -1) <= 0)
			return;
		for (; (line = evbuffer_readln(hearing->text, NULL, EVBUFFER_EOL_LF)); free(line))
			hear(hearing, line);
		if (step->report)
			step->report(step->context, hearing->moved_sum);
		if (step->patient)
			count_silences(hearing);
	}
}

/* Names the first node that has failed, and counts the others. */
static int judge(const struct hearing *hearing, struct error *error)
{
	const struct step *step = hearing->step;
	size_t others = hearing->expected - json_object_size(hearing->answers) - 1;
	const char *node = json_object_iter_key(json_object_iter(hearing->failures));
	char more[64] = "";

	if (json_object_size(hearing->answers) >= hearing->expected)
		return 0;
	if (hearing->lost) {
		node = hearing->lost;
		others = json_object_size(hearing->failures);
	}
	for (size_t i = 0; !node && i < hearing->job->nodes.count; i++)
		if (!json_object_get(hearing->answers, hearing->job->nodes.items[i]))
			node = step->node ?: hearing->job->nodes.items[i];
	if (others)
		snprintf(more, sizeof(more), " and %zu more", others);
	return fail(error, -EIO, "cannot %s on %s%s: %s", step->doing, node, more,
	            record_text(hearing->failures, node)
	                    ?: *hearing->last_words.text ? hearing->last_words.text
	                                                 : "it does not answer");
}

/* We have heard enough, so it is ended if it takes long, as it does for a node that has died. */
static void await_exit(pid_t child)
{
	uint64_t deadline = clock_now() + AFTERMATH_TIME;

	while (!waitpid(child, NULL, WNOHANG))
		if (clock_now() < deadline)
			usleep(EXIT_LOOK_US);
		else if (kill(child, SIGKILL) || waitpid(child, NULL, 0))
			return;
}

int step_run(const struct job *job, const struct step *step, json_t **answers, struct error *error)
{
	struct hearing hearing = { job,
		                   step,
		                   step->node ? 1 : job->nodes.count,
		                   json_object(),
		                   json_object(),
		                   json_object(),
		                   json_object(),
		                   .deadline = step->patient ? UINT64_MAX : clock_now() + STEP_TIME,
		                   .text = evbuffer_new() };
	int input = write_input(job, step), ends[2], status;

	if (input < 0 || !hearing.text || pipe2(ends, O_CLOEXEC)) {
		status = fail(error, -errno, "cannot %s: %m", step->doing);
	} else {
		status = launch(&hearing, input, ends[1], error);
		close(ends[1]);
		if (!status)
			listen_to(&hearing, ends[0]);
		if (!status && !step->stays && (has_all(&hearing) || hearing.lost))
			await_exit(hearing.child);
		close(ends[0]);
	}
	status = status ?: judge(&hearing, error);
	*answers = hearing.answers;
	if (input >= 0)
		close(input);
	if (hearing.text)
		evbuffer_free(hearing.text);
	json_decref(hearing.failures);
	json_decref(hearing.moved);
	json_decref(hearing.silences);
	return status;
}
