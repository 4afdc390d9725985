/* A preload that makes the kernel's INIT offer FUSE over io_uring, which few kernels turn on. */
#include <linux/fuse.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FLAGS2 4 /* its place among the 32-bit words of the request */
#define OVER_IO_URING (1U << (41 - 32))

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
ssize_t read(int fd, void *buffer, size_t size)
{
	ssize_t length = syscall(SYS_read, fd, buffer, size);
	struct fuse_in_header *header = buffer;

	if (length > (ssize_t)(sizeof(*header) + FLAGS2 * sizeof(uint32_t)) &&
	    header->len == length && header->opcode == FUSE_INIT) {
		((uint32_t *)(header + 1))[FLAGS2] |= OVER_IO_URING;
		fputs("offered io_uring\n", stderr);
	}
	return length;
}
