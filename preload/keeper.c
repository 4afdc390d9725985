#include "preload/real.h"

#include "preload/keeper.h"

#include "fabric/base/memory.h"
#include "preload/owned.h"
#include "preload/settings.h"
#include "preload/signals.h"
#include "preload/stack.h"

#include <dlfcn.h>
#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>

#define ENGINE_PATH "$ORIGIN/libdmafs-engine.so"
/* A start is paid for once the process has run this long without the engine, or by such a call. */
#define PATIENCE (250 * MILLISECOND)
#define HUGE_CALL (256 * MIB)
/* The keeper waits for the loader's lock, which a constructor that calls us may hold. */
#define START_WAIT (2 * SECOND)

enum state {
	STOPPED,
	STARTING,
	RUNNING,
	BROKEN, /* for good */
};

static _Atomic enum state state;
static _Atomic uint64_t stopped_at;
static const struct engine *engine; /* or NULL */
static struct engine_host host;

/* Each call holds it for reading, and the keeper takes it to stop the engine. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
/* Whoever starts or stops the keeper holds this, and their signals. */
static pthread_mutex_t control = PTHREAD_MUTEX_INITIALIZER;
static pthread_t keeper;
static bool has_keeper, exiting;
static sem_t started, stop_wanted;

/* The process that all this is of. The kernel zeroes it in a child that bypasses fork(). */
static pid_t *_Atomic process;
/* This thread holds `control` for a fork, while the program's own handlers of that run. */
static __thread bool forking;
/* A child of vfork() has run on this thread, and closed its copies of the engine's descriptors. */
static __thread bool after_vfork;

static uint64_t coarse_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static struct timespec deadline_in(uint64_t time)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return timespec_of((uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec + time);
}

/* A card's libraries keep some descriptors for good. Without them, only a new copy can work. */
static void discard_engine(void)
{
	if (owned_close_all())
		engine = NULL;
}

static bool load(void)
{
	void *library = engine ? NULL : dlmopen(LM_ID_NEWLM, ENGINE_PATH, RTLD_NOW);

	if (library)
		engine = dlsym(library, ENGINE_SYMBOL);
	if (!engine)
		stats_explain(ROUTE_NO_FABRIC, dlerror());
	return engine;
}

static void *keep(void *unused UNUSED)
{
	struct timespec next;
	bool working;

	pthread_setname_np(pthread_self(), "dmafs-keeper");
	working = load() && engine->start(&host);
	owned_note_opening(false);
	state = working ? RUNNING : BROKEN;
	sem_post(&started);
	if (state == BROKEN)
		return NULL;
	do
		next = deadline_in(SECOND);
	while (sem_timedwait(&stop_wanted, &next) && !engine->is_idle());
	pthread_rwlock_wrlock(&gate);
	engine->stop();
	stopped_at = coarse_now();
	state = STOPPED;
	pthread_rwlock_unlock(&gate);
	return NULL;
}

static bool is_own_process(void)
{
	return !process || *process == getpid();
}

/* With `control`. Returns false if the keeper cannot be waited for. */
static bool stop(void)
{
	struct timespec deadline;

	if (!has_keeper || pthread_equal(keeper, pthread_self()))
		return true;
	sem_post(&stop_wanted);
	for (deadline = deadline_in(START_WAIT); pthread_timedjoin_np(keeper, NULL, &deadline);
	     deadline = deadline_in(START_WAIT)) {
		if (state == STARTING)
			return false;
		signals_admit_defaults();
	}
	has_keeper = false;
	return true;
}

static void take_control(void)
{
	signals_hold();
	pthread_mutex_lock(&control);
}

static void release_control(void)
{
	pthread_mutex_unlock(&control);
	signals_release();
}

static void before_fork(void)
{
	int saved = errno;

	if (!*process)
		return;
	take_control();
	stop();
	forking = true;
	errno = saved;
}

static void after_fork_in_parent(void)
{
	if (forking)
		release_control();
	forking = false;
}

/* If the parent had bypassed fork() itself, nothing here can be relied on. */
static void after_fork_in_child(void)
{
	if (!forking)
		return;
	forking = false;
	*process = getpid();
	gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
	if (has_keeper)
		state = BROKEN;
	has_keeper = false;
	discard_engine();
	stopped_at = coarse_now();
	release_control();
}

