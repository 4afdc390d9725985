#include "fabric/library/forks.h"

#include "fabric/base/hash.h"
#include "fabric/base/lanes.h"
#include "fabric/library/report.h"
#include "fabric/library/shared_loop.h"
#include "fabric/transport/transport.h"

#include <errno.h>

/* A fork takes it for writing. */
static pthread_rwlock_t holds = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static pthread_mutex_t list_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct shared_loop *loops; /* that this process has started */
static int registration_error;

static void before_fork(void)
{
	struct shared_loop *shared;
	int saved = errno;

	pthread_rwlock_wrlock(&holds);
	DL_FOREACH(loops, shared) {
		shared_loop_enter(shared);
		lanes_for_each(&shared->loop, lane_pause);
	}
	library_log_hold();
	errno = saved;
}

/* In the opposite order, since each restores whether the thread can be cancelled. */
static void after_fork_in_parent(void)
{
	library_log_release();
	for (struct shared_loop *shared = loops ? loops->prev : NULL; shared;
	     shared = shared == loops ? NULL : shared->prev) {
		lanes_for_each(&shared->loop, lane_resume);
		shared_loop_leave(shared);
	}
	pthread_rwlock_unlock(&holds);
}

static void after_fork_in_child(void)
{
	struct shared_loop *shared;

	library_log_release();
	DL_FOREACH(loops, shared)
		shared->inherited = true;
	if (loops)
		pthread_setcancelstate(loops->cancel_state, NULL);
	loops = NULL;
	transport_note_fork();
	holds = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

static void register_handlers(void)
{
	registration_error = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

struct fork_hold forks_hold(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct fork_hold hold;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &hold.cancel_state);
	pthread_once(&once, register_handlers);
	pthread_rwlock_rdlock(&holds);
	return hold;
}

void forks_release(const struct fork_hold *hold)
{
	pthread_rwlock_unlock(&holds);
	pthread_setcancelstate(hold->cancel_state, NULL);
}

int forks_add(struct shared_loop *shared, struct error *error)
{
	if (registration_error)
		return fail(error, -registration_error, "cannot prepare for forks");
	pthread_mutex_lock(&list_mutex);
	DL_APPEND(loops, shared);
	pthread_mutex_unlock(&list_mutex);
	return 0;
}

void forks_remove(struct shared_loop *shared)
{
	pthread_mutex_lock(&list_mutex);
	if (shared->prev)
		DL_DELETE(loops, shared);
	pthread_mutex_unlock(&list_mutex);
}

int forks_refuse(void)
{
	return report_failure(-ECHILD, "this was made before a fork, and belongs to the parent: "
	                               "start a client or server in the child");
}
