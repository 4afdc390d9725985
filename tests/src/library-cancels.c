/*
 * library-cancels OPTIONS HOST:PORT PEER_PID [MEMBER_PID...]
 *
 * Cancels and interrupts calls while those processes are stopped, and then while only the members
 * are. Nothing may time out, so a call that returns has not waited for them.
 */
#include "tests/lib/library_checks.h"

#include <signal.h>
#include <unistd.h>

#define SIZE (2 * MIB)

static const char *address;
static char **pids;
static struct dmafs_client *client;
static struct dmafs_peer *peer;
static struct dmafs_file *file;
static struct dmafs_queue *queue;
static char *memory;
static struct iovec piece;
static unsigned checks_left;

static bool is_stopped(const char *pid)
{
	char path[64], state = 0;
	FILE *status;

	snprintf(path, sizeof(path), "/proc/%s/stat", pid);
	status = fopen(path, "re");
	MUST(status && fscanf(status, "%*s %*s %c", &state) == 1 && !fclose(status));
	return state == 'T';
}

static void signal_all(int number)
{
	for (char **pid = pids; *pid; pid++) {
		MUST(!kill((pid_t)strtol(*pid, NULL, 10), number));
		while (number == SIGSTOP && !is_stopped(*pid))
			sched_yield();
	}
}

/* The layout is then known, so the next transfer goes straight to the fabric. */
static void fill_and_stop(void)
{
	MUST(write_at(file, memset(memory, 'f', SIZE), SIZE, 0) == SIZE);
	signal_all(SIGSTOP);
}

/* What was given up must touch neither its memory, nor what is written later. */
static void resume_and_check(void)
{
	char *later = allocate_filled(SIZE, 'l');

	WORKS(dmafs_client_set_interrupt(client, NULL, NULL));
	WORKS(dmafs_unregister(client, memory));
	memset(memory, 'P', SIZE);
	signal_all(SIGCONT);
	MUST(read_at(file, later, SIZE, 0) == SIZE && !memchr(later, 'P', SIZE));
	MUST(write_at(file, memset(later, 'l', SIZE), SIZE, 0) == SIZE);
	MUST(read_at(file, later, SIZE, 0) == SIZE && is_all(later, SIZE, 'l'));
	MUST(is_all(memory, SIZE, 'P'));
	WORKS(dmafs_register(client, memory, SIZE));
	free(later);
}

/* The read that is not cancelled loses its connection with the others, and must go on. */
static void cancelling(void)
{
	char *spared = allocate_filled(SIZE, 0);
	struct dmafs_completion completion;
	int fd;

	WORKS(dmafs_queue_fd(queue, &fd));
	fill_and_stop();
	WORKS(dmafs_queue_read(queue, file, &piece, 1, 0, memory));
	WORKS(dmafs_queue_read(queue, file, &(struct iovec){ spared, SIZE }, 1, 0, spared));
	WORKS(dmafs_queue_read(queue, file, &piece, 1, 0, memory));
	GIVES(dmafs_unregister(client, memory), -EBUSY);
	WORKS(dmafs_queue_cancel(queue, memory));
	for (unsigned i = 0; i < 2; i++) {
		MUST(is_readable(fd, wait_limit_ms()));
		completion = reap_one(queue);
		MUST(completion.tag == memory && completion.status == -ECANCELED &&
		     !completion.size);
	}
	signal_all(SIGCONT);
	completion = reap_one(queue);
	MUST(completion.tag == spared && completion.size == SIZE && is_all(spared, SIZE, 'f'));
	resume_and_check();
	free(spared);
}

static void destroying(void)
{
	struct dmafs_queue *doomed;
	struct dmafs_file *opened;
	uint64_t far = 1000;

	WORKS(dmafs_queue_create(client, &doomed));
	fill_and_stop();
	WORKS(dmafs_queue_write(doomed, file, &piece, 1, 0, NULL));
	WORKS(dmafs_queue_write(doomed, file, &piece, 1, SIZE, NULL));
	WORKS(dmafs_queue_wait(doomed, file, &far, NULL));
	WORKS(dmafs_queue_open(doomed, peer, "./data", O_RDWR, 0, &opened, NULL));
	dmafs_queue_destroy(doomed);
	resume_and_check();
}

