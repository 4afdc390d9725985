/*
 * sendfile() and copy_file_range() between regular files, of which one is on a mount. The kernel
 * copies the first bytes, and so judges the arguments. The rest is reads and writes.
 */
#include "preload/real.h"

#include "fabric/base/memory.h"
#include "preload/route.h"

#include <errno.h>
#include <limits.h>

#define BUFFER_SIZE MIB
#define FIRST_PART (4 * KIB)
#define COPY_MAX (INT_MAX & ~(page_size() - 1))

struct side {
	int fd;
	off_t *offset; /* NULL for the descriptor's own */
};

static bool is_ours(struct side from, struct side to, size_t size)
{
	size_t least = settings.eager ? FIRST_PART + 1 : (size_t)HINT_WARM;
	struct statx source, target;
	int saved = errno;
	bool ours;

	ours = size >= least && describe_file(from.fd, &source) && source.stx_size >= least &&
	       describe_file(to.fd, &target) &&
	       (source.stx_ino != target.stx_ino || source.stx_dev_minor != target.stx_dev_minor) &&
	       (is_on_mount(from.fd, &source) || is_on_mount(to.fd, &target));
	errno = saved;
	return ours;
}

/* Returns how much it has copied, which is 0 at the end and on an error. */
static size_t copy_part(struct side from, struct side to, char *buffer, size_t size)
{
	ssize_t got = from.offset ? pread(from.fd, buffer, size, *from.offset)
	                          : read(from.fd, buffer, size);
	ssize_t put = 0;

	if (got <= 0)
		return 0;
	put = to.offset ? pwrite(to.fd, buffer, (size_t)got, *to.offset)
	                : write(to.fd, buffer, (size_t)got);
	put = MAX(put, 0);
	if (to.offset)
		*to.offset += put;
	if (from.offset)
		*from.offset += put;
	else if (put < got)
		lseek(from.fd, put - got, SEEK_CUR);
	return (size_t)put;
}

/* An error after the first bytes gives a short count, and the program's next call meets it. */
static ssize_t copy_rest(struct side from, struct side to, size_t size, ssize_t first)
{
	size_t done = (size_t)first, part = BUFFER_SIZE;
	int saved = errno;
	char *buffer;

	if (first != FIRST_PART)
		return first;
	buffer = memory_map(HUGE_PAGE, 0);
	size = MIN(size, COPY_MAX);
	while (buffer && done < size && part == BUFFER_SIZE) {
		part = copy_part(from, to, buffer, MIN(size - done, BUFFER_SIZE));
		done += part;
	}
	memory_unmap(buffer, HUGE_PAGE);
	errno = saved;
	return (ssize_t)done;
}

EXPORTED ssize_t sendfile(int out, int in, off_t *offset, size_t size)
{
	struct side from = { in, offset }, to = { out, NULL };

	if (size > SSIZE_MAX || !is_ours(from, to, size))
		return REAL(sendfile)(out, in, offset, size);
	return copy_rest(from, to, size, REAL(sendfile)(out, in, offset, FIRST_PART));
}

ALIAS(sendfile64, sendfile);

EXPORTED ssize_t copy_file_range(int in, off64_t *in_offset, int out, off64_t *out_offset,
                                 size_t size, unsigned flags)
{
	struct side from = { in, in_offset }, to = { out, out_offset };

	if (!is_ours(from, to, size))
		return REAL(copy_file_range)(in, in_offset, out, out_offset, size, flags);
	return copy_rest(from, to, size,
	                 REAL(copy_file_range)(in, in_offset, out, out_offset, FIRST_PART, flags));
}
