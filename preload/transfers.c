/* The read and write families. */
#include "preload/real.h"

#include "preload/route.h"

/* The body of each. After `kernel` come the members of a struct call. */
#define WRAP(writes, size, kernel, ...)                                                            \
	enum route route = ROUTE_ELSEWHERE;                                                        \
	ssize_t result;                                                                            \
                                                                                                   \
	if (hint_heat(fd, size) >= hint_threshold)                                                 \
		route = route_call(&(struct call){ fd, writes, __VA_ARGS__ }, &result);            \
	return route == ROUTE_DIRECT ? result : route_note(fd, writes, route, kernel)

#define WRAP_BUFFER(writes, kernel, ...)                                                           \
	WRAP(writes, size, kernel, .vectors = &(struct iovec){ (void *)buffer, size }, .count = 1, \
	     __VA_ARGS__)
#define WRAP_VECTORS(writes, kernel, ...)                                                          \
	WRAP(writes, 0, kernel, .foreign = true, .vectors = vectors, .count = count, __VA_ARGS__)

/* The commonest calls pass on to libc with a jump. Even a stack frame would slow them by 3%. */
#define SELDOM static __attribute__((noinline))
#define PASSES(name) __builtin_expect(real.name &&hint_passes(fd, size), 1)

SELDOM ssize_t route_read(int fd, void *buffer, size_t size)
{
	WRAP_BUFFER(false, REAL(read)(fd, buffer, size), .positioned = false);
}

EXPORTED ssize_t read(int fd, void *buffer, size_t size)
{
	return PASSES(read) ? real.read(fd, buffer, size) : route_read(fd, buffer, size);
}

SELDOM ssize_t route_pread(int fd, void *buffer, size_t size, off_t offset)
{
	WRAP_BUFFER(false, REAL(pread)(fd, buffer, size, offset), .positioned = true,
	            .offset = offset);
}

EXPORTED ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
	return PASSES(pread) ? real.pread(fd, buffer, size, offset)
	                     : route_pread(fd, buffer, size, offset);
}

EXPORTED ssize_t readv(int fd, const struct iovec *vectors, int count)
{
	WRAP_VECTORS(false, REAL(readv)(fd, vectors, count), .positioned = false);
}

EXPORTED ssize_t preadv(int fd, const struct iovec *vectors, int count, off_t offset)
{
	WRAP_VECTORS(false, REAL(preadv)(fd, vectors, count, offset), .positioned = true,
	             .offset = offset);
}

EXPORTED ssize_t preadv2(int fd, const struct iovec *vectors, int count, off_t offset, int flags)
{
	WRAP_VECTORS(false, REAL(preadv2)(fd, vectors, count, offset, flags),
	             .positioned = offset != -1, .offset = offset, .flags = flags);
}

ALIAS(pread64, pread);
ALIAS(preadv64, preadv);
ALIAS(preadv64v2, preadv2);

SELDOM ssize_t route_write(int fd, const void *buffer, size_t size)
{
	WRAP_BUFFER(true, REAL(write)(fd, buffer, size), .positioned = false);
}

EXPORTED ssize_t write(int fd, const void *buffer, size_t size)
{
	return PASSES(write) ? real.write(fd, buffer, size) : route_write(fd, buffer, size);
}

SELDOM ssize_t route_pwrite(int fd, const void *buffer, size_t size, off_t offset)
{
	WRAP_BUFFER(true, REAL(pwrite)(fd, buffer, size, offset), .positioned = true,
	            .offset = offset);
}

EXPORTED ssize_t pwrite(int fd, const void *buffer, size_t size, off_t offset)
{
	return PASSES(pwrite) ? real.pwrite(fd, buffer, size, offset)
	                      : route_pwrite(fd, buffer, size, offset);
}

EXPORTED ssize_t writev(int fd, const struct iovec *vectors, int count)
{
	WRAP_VECTORS(true, REAL(writev)(fd, vectors, count), .positioned = false);
}

EXPORTED ssize_t pwritev(int fd, const struct iovec *vectors, int count, off_t offset)
{
	WRAP_VECTORS(true, REAL(pwritev)(fd, vectors, count, offset), .positioned = true,
	             .offset = offset);
}

EXPORTED ssize_t pwritev2(int fd, const struct iovec *vectors, int count, off_t offset, int flags)
{
	WRAP_VECTORS(true, REAL(pwritev2)(fd, vectors, count, offset, flags),
	             .positioned = offset != -1, .offset = offset, .flags = flags);
}

ALIAS(pwrite64, pwrite);
ALIAS(pwritev64, pwritev);
ALIAS(pwritev64v2, pwritev2);

/* What _FORTIFY_SOURCE makes of a read, where the compiler knows the buffer's size. */

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): libc's names */
__attribute__((noreturn)) void __chk_fail(void);
ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room);
ssize_t __pread_chk(int fd, void *buffer, size_t size, off_t offset, size_t room);

EXPORTED ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room)
{
	if (size > room)
		__chk_fail();
	return read(fd, buffer, size);
}

EXPORTED ssize_t __pread_chk(int fd, void *buffer, size_t size, off_t offset, size_t room)
{
	if (size > room)
		__chk_fail();
	return pread(fd, buffer, size, offset);
}

ALIAS(__pread64_chk, __pread_chk);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
