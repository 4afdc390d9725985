/* The borrower's side of fs/lending.h, and the transfers that it makes. */
#include "preload/engine/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

/* A transfer that takes this long may take until the timeout. */
#define SLOW (500 * MILLISECOND)
/* Over sockets, the mount's read-ahead serves shorter reads in order faster than we can. */
#define READ_AHEAD_MAX (128 * KIB)
#define READ_AHEAD_STREAK 4

struct loan {
	int fd;
	uint64_t device, inode, node;
	bool writable, reads_ahead;
	struct ledger_entry *entry;
	struct guest *guest;
	struct handle *handle; /* or NULL */
	struct waiter opening; /* has a `done` while that is under way */
	unsigned references;   /* the table's, and each call's */
	uint64_t used_at;
	uint64_t next; /* where the last read ended */
	unsigned streak;
	UT_hash_handle hh;
};

struct outcome {
	struct waiter waiter;
	bool known;
	int status;
	size_t size;
};

static struct ledger *ledger;
static int ledger_fd = -1;
static bool taken[LEDGER_ENTRIES];
static struct loan *by_fd;
static pid_t process;

bool borrowing_start(void)
{
	pthread_mutexattr_t robust;
	void *memory = MAP_FAILED;
	struct rlimit limit;

	process = getpid();
	ledger_fd = memfd_create("dmafs-ledger", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (ledger_fd >= 0)
		host->own(ledger_fd, true);
	/* Passing the limit on a file's size would raise SIGXFSZ. */
	if (ledger_fd >= 0 && !getrlimit(RLIMIT_FSIZE, &limit) &&
	    limit.rlim_cur >= sizeof(*ledger) && !ftruncate(ledger_fd, sizeof(*ledger)) &&
	    !fcntl(ledger_fd, F_ADD_SEALS, F_SEAL_SHRINK))
		memory = mmap(NULL, sizeof(*ledger), PROT_READ | PROT_WRITE, MAP_SHARED, ledger_fd,
		              0);
	if (memory == MAP_FAILED)
		return false;
	ledger = memory;
	pthread_mutexattr_init(&robust);
	pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
	pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
	return !pthread_mutex_init(&ledger->life.mutex, &robust) &&
	       !pthread_mutex_lock(&ledger->life.mutex) &&
	       !random_fill(&ledger->id, sizeof(ledger->id));
}

void borrowing_end(void)
{
	if (ledger) {
		pthread_mutex_unlock(&ledger->life.mutex);
		munmap(ledger, sizeof(*ledger));
	}
	if (ledger_fd >= 0)
		close(ledger_fd);
	ledger = NULL;
	ledger_fd = -1;
}

static struct ledger_entry *take_entry(void)
{
	for (size_t i = 0; i < LEDGER_ENTRIES; i++) {
		struct ledger_entry *entry = &ledger->entries[i];

		if (!taken[i] && entry->state == LOAN_NONE) {
			taken[i] = true;
			entry->modified = entry->reads = entry->writes = 0;
			entry->read_bytes = entry->written_bytes = 0;
			entry->state = LOAN_OUT;
			return entry;
		}
	}
	return NULL;
}

static void return_entry(struct ledger_entry *entry)
{
	atomic_compare_exchange_strong(&entry->state, &(uint32_t){ LOAN_OUT }, LOAN_RETURNED);
	taken[entry - ledger->entries] = false;
}

static void loan_put(struct loan *loan)
{
	if (--loan->references)
		return;
	if (loan->handle)
		handle_put(loan->handle);
	if (loan->guest)
		guest_put(loan->guest);
	return_entry(loan->entry);
	free(loan);
}

static struct loan *loan_find(int fd)
{
	struct loan *loan;

	HASH_FIND_INT(by_fd, &fd, loan);
	return loan;
}

void borrowing_forget(int fd)
{
	struct loan *loan = loan_find(fd);

	if (loan) {
		HASH_DEL(by_fd, loan);
		loan_put(loan);
	}
}

void borrowing_tidy(uint64_t now)
{
	struct loan *loan, *next;

	HASH_ITER(hh, by_fd, loan, next)
		if (loan->entry->state != LOAN_OUT || now > loan->used_at + IDLE_TIME)
			borrowing_forget(loan->fd);
}

/* Others go on while the mount answers. */
static enum route ask_mount(int fd, struct loan_terms *terms)
{
	static const enum route routes[] = {
		[LENT] = ROUTE_DIRECT,
		[REFUSED_NO_GUESTS] = ROUTE_NO_GUESTS,
		[REFUSED_CACHED] = ROUTE_CACHED,
		[REFUSED_PAGED] = ROUTE_PAGED,
		[REFUSED_WATCHED] = ROUTE_WATCHED,
		[REFUSED_LEDGER] = ROUTE_NO_LEDGER,
	};
	struct directions *to = &terms->directions;
	int answer;

	shared_loop_leave(&shared);
	host->before_waiting();
	answer = ioctl(fd, IOCTL_LEND, terms);
	if (answer < 0 && errno == ENOTTY)
		host->explain(ROUTE_NO_GUESTS, "the mount is of another build");
	shared_loop_enter(&shared);
	to->address.host[sizeof(to->address.host) - 1] = to->provider[sizeof(to->provider) - 1] =
		to->domain[sizeof(to->domain) - 1] = to->key_file[sizeof(to->key_file) - 1] = '\0';
	if (answer == LENT && !terms->pass)
		return ROUTE_NO_GUESTS;
	return (size_t)answer < ARRAY_SIZE(routes) ? routes[answer] : ROUTE_NO_GUESTS;
}

/* A child of vfork() must not make descriptors, which its parent would never get. */
static enum route borrow(const struct piece *piece, struct loan **borrowed)
{
	struct loan_terms terms = { ledger->id, ledger_fd, .even_if_cached = host->eager };
	struct ledger_entry *entry = getpid() == process ? take_entry() : NULL;
	struct loan *loan = entry ? malloc(sizeof(*loan)) : NULL;
	enum route route = ROUTE_UNUSUAL;

	if (loan) {
		terms.entry = (uint32_t)(entry - ledger->entries);
		route = ask_mount(piece->fd, &terms);
	}
	if (route != ROUTE_DIRECT) {
		if (entry) {
			entry->state = LOAN_NONE;
			return_entry(entry);
		}
		free(loan);
		return route;
	}
	*loan = (struct loan){ piece->fd,  piece->device,   piece->inode,
		               terms.node, terms.writable,  terms.reads_ahead && !host->eager,
		               entry,      .references = 1, .used_at = clock_now() };
	loan->guest = guest_get(&terms);
	borrowing_forget(piece->fd);
	if (!loan->guest || !hash_add(hh, by_fd, &loan->fd, sizeof(int), loan)) {
		loan_put(loan);
		return ROUTE_FAILED;
	}
	*borrowed = loan;
	return ROUTE_DIRECT;
}

struct brief_wait {
	bool (*done)(const void *context);
	const void *context;
	uint64_t end;
};

static bool is_over(const void *context)
{
	const struct brief_wait *wait = context;

	return wait->done(wait->context) || shared.loop.now > wait->end;
}

/* A timer would slow each transfer. The one for tidying wakes the loop often enough. */
static void await(bool (*done)(const void *context), const void *context)
{
	if (done(context))
		return;
	shared_loop_wait(&shared, is_over,
	                 &(struct brief_wait){ done, context, clock_now() + SLOW });
	if (done(context))
		return;
	host->before_waiting();
	shared_loop_wait(&shared, done, context);
}

static bool has_started(const void *guest)
{
	return guest_route(guest) != ROUTE_STARTING;
}

static void on_opened(struct waiter *waiter, const struct result *result)
{
	struct loan *loan = CONTAINER_OF(waiter, struct loan, opening);

	loan->handle = result->handle;
	waiter->done = NULL;
}

static bool has_stopped_opening(const void *loan)
{
	return !((const struct loan *)loan)->opening.done;
}

static bool open_file(struct loan *loan)
{
	if (!loan->handle && has_stopped_opening(loan)) {
		loan->opening.done = on_opened;
		peer_open(loan->guest->peer, loan->node, loan->writable ? O_RDWR : O_RDONLY,
		          &loan->opening);
	}
	await(has_stopped_opening, loan);
	return loan->handle;
}

static bool is_read_ahead(struct loan *loan, const struct piece *piece)
{
	bool in_order = piece->offset == loan->next && piece->size <= READ_AHEAD_MAX;

	loan->next = piece->offset + piece->size;
	loan->streak = in_order ? loan->streak + 1 : 0;
	return loan->reads_ahead && loan->streak >= READ_AHEAD_STREAK &&
	       !peer_status(loan->guest->peer)->transport->pins;
}

static void on_transferred(struct waiter *waiter, const struct result *result)
{
	struct outcome *outcome = CONTAINER_OF(waiter, struct outcome, waiter);

	*outcome = (struct outcome){ .known = true, result->status, result->size };
}

static struct outcome transfer(const struct loan *loan, const struct piece *piece)
{
	struct outcome outcome = { .waiter.done = on_transferred };
	struct io_vector vectors[PIECE_VECTORS_MAX];
	struct ledger_entry *entry = loan->entry;
	uint64_t modified = 0;

	for (size_t i = 0; i < piece->count; i++)
		vectors[i] = (struct io_vector){ NULL, piece->vectors[i].iov_base,
			                         piece->vectors[i].iov_len };
	handle_transfer(loan->handle,
	                &(struct direct){ piece->write, piece->offset, vectors, piece->size,
	                                  .modified = &modified },
	                &outcome.waiter);
	await(is_set, &outcome.known);
	if (modified) {
		entry->modified = modified;
		ledger->writes++;
	}
	if (!outcome.status) {
		*(piece->write ? &entry->writes : &entry->reads) += 1;
		*(piece->write ? &entry->written_bytes : &entry->read_bytes) += outcome.size;
	}
	return outcome;
}

static enum route use(struct loan *loan, const struct piece *piece, struct piece_result *result)
{
	struct outcome outcome = { 0 };

	if (host->eager)
		await(has_started, loan->guest);
	if (guest_route(loan->guest) != ROUTE_DIRECT)
		return guest_route(loan->guest);
	if (is_read_ahead(loan, piece))
		return ROUTE_READ_AHEAD;
	if (!open_file(loan))
		return ROUTE_FAILED;
	host->after_waiting();
	/* The mount sets the state and then looks at this, so one of us sees the other. */
	loan->entry->writing += piece->write;
	if (loan->entry->state == LOAN_OUT)
		outcome = transfer(loan, piece);
	loan->entry->writing -= piece->write;
	if (!outcome.known)
		return ROUTE_FAILED;
	result->size = outcome.size;
	if (outcome.status == -EFAULT || outcome.status == -ENOSPC)
		return ROUTE_UNUSUAL;
	if (outcome.status) {
		host->explain(ROUTE_FAILED, strerror(-outcome.status));
		result->pass = piece->write ? loan->guest->pass : 0;
		guest_drop(loan->guest);
		return ROUTE_FAILED;
	}
	return ROUTE_DIRECT;
}

static bool serves(const struct loan *loan, const struct piece *piece)
{
	return loan->device == piece->device && loan->inode == piece->inode &&
	       (loan->writable || !piece->write) && loan->entry->state == LOAN_OUT &&
	       guest_route(loan->guest) != ROUTE_FAILED;
}

enum route borrowing_move(const struct piece *piece, struct piece_result *result)
{
	struct loan *loan = loan_find(piece->fd);
	enum route route = loan && serves(loan, piece) ? ROUTE_DIRECT : borrow(piece, &loan);

	if (route != ROUTE_DIRECT)
		return route;
	if (!serves(loan, piece))
		return ROUTE_FAILED;
	loan->references++;
	route = use(loan, piece, result);
	loan->used_at = MAX(loan->used_at, shared.loop.now);
	loan_put(loan);
	return route;
}
