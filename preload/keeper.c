#include "preload/real.h"

#include "preload/keeper.h"

#include "fabric/base/memory.h"
#include "preload/settings.h"
#include "preload/signals.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#define ENGINE_PATH "$ORIGIN/libdmafs-engine.so"
/* A start is paid for once the process has run this long without the engine, or by such a call. */
#define PATIENCE (250 * MILLISECOND)
#define HUGE_CALL (256 * MIB)
#define DESCRIPTOR_FLOOR_MAX 768
/* The keeper waits for the loader's lock, which a constructor that calls us may hold. */
#define START_WAIT (2 * SECOND)

enum state {
	STOPPED,
	STARTING,
	RUNNING,
	BROKEN, /* for good */
};

_Atomic int keeper_descriptor_floor = INT_MAX;

static _Atomic enum state state;
static _Atomic uint64_t stopped_at;
static const struct engine *engine; /* or NULL */
static struct engine_host host;
static _Atomic uint64_t owned[OWNED_DESCRIPTORS_MAX / 64];

/* Each call holds it for reading, and the keeper takes it to stop the engine. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
/* Whoever starts or stops the keeper holds this, and their signals. */
static pthread_mutex_t control = PTHREAD_MUTEX_INITIALIZER;
static pthread_t keeper;
static bool has_keeper, exiting;
static sem_t started, stop_wanted;

/* The process that all this is of. The kernel zeroes it in a child that bypasses fork(). */
static pid_t *_Atomic process;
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

static void own(int fd, bool is_owned)
{
	if (is_owned)
		owned[fd / 64] |= 1ULL << fd % 64;
	else
		owned[fd / 64] &= ~(1ULL << fd % 64);
}

static bool owns_any(unsigned first, unsigned last)
{
	last = MIN(last, OWNED_DESCRIPTORS_MAX - 1);
	for (unsigned fd = first; fd <= last; fd = owned[fd / 64] ? fd + 1 : (fd | 63) + 1)
		if (owned[fd / 64] >> fd % 64 & 1)
			return true;
	return false;
}

/* A card's libraries keep some descriptors for good. Without them, only a new copy can work. */
static void discard_engine(void)
{
	for (int fd = 0; owns_any((unsigned)fd, UINT_MAX); fd++) {
		if (owns_any((unsigned)fd, (unsigned)fd))
			real.close(fd);
		own(fd, false);
		engine = NULL;
	}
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

	pthread_setname_np(pthread_self(), "dmafs-keeper");
	state = load() && engine->start(&host) ? RUNNING : BROKEN;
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
	errno = saved;
}

static void after_fork_in_parent(void)
{
	if (*process)
		release_control();
}

/* If the lock is free, the parent had bypassed fork() itself, and nothing here can be relied on. */
static void after_fork_in_child(void)
{
	if (!pthread_mutex_trylock(&control))
		return;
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

/* Growing the table of descriptors takes milliseconds once a second thread shares it. */
static int choose_descriptor_floor(void)
{
	struct rlimit limit = { DESCRIPTOR_FLOOR_MAX, 0 };
	int floor, fd = eventfd(0, EFD_CLOEXEC);

	getrlimit(RLIMIT_NOFILE, &limit);
	floor = (int)MIN(limit.rlim_cur / 4 * 3, DESCRIPTOR_FLOOR_MAX);
	if (fd >= 0) {
		real.close(fcntl(fd, F_DUPFD_CLOEXEC, floor));
		real.close(fd);
	}
	return floor;
}

static bool set_up(void)
{
	pid_t *page = REAL(mmap)(NULL, page_size(), PROT_READ | PROT_WRITE,
	                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page == MAP_FAILED || madvise(page, page_size(), MADV_WIPEONFORK))
		return false;
	*page = getpid();
	process = page;
	host = (struct engine_host){ settings.eager,
		                     choose_descriptor_floor(),
		                     own,
		                     stats_explain,
		                     signals_admit_defaults,
		                     pthread_create,
		                     pthread_join,
		                     pthread_detach,
		                     pthread_key_create,
		                     pthread_key_delete,
		                     pthread_getspecific,
		                     pthread_setspecific };
	keeper_descriptor_floor = host.descriptor_floor;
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
	has_keeper = (process || set_up()) && !pthread_create(&keeper, NULL, keep, NULL);
	if (!has_keeper)
		state = BROKEN;
	else if (settings.eager)
		sem_timedwait(&started, &deadline);
}

static pid_t first_process;

static void note_process(void)
{
	first_process = getpid();
	stopped_at = coarse_now();
}

__attribute__((constructor)) static void note_start(void)
{
	note_process();
	pthread_atfork(NULL, NULL, note_process);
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

enum route keeper_start(void)
{
	if (state != RUNNING && state != BROKEN && (state == STOPPED || settings.eager) &&
	    getpid() == first_process) {
		signals_hold();
		if (!(settings.eager ? pthread_mutex_lock : pthread_mutex_trylock)(&control)) {
			start_keeper();
			pthread_mutex_unlock(&control);
		}
		signals_release();
	}
	return route_by_state();
}

static bool enter(void)
{
	if (state != RUNNING || !*process || (after_vfork && !is_own_process()))
		return false;
	after_vfork = false;
	signals_hold();
	if (!pthread_rwlock_tryrdlock(&gate)) {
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

	if (state == RUNNING && is_own_process() && enter()) {
		engine->forget(fd);
		leave();
	}
	errno = saved;
}

void keeper_vacate(unsigned first, unsigned last)
{
	int saved = errno;

	if (!process || (!owns_any(first, last) && (first == last || state == STOPPED)))
		return;
	if (!is_own_process()) {
		after_vfork = true;
		return;
	}
	take_control();
	if (stop() && owns_any(first, last))
		discard_engine();
	release_control();
	errno = saved;
}
