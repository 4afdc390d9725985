/* Reads and writes a local file, pipe or device. */
#include "tools/cp/cp.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

static bool is_ready(const struct end *end, short events, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = end->descriptor, .events = events }, 1, timeout_ms) > 0;
}

/* Whoever shares a standard stream may have made it non-blocking. */
static bool may_retry(const struct end *end, short events)
{
	if (errno != EAGAIN)
		return errno == EINTR;
	is_ready(end, events, -1);
	return true;
}

int local_read(struct end *source, char *memory, size_t size, size_t *count, struct error *error)
{
	*count = 0;
	/* A terminal reports its end only once, so that must not follow bytes in one call. */
	do {
		ssize_t got = read(source->descriptor, memory + *count, size - *count);

		if (!got)
			break;
		if (got > 0)
			*count += (size_t)got;
		else if (!may_retry(source, POLLIN))
			return end_fail(source, -errno, "read", error);
	} while (!*count || (*count < size && !S_ISCHR(source->opened.st_mode) &&
	                     is_ready(source, POLLIN, 0)));
	return 0;
}

int local_write(struct end *target, const char *memory, size_t size, struct error *error)
{
	while (size) {
		ssize_t put = write(target->descriptor, memory, size);

		if (put > 0) {
			memory += put;
			size -= (size_t)put;
		} else if (!put || !may_retry(target, POLLOUT)) {
			return end_fail(target, put ? -errno : -ENOSPC, "write", error);
		}
	}
	return 0;
}
