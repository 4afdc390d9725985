#include "fabric/base/memory.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>

#define PAGES_PER_TOUCH 64

char *memory_map(uint64_t size, uint64_t small)
{
	size_t whole = roundup(size, page_size()), head;
	char *memory = mmap(NULL, whole + HUGE_PAGE, PROT_READ | PROT_WRITE,
	                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	head = -(uintptr_t)memory % HUGE_PAGE;
	if (head)
		munmap(memory, head);
	memory += head;
	munmap(memory + whole, HUGE_PAGE - head);

	madvise(memory, whole, MADV_DONTFORK);
	if (small)
		madvise(memory, MIN(small, whole), MADV_NOHUGEPAGE);
	if (small < whole)
		madvise(memory + small, whole - small, MADV_HUGEPAGE);
	return memory;
}

void memory_unmap(char *memory, uint64_t size)
{
	if (memory)
		munmap(memory, size);
}

void memory_zero(char *memory, uint64_t size, bool pinned)
{
	size_t head = MIN(-(uintptr_t)memory % page_size(), size);
	size_t body = (size - head) / page_size() * page_size();

	if (pinned || !body || madvise(memory + head, body, MADV_DONTNEED)) {
		memset(memory, 0, size);
		return;
	}
	memset(memory, 0, head);
	memset(memory + head + body, 0, size - head - body);
}

/* Has the kernel copy a byte of each page: out of it, or for a write onto itself. */
static bool touch_pages(const char *from, const char *to, bool write)
{
	struct iovec bytes[PAGES_PER_TOUCH];
	char copies[PAGES_PER_TOUCH];

	while (from < to) {
		size_t count = 0;
		ssize_t done;

		for (; count < PAGES_PER_TOUCH && from < to; count++) {
			bytes[count] = (struct iovec){ (char *)from, 1 };
			from += page_size() - (uintptr_t)from % page_size();
		}
		done = write ? process_vm_writev(getpid(), bytes, count, bytes, count, 0)
		             : process_vm_readv(getpid(), &(struct iovec){ copies, count }, 1,
		                                bytes, count, 0);
		if (done != (ssize_t)count)
			return false;
	}
	return true;
}

/* Linux knows the advice from 5.14 on. It also gives EINVAL for memory that lacks the right. */
bool memory_is_usable(const void *memory, size_t size, bool write)
{
	size_t head = (uintptr_t)memory % page_size();
	char *start = (char *)memory;

	if (size > INTPTR_MAX || (uintptr_t)memory > INTPTR_MAX - size)
		return false;
	if (!madvise(start - head, head + size, write ? MADV_POPULATE_WRITE : MADV_POPULATE_READ))
		return true;
	return errno == EINVAL && touch_pages(start, start + size, write);
}

/* Copies what follows `label` on the first line of the file that starts with it. */
static bool read_field(const char *path, const char *label, char value[PATH_MAX])
{
	FILE *file = fopen(path, "re");
	char line[PATH_MAX];
	bool found = false;

	if (!file)
		return false;
	while (!found && fgets(line, sizeof(line), file))
		found = !strncmp(line, label, strlen(label));
	fclose(file);
	if (found) {
		line[strcspn(line, "\n")] = '\0';
		snprintf(value, PATH_MAX, "%s", line + strlen(label));
	}
	return found;
}

/* The lowest memory.max from this process's control group up to the root. */
static uint64_t control_group_limit(void)
{
	char group[PATH_MAX], path[2 * PATH_MAX], value[PATH_MAX];
	uint64_t limit = UINT64_MAX;

	if (!read_field("/proc/self/cgroup", "0::", group))
		return limit;
	for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
		*end = '\0';
		snprintf(path, sizeof(path), "/sys/fs/cgroup%s/memory.max", group);
		if (read_field(path, "", value) && strcmp(value, "max") != 0)
			limit = MIN(limit, strtoull(value, NULL, 10));
	}
	return limit;
}

uint64_t memory_available(void)
{
	uint64_t limit = control_group_limit();
	char value[PATH_MAX];

	if (read_field("/proc/meminfo", "MemAvailable:", value))
		limit = MIN(limit, strtoull(value, NULL, 10) * KIB);
	return limit;
}

/* CAP_IPC_LOCK lifts the limit, but not inside a user namespace, so only trying tells. */
static bool may_lock(uint64_t size)
{
	void *memory = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	bool locked;

	if (memory == MAP_FAILED)
		return false;
	locked = !mlock2(memory, size, MLOCK_ONFAULT);
	munmap(memory, size);
	return locked;
}

uint64_t memory_lock_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY ||
	    may_lock(limit.rlim_cur + page_size()))
		return UINT64_MAX;
	return limit.rlim_cur;
}
