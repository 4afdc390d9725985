#include "fabric/base/job.h"

#include "fabric/base/thread.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* The thread shares only a socket pair with the loop, so cancelling is closing one end. */
struct job {
	struct event readable;
	void (*done)(void *context, const void *data);
	void *context;
};

struct work {
	int fd;
	void (*run)(void *data);
	_Alignas(max_align_t) char data[JOB_DATA_MAX];
};

static void *run_work(void *argument)
{
	struct work *work = argument;

	work->run(work->data);
	send(work->fd, work, sizeof(*work), MSG_NOSIGNAL);
	close(work->fd);
	free(work);
	return NULL;
}

static void on_done(evutil_socket_t fd, short what UNUSED, void *argument)
{
	struct job *job = argument, finished = *job;
	struct work work = { 0 };

	recv(fd, &work, sizeof(work), MSG_DONTWAIT);
	job_cancel(job);
	finished.done(finished.context, work.data);
}

struct job *job_start(struct loop *loop, void (*run)(void *), const void *data, size_t size,
                      void (*done)(void *, const void *), void *context)
{
	struct job *job = calloc(1, sizeof(*job));
	struct work *work = calloc(1, sizeof(*work));
	pthread_t thread;
	int ends[2];

	if (job && work && !socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) {
		job->done = done;
		job->context = context;
		work->fd = ends[1];
		work->run = run;
		memcpy(work->data, data, MIN(size, sizeof(work->data)));
		event_assign(&job->readable, loop->base, ends[0], EV_READ, on_done, job);
		if (!event_add(&job->readable, NULL) && !thread_start(&thread, run_work, work)) {
			pthread_detach(thread);
			return job;
		}
		event_del(&job->readable);
		close(ends[0]);
		close(ends[1]);
	}
	free(job);
	free(work);
	return NULL;
}

void job_cancel(struct job *job)
{
	if (!job)
		return;
	event_del(&job->readable);
	close(event_get_fd(&job->readable));
	free(job);
}