/* This runs before the destructors of the engine's libraries. */
static void before_exit(void)
{
	if (!is_own_process())
		return;
	take_control();
	exiting = true;
	if (stop() && engine)
		engine->adopt_thread();
	release_control();
}

static bool set_up(void)
{
	pid_t *page =
		mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED || madvise(page, page_size(), MADV_WIPEONFORK))
		return false;
	*page = getpid();
	process = page;
	owned_choose_floor();
	host = (struct engine_host){ settings.eager,      owned_floor,
		                     owned_set,           owned_note_opening,
		                     stats_explain,       signals_admit_defaults,
		                     signals_admit_none,  pthread_create,
		                     pthread_join,        pthread_detach,
		                     pthread_key_create,  pthread_key_delete,
		                     pthread_getspecific, pthread_setspecific };
	return !pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) &&
	       !atexit(before_exit);
}

static void start_keeper(void)
{
	struct timespec deadline = deadline_in(START_WAIT);

	if (state != STOPPED || exiting || signals_may_be_handling() || !stop())
		return;
	sem_init(&started, 0, 0);
	sem_init(&stop_wanted, 0, 0);
	state = STARTING;
	owned_note_opening(true);
	has_keeper = (process || set_up()) && !pthread_create(&keeper, NULL, keep, NULL);
	if (!has_keeper) {
		owned_note_opening(false);
		state = BROKEN;
	} else if (settings.eager) {
		sem_timedwait(&started, &deadline);
	}
}

static pid_t first_process;

static void note_process(void)
{
	first_process = getpid();
	stopped_at = coarse_now();
}

/* The fork may have begun before another thread made the first start. */
static void note_child(void)
{
	note_process();
	owned_note_opening(false);
	if (forking)
		return;
	if (pthread_mutex_trylock(&control))
		state = BROKEN;
	control = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

__attribute__((constructor)) static void note_start(void)
{
	note_process();
	pthread_atfork(NULL, NULL, note_child);
}

bool keeper_is_due(size_t size)
{
	return state != STOPPED || size >= HUGE_CALL || coarse_now() - stopped_at >= PATIENCE;
}

static enum route route_by_state(void)
{
	enum state now = state;

	return now == RUNNING ? ROUTE_DIRECT : now == BROKEN ? ROUTE_NO_FABRIC : ROUTE_STARTING;
}

/* Its holder may be forking, and waiting in a handler of that for a lock of our caller's. */
enum route keeper_start(void)
{
	struct timespec deadline;

	if (!stack_has_room())
		return ROUTE_SMALL_STACK;
	if ((state == STOPPED || (state == STARTING && settings.eager)) && !forking &&
	    getpid() == first_process) {
		deadline = deadline_in(settings.eager ? START_WAIT : 0);
		if (!pthread_mutex_timedlock(&control, &deadline)) {
			start_keeper();
			pthread_mutex_unlock(&control);
		}
	}
	return route_by_state();
}

static bool enter(void)
{
	if (state != RUNNING || !*process || (after_vfork && !is_own_process()))
		return false;
	after_vfork = false;
	signals_hold();
	if (stack_has_room() && !pthread_rwlock_tryrdlock(&gate)) {
		if (state == RUNNING)
			return true;
		pthread_rwlock_unlock(&gate);
	}
	signals_release();
	return false;
}

static void leave(void)
{
	pthread_rwlock_unlock(&gate);
	signals_release();
}

enum route keeper_move(const struct piece *piece, struct piece_result *result)
{
	enum route route;

	if (!enter())
		return state == BROKEN ? ROUTE_NO_FABRIC : ROUTE_STARTING;
	route = engine->move(piece, result);
	leave();
	return route;
}

void keeper_forget(int fd)
{
	int saved = errno;

	if (state == RUNNING && !owned_opening_until && is_own_process() && enter()) {
		engine->forget(fd);
		leave();
	}
	errno = saved;
}

void keeper_vacate(unsigned first, unsigned last)
{
	int saved = errno;

	if (!process || (!owned_any(first, last) && (first == last || state == STOPPED)))
		return;
	if (!is_own_process()) {
		after_vfork = true;
		return;
	}
	if (!forking)
		take_control();
	if (stop() && owned_any(first, last))
		discard_engine();
	if (!forking)
		release_control();
	errno = saved;
}

void keeper_stop(void)
{
	int saved = errno;

	if (!process || forking || !is_own_process())
		return;
	take_control();
	stop();
	release_control();
	errno = saved;
}
