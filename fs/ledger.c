#include "fs/ledger.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define MEMFD_PREFIX "/memfd:"

/* The caller chooses the descriptor, and opening a device or a file of this mount could hang. */
static int open_memfd(pid_t thread, int number)
{
	char path[64], name[sizeof(MEMFD_PREFIX)] = "";
	int place, fd = -1;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", thread, number);
	place = open(path, O_PATH | O_CLOEXEC);
	if (place < 0)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", place);
	if (readlink(path, name, sizeof(name) - 1) > 0 && !strcmp(name, MEMFD_PREFIX))
		fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	close(place);
	return fd;
}

struct ledger *ledger_map(pid_t thread, const struct loan_terms *terms)
{
	int fd = open_memfd(thread, terms->ledger_fd);
	int seals = fd < 0 ? -1 : fcntl(fd, F_GET_SEALS);
	struct ledger *ledger = MAP_FAILED;
	struct stat file;

	/* Memory that can vanish, or a huge page that may not be there, would give us SIGBUS. */
	if (seals >= 0 && (seals & F_SEAL_SHRINK) && !fstat(fd, &file) &&
	    file.st_size == sizeof(*ledger))
		ledger = mmap(NULL, sizeof(*ledger), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (fd >= 0)
		close(fd);
	if (ledger == MAP_FAILED)
		return NULL;
	if (ledger->id == terms->ledger_id)
		return ledger;
	ledger_unmap(ledger);
	return NULL;
}

void ledger_unmap(struct ledger *ledger)
{
	munmap(ledger, sizeof(*ledger));
}

/* Trying to lock it would have us follow pointers that its owner can change. */
bool ledger_is_abandoned(const struct ledger *ledger)
{
	return !(ledger->life.futex & FUTEX_TID_MASK);
}
