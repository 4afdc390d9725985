/*
 * --in and --out. The leader plans the copy, and deals the pieces out. Every task is sent them all,
 * after the record, and copies its own. Before them come the path of a sign, which is empty for
 * --in, and that of the local tree.
 */
#include "tools/job/job.h"

#include "fabric/base/array.h"
#include "fabric/base/thread.h"
#include "tools/common/daemon.h"
#include "tools/common/mount_table.h"
#include "tools/common/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

/* A file takes about as long as this many bytes. */
#define FILE_COST (256 * KIB)
/* Where there is no terminal for a bar. */
#define LINE_INTERVAL (10 * SECOND)

struct connected {
	struct link link;
	struct tree_copy copy;
};

struct shown {
	struct progress bar;
	uint64_t last_line;
};

/* A task's thread, which tells the leader that it lives even while a disk keeps it waiting. */
struct heartbeat {
	pthread_t thread;
	int stop; /* an eventfd */
	_Atomic uint64_t moved;
};

/* What is copied into the volume itself would be lost with it. */
static int connect_to_head(struct connected *to, const json_t *record, const char *mountpoint,
                           const char *local, bool out, struct error *error)
{
	struct side volume = { .top = "" }, here = { .top = local };
	int status = head_connect(&to->link, record, &volume.peer, error);
	struct stat root;

	if (out && !stat(mountpoint, &root) && mount_table_has_device(root.st_dev) &&
	    json_is_true(json_object_get(record, "mounted")))
		here.forbidden = root.st_dev;
	to->copy = (struct tree_copy){ to->link.client, out ? volume : here, out ? here : volume };
	return status;
}

/* Each goes to the node that has least so far. Large pieces are all of one size. */
static void write_pieces(FILE *file, const struct plan *plan, const struct hostlist *nodes,
                         uint64_t *loads)
{
	for (const struct piece_of_work *piece = plan->pieces;
	     piece < plan->pieces + plan->piece_count; piece++) {
		const struct item *item = &piece->item;
		size_t least = 0;

		for (size_t i = 1; i < nodes->count; i++)
			least = loads[i] < loads[least] ? i : least;
		loads[least] += piece->size + FILE_COST;
		fprintf(file,
		        "%s%c%" PRIu64 " %" PRIu64 " %d %" PRIu64 " %" PRIu32 " %lld %ld %d:%s%c",
		        nodes->items[least], 0, piece->offset, piece->size, piece->fresh,
		        item->size, item->mode, (long long)item->mtime.tv_sec, item->mtime.tv_nsec,
		        item->inode != 0, item->path, 0);
	}
}

static bool read_piece(char *text, struct piece_of_work *piece)
{
	long long numbers[8];

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		numbers[i] = strtoll(text, &text, 10);
	*piece = (struct piece_of_work){ { *text == ':' ? strdup(text + 1) : NULL, NULL,
		                           (uint32_t)numbers[4], (uint64_t)numbers[3],
		                           .mtime = { numbers[5], numbers[6] },
		                           .inode = (uint64_t)numbers[7] },
		                         (uint64_t)numbers[0],
		                         (uint64_t)numbers[1],
		                         numbers[2] };
	return piece->item.path;
}

static void show(void *context, uint64_t moved)
{
	struct shown *shown = context;

	progress_update(&shown->bar, moved);
	if (shown->bar.wanted || clock_now() < shown->last_line + LINE_INTERVAL)
		return;
	shown->last_line = clock_now();
	log_print(&program_log, LOG_INFO, "copied %" PRIu64 " of %" PRIu64 " MiB", moved / MIB,
	          shown->bar.total / MIB);
}

/* The tasks say how many pieces they have had, so that none is lost unnoticed. */
static int deal(const struct job *job, const struct plan *plan, const char *local, const char *sign,
                struct error *error)
{
	struct shown shown = { .last_line = clock_now() };
	struct step step = { ROLE_COPY, "copy", .patient = true, .report = show, &shown };
	uint64_t *loads = calloc(job->nodes.count, sizeof(*loads)), copied = 0;
	FILE *file = fdopen(memfd_create("dmafs-pieces", MFD_CLOEXEC), "w");
	json_t *answers = NULL, *count;
	const char *node;
	int status = -ENOMEM;

	if (file && loads) {
		fprintf(file, "%s%c%s%c", sign, 0, local, 0);
		write_pieces(file, plan, &job->nodes, loads);
		step.input = fileno(file);
		status = fflush(file) || ferror(file) ? -ENOMEM : 0;
	}
	progress_start(&shown.bar, plan->bytes, true);
	status = status ? fail(error, status, "out of memory")
	                : step_run(job, &step, &answers, error);
	json_object_foreach(answers, node, count)
		copied += (uint64_t)json_integer_value(count);
	if (!status && copied != plan->piece_count)
		status = fail(error, -EIO,
		              "the nodes were sent only %" PRIu64 " of %zu pieces to copy", copied,
		              plan->piece_count);
	if (!status)
		progress_finish(&shown.bar, plan->bytes);
	json_decref(answers);
	if (file)
		fclose(file);
	free(loads);
	return status;
}

