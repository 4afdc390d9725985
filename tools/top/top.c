/* dmafs top. The mount is read on a thread, so that the keys work while its daemon is stopped. */
#include "fabric/base/job.h"
#include "tools/commands.h"
#include "tools/common/daemon.h"
#include "tools/common/mount_table.h"
#include "tools/common/terminal.h"
#include "tools/top/table.h"

#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define INTERVAL SECOND

struct sample {
	json_t *info; /* or NULL */
	uint64_t time;
};

/* The thread's while it runs. Static, because a stuck one outlives the command. */
static struct {
	char path[PATH_MAX];
	struct sample sample;
	int status;
	struct error error;
} reading;

static const int signal_numbers[] = {
	SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH
};

struct top {
	struct loop loop;
	struct timer timer;
	struct event keys, signals[ARRAY_SIZE(signal_numbers)];
	struct job *job;
	struct terminal terminal;
	bool full_screen;
	struct sample before, now;
	struct error trouble; /* shown in place of the table, or empty */
	int status;
	struct error *error;
};

static void stop(struct top *top, int status)
{
	top->status = status;
	loop_stop(&top->loop);
}

static int print_table(const struct top *top, FILE *out, size_t columns, size_t lines)
{
	double seconds = (double)(top->now.time - top->before.time) / SECOND;
	const char *provider = json_string_value(json_object_get(top->now.info, "provider"));
	const json_t *staging = json_object_get(top->now.info, "staging");
	size_t count;
	struct peer_rates *peers = top_rates(top->before.info, top->now.info, seconds, &count);
	struct lane_rates lanes[RAILS_MAX];
	size_t lane_count =
		top_lane_rates(top->before.info, top->now.info, seconds, lanes, RAILS_MAX);
	struct error title;

	if (!peers)
		return -ENOMEM;
	error_format(&title, "%lld of %lld slots busy, %s, %s",
	             json_integer_value(json_object_get(staging, "pending")),
	             json_integer_value(json_object_get(staging, "slots")),
	             provider ? provider : "?", reading.path);
	top_table_print(out, title.text, peers, count, lanes, lane_count, columns, lines);
	free(peers);
	return 0;
}

static int draw_screen(const struct top *top)
{
	size_t columns, lines, size;
	char *text = NULL;
	FILE *out = open_memstream(&text, &size);
	int status = 0;

	if (!out)
		return -ENOMEM;
	terminal_get_size(&columns, &lines);
	if (*top->trouble.text) {
		terminal_print(out, top->trouble.text, columns);
		fputc('\n', out);
	} else if (top->now.info) {
		status = print_table(top, out, columns, lines);
	}
	if (fclose(out))
		status = -ENOMEM;
	if (!status)
		terminal_show(text);
	free(text);
	return status;
}

static void draw(struct top *top)
{
	int status = 0;

	if (top->full_screen) {
		status = draw_screen(top);
	} else if (top->before.info) {
		status = print_table(top, stdout, SIZE_MAX, SIZE_MAX);
		putchar('\n');
	}
	if (status)
		stop(top, fail(top->error, status, "out of memory"));
	else if (fflush(stdout))
		stop(top, fail(top->error, -errno, "cannot write to standard output: %m"));
}

static void read_mount(void *data UNUSED)
{
	int fd = mount_table_open(reading.path, ".info.json", &reading.error);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	reading.sample.time = clock_now();
	reading.sample.info = file ? json_loadf(file, 0, NULL) : NULL;
	reading.status = MIN(fd, 0);
	if (fd >= 0 && !reading.sample.info)
		reading.status =
			fail(&reading.error, -EIO, "cannot read %s/.info.json", reading.path);
	if (file)
		fclose(file);
}

static void on_read(void *context, const void *data UNUSED)
{
	struct top *top = context;

	top->job = NULL;
	/* A screen that has shown the mount waits for it to return. A script is told. */
	if (reading.status && (!top->full_screen || !top->now.time)) {
		*top->error = reading.error;
		stop(top, reading.status);
		return;
	}
	error_format(&top->trouble, "%s", reading.status ? reading.error.text : "");
	json_decref(top->before.info);
	top->before = top->now;
	top->now = reading.sample;
	timer_start(&top->timer, INTERVAL);
	draw(top);
}

static void on_timer(void *context)
{
	struct top *top = context;

	if (top->job) {
		error_format(&top->trouble, "the daemon of %s does not answer", reading.path);
		if (top->full_screen)
			draw(top);
		else
			log_print(&program_log, LOG_WARNING, "%s", top->trouble.text);
		return;
	}
	top->job = job_start(&top->loop, read_mount, "", 0, on_read, top);
	if (!top->job)
		stop(top, fail(top->error, -ENOMEM, "cannot start a thread"));
	timer_start(&top->timer, INTERVAL);
}

static void on_key(evutil_socket_t fd, short what UNUSED, void *context)
{
	char key;

	if (read(fd, &key, 1) != 1 || key == 'q' || key == 'Q')
		stop(context, 0);
}

static void suspend(struct top *top)
{
	struct sigaction ours;

	terminal_leave(&top->terminal);
	sigaction(SIGTSTP, &(struct sigaction){ .sa_handler = SIG_DFL }, &ours);
	raise(SIGTSTP);
	sigaction(SIGTSTP, &ours, NULL);
}

static void on_signal(evutil_socket_t number, short what UNUSED, void *context)
{
	struct top *top = context;

	if (number != SIGTSTP && number != SIGCONT && number != SIGWINCH) {
		stop(top, 0);
		return;
	}
	if (number == SIGTSTP)
		suspend(top);
	terminal_enter(&top->terminal);
	draw(top);
}

static void take_screen(struct top *top)
{
	for (size_t i = 0; i < ARRAY_SIZE(signal_numbers); i++) {
		evsignal_assign(&top->signals[i], top->loop.base, signal_numbers[i], on_signal,
		                top);
		evsignal_add(&top->signals[i], NULL);
	}
	terminal_enter(&top->terminal);
	event_assign(&top->keys, top->loop.base, STDIN_FILENO, EV_READ | EV_PERSIST, on_key, top);
	if (top->terminal.has_keys)
		event_add(&top->keys, NULL);
}

static void release_screen(struct top *top)
{
	terminal_leave(&top->terminal);
	event_del(&top->keys);
	for (size_t i = 0; i < ARRAY_SIZE(signal_numbers); i++)
		evsignal_del(&top->signals[i]);
}

int command_top(const struct config *config, struct error *error)
{
	struct top top = { .full_screen = terminal_is_present(), .error = error };
	int status = mount_table_find(config->path, reading.path, error);

	if (status)
		return status;
	/* So that the mount can be unmounted while it is watched from inside. */
	if (chdir("/") || loop_init(&top.loop, program_log))
		return fail(error, -errno, "cannot start: %m");
	setlocale(LC_CTYPE, "");
	setvbuf(stdout, NULL, _IOFBF, 0);
	if (top.full_screen)
		take_screen(&top);
	timer_init(&top.timer, &top.loop, on_timer, &top);
	timer_start(&top.timer, 0);
	loop_run(&top.loop);

	if (top.full_screen)
		release_screen(&top);
	timer_stop(&top.timer);
	job_cancel(top.job);
	loop_destroy(&top.loop);
	json_decref(top.before.info);
	json_decref(top.now.info);
	return top.status;
}