/* It calls the library, as a handler of the program's might. */
static int check(void *context)
{
	MUST(context == &checks_left && checks_left);
	GIVES(dmafs_queue_cancel(queue, NULL), -ENOENT);
	return !--checks_left;
}

static void interrupt_at_check(unsigned count)
{
	checks_left = count;
	WORKS(dmafs_client_set_interrupt(client, check, &checks_left));
}

#define IS_INTERRUPTED(call) (interrupt_at_check(1), GIVES(call, -EINTR))

static void interrupting_transfers(void)
{
	uint64_t offset;
	size_t size;

	fill_and_stop();
	IS_INTERRUPTED(dmafs_read(file, &piece, 1, 0, &size));
	IS_INTERRUPTED(dmafs_write(file, &piece, 1, 0, &size));
	IS_INTERRUPTED(dmafs_append(file, &piece, 1, &offset, &size));
	resume_and_check();
}

/* These would wait even for a healthy peer. */
static void interrupting_waits(void)
{
	struct dmafs_file *holder = open_file(peer, "data", O_RDWR);
	struct dmafs_completion completion;
	uint64_t far = 1000;

	WORKS(dmafs_lock(holder, DMAFS_LOCK_EXCLUSIVE, 0, 0, 0));
	IS_INTERRUPTED(dmafs_lock(file, DMAFS_LOCK_EXCLUSIVE, 0, 0, -1));
	IS_INTERRUPTED(dmafs_next_completion(client, INT32_MAX, &completion));
	interrupt_at_check(2);
	GIVES(dmafs_wait(file, -1, &far), -EINTR);
	MUST(!checks_left);
	interrupt_at_check(UINT32_MAX);
	GIVES(dmafs_wait(file, 60, &far), -EAGAIN);
	WORKS(dmafs_lock(holder, DMAFS_UNLOCK, 0, 0, 0));
	WORKS(dmafs_lock(holder, DMAFS_LOCK_EXCLUSIVE, 0, 0, 0));
	WORKS(dmafs_close(holder));
}

static void interrupting_calls(void)
{
	struct dmafs_attributes attributes = { .struct_size = sizeof(attributes) };
	struct dmafs_file *writer = open_file(peer, "data", O_RDWR);
	struct dmafs_listing *listing;
	struct dmafs_peer *second;

	signal_all(SIGSTOP);
	WORKS(dmafs_queue_read(queue, writer, &piece, 1, 0, memory));
	IS_INTERRUPTED(dmafs_close(writer));
	IS_INTERRUPTED(dmafs_stat(peer, "folder/data", &attributes));
	IS_INTERRUPTED(dmafs_list(peer, "", 0, &listing));
	IS_INTERRUPTED(dmafs_open(peer, "data", O_RDONLY, 0, &writer));
	IS_INTERRUPTED(dmafs_connect(client, address, &second));
	WORKS(dmafs_client_set_interrupt(client, NULL, NULL));
	signal_all(SIGCONT);
	MUST(reap_one(queue).size == SIZE);
	resume_and_check();
}

int main(int argc, char **argv)
{
	MUST(argc >= 4);
	address = argv[2];
	pids = argv + 3;
	memory = allocate_filled(SIZE, 0);
	piece = (struct iovec){ memory, SIZE };
	peer = start_and_connect(argv[1], address, &client);
	file = open_file(peer, "data", O_RDWR | O_CREAT);
	WORKS(dmafs_register(client, memory, SIZE));
	WORKS(dmafs_queue_create(client, &queue));

	cancelling();
	destroying();
	interrupting_transfers();
	interrupting_waits();
	interrupting_calls();
	if (*++pids) {
		cancelling();
		destroying();
	}
	dmafs_client_stop(client);
	free(memory);
	return 0;
}