/* A node that had a directory of its own by that name would keep its share of the results there. */
static int deal_out(const struct job *job, const struct plan *plan, const char *local,
                    struct error *error)
{
	char sign[PATH_MAX + 32];
	int status;

	snprintf(sign, sizeof(sign), "%s/.dmafs-job.XXXXXX", local);
	if (!mkdtemp(sign))
		return fail(error, -errno, "cannot write in %s: %m", local);
	status = deal(job, plan, local, sign, error);
	rmdir(sign);
	return status;
}

int staging_lead(const struct job *job, const char *local, bool out, struct error *error)
{
	struct connected to = { 0 };
	uint64_t start = clock_now();
	struct plan plan = { 0 };
	int status = connect_to_head(&to, job->record, job->mountpoint, local, out, error);

	if (!status)
		status = plan_make(&plan, &to.copy, error) ?: plan_prepare(&plan, &to.copy, error);
	if (!status)
		status = out ? deal_out(job, &plan, local, error)
		             : deal(job, &plan, local, "", error);
	if (!status)
		status = plan_finish(&plan, &to.copy, error) ?: side_sync(&to.copy.to, error);
	if (!status)
		log_print(&program_log, LOG_INFO,
		          "copied %" PRIu64 " file%s with %" PRIu64 " MiB %s %s in %.1f s",
		          plan.files, plan.files == 1 ? "" : "s", plan.bytes / MIB,
		          out ? "to" : "from", local, (double)(clock_now() - start) / SECOND);
	plan_free(&plan);
	link_close(&to.link);
	return status;
}

/* Takes this node's pieces from standard input. A line that is cut short is not taken. */
static int read_pieces(struct plan *plan, struct error *error)
{
	char *node = NULL, *text = NULL;
	size_t node_room = 0, text_room = 0;
	int status = 0;

	while (!status && getdelim(&node, &node_room, '\0', stdin) > 0 &&
	       getdelim(&text, &text_room, '\0', stdin) > 0 && !feof(stdin)) {
		struct piece_of_work *pieces;

		if (strcmp(node, this_node()) != 0)
			continue;
		pieces = array_grow(plan->pieces, plan->piece_count, sizeof(*pieces));
		plan->pieces = pieces ?: plan->pieces;
		if (pieces && read_piece(text, &pieces[plan->piece_count]))
			plan->piece_count++;
		else
			status = fail(error, -ENOMEM, "out of memory");
	}
	free(node);
	free(text);
	return status;
}

static void *beat(void *context)
{
	struct heartbeat *heartbeat = context;

	do
		say_moved(heartbeat->moved);
	while (poll(&(struct pollfd){ heartbeat->stop, POLLIN, 0 }, 1, PROGRESS_PERIOD_MS) <= 0);
	return NULL;
}

static void note_moved(void *context, uint64_t moved)
{
	struct heartbeat *heartbeat = context;

	heartbeat->moved = moved;
}

static int copy_share(const json_t *record, const char *mountpoint, struct heartbeat *heartbeat,
                      size_t *count, struct error *error)
{
	char *sign = NULL, *local = NULL;
	struct connected to = { 0 };
	struct plan plan = { 0 };
	int status = 0;

	if (getchar() != '\n' || getdelim(&sign, &(size_t){ 0 }, '\0', stdin) <= 0 ||
	    getdelim(&local, &(size_t){ 0 }, '\0', stdin) <= 0)
		status = fail(error, -EINVAL, "there is nothing to copy");
	else if (*sign && access(sign, F_OK))
		status = fail(error, -errno, "%s is not on a filesystem that it shares", local);
	if (!status)
		status = read_pieces(&plan, error);
	if (!status && plan.piece_count)
		status = connect_to_head(&to, record, mountpoint, local, *sign, error)
		                 ?: pieces_copy(&to.copy, plan.pieces, plan.piece_count, note_moved, heartbeat, error)
		                 ?: side_sync(&to.copy.to, error);
	link_close(&to.link);
	*count = plan.piece_count;
	for (size_t i = 0; i < plan.piece_count; i++)
		free(plan.pieces[i].item.path);
	plan_free(&plan);
	free(sign);
	free(local);
	return status;
}

int staging_work(const json_t *record, const char *mountpoint, struct error *error)
{
	struct heartbeat heartbeat = { .stop = eventfd(0, EFD_CLOEXEC) };
	int status =
		heartbeat.stop < 0 ? -errno : thread_start(&heartbeat.thread, beat, &heartbeat);
	size_t count;

	if (status)
		return fail(error, status, "cannot start a thread: %s", strerror(-status));
	status = copy_share(record, mountpoint, &heartbeat, &count, error);
	eventfd_write(heartbeat.stop, 1);
	pthread_join(heartbeat.thread, NULL);
	close(heartbeat.stop);
	if (!status)
		say_ready(json_integer((json_int_t)count));
	return status;
}
