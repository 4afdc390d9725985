/*
 * The faults that dmafs doctor must find, planted with the linker's --wrap. FAULTS lists those that
 * a process has, such as "rights fence". Those that move bytes are for tcp, where any memory will
 * do.
 */
#include "fabric/include/dmafs.h"
#include "fabric/transport/transport.h"

#include <endian.h>
#include <inttypes.h>
#include <linux/fuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define WRAP(name) typeof(name) __real_##name, __wrap_##name

WRAP(endpoint_export);
WRAP(endpoint_post);
WRAP(endpoint_open);
WRAP(endpoint_close);
WRAP(area_revoke);
WRAP(dmafs_read);
WRAP(dmafs_start_write);
WRAP(madvise);
WRAP(read);

/* The endpoint whose latest transfer is a large read, and one that is yet to be closed. */
static _Thread_local struct endpoint *reading, *left_open;

static bool has(const char *fault)
{
	const char *faults = getenv("FAULTS");

	return faults && strstr(faults, fault);
}

/* KEYS_FILE gets the memory keys and addresses that a report must not hold, in decimal and hex. */
static void record(uint64_t secret)
{
	const char *path = getenv("KEYS_FILE");
	FILE *file = path ? fopen(path, "ae") : NULL;

	if (!file)
		return;
	fprintf(file, "%" PRIu64 "\n%" PRIx64 "\n", secret, secret);
	fclose(file);
}

/* rights: every key can write. bounds: a small registration reaches past its area. */
int __wrap_endpoint_export(struct endpoint *endpoint, struct area *area, const char *memory,
                           enum access access, uint64_t *address, struct blob *key,
                           struct error *error)
{
	size_t beyond = has("bounds") && area->size < MIB ? 64 : 0;
	int status;

	/* The peer's guard table has nothing after it. If this fails, something else is there. */
	if (beyond)
		(void)mmap(area->memory + area->size, beyond, PROT_READ | PROT_WRITE,
		           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	area->size += beyond;
	status = __real_endpoint_export(endpoint, area, memory,
	                                has("rights") ? ACCESS_WRITE : access, address, key, error);
	area->size -= beyond;
	if (!status) {
		uint64_t packed;

		memcpy(&packed, key->bytes, sizeof(packed));
		record(be64toh(packed));
		record((uintptr_t)memory);
	}
	return status;
}

/* revoke: a key lives as long as its endpoint. */
void __wrap_area_revoke(struct area *area)
{
	if (!has("revoke"))
		__real_area_revoke(area);
}

/*
 * early: a write of one byte completes at once, but lands only with the next.
 * short: a write of the largest size loses its last byte.
 * shift: a read from an odd address starts one byte early.
 * spill: a write of 65 bytes has one more.
 */
int __wrap_endpoint_post(struct endpoint *endpoint, struct transfer *transfer)
{
	static char held, landing;
	size_t size = transfer->size;
	char *memory = transfer->memory;
	int status;

	reading = !transfer->write && size > 64 * KIB ? endpoint : NULL;
	if (has("early") && transfer->write && size == 1) {
		landing = held;
		held = *memory;
		transfer->memory = &landing;
	}
	if (has("short") && transfer->write && size == endpoint_size_limit(endpoint))
		transfer->size--;
	if (has("shift") && !transfer->write && transfer->remote.address % 8 == 7)
		transfer->remote.address--;
	if (has("spill") && transfer->write && size == 65)
		transfer->size++;
	status = __real_endpoint_post(endpoint, transfer);
	transfer->size = size;
	transfer->memory = memory;
	return status;
}

/* fence: no endpoint ever closes. linger: one that is reading closes only when the next opens. */
void __wrap_endpoint_close(struct endpoint *endpoint)
{
	if (has("linger") && endpoint && endpoint == reading && !left_open)
		left_open = endpoint;
	else if (!has("fence"))
		__real_endpoint_close(endpoint);
}

int __wrap_endpoint_open(struct transport *transport, const union socket_address *local,
                         struct port_range ports, struct endpoint **opened, struct error *error)
{
	if (left_open) {
		__real_endpoint_close(left_open);
		unsetenv("FAULTS");
	}
	left_open = NULL;
	return __real_endpoint_open(transport, local, ports, opened, error);
}

/* slow: the client takes a second over each read of 4 KiB at the start of a file. */
int __wrap_dmafs_read(struct dmafs_file *file, const struct iovec *pieces, size_t count,
                      uint64_t offset, size_t *size)
{
	if (has("slow") && !offset && pieces->iov_len == 4 * KIB)
		sleep(1);
	return __real_dmafs_read(file, pieces, count, offset, size);
}

/* queue: the client starts no write. */
int __wrap_dmafs_start_write(struct dmafs_file *file, const struct iovec *pieces, size_t count,
                             uint64_t offset, void *tag)
{
	return __real_dmafs_start_write(file, pieces, count, has("queue") ? UINT64_MAX : offset,
	                                tag);
}

/* populate: the kernel knows no advice of Linux 5.14 or later. */
int __wrap_madvise(void *memory, size_t size, int advice)
{
	return __real_madvise(memory, size, has("populate") && advice > 21 ? -1 : advice);
}

/* FUSE_MINOR=N: the kernel's INIT is that of protocol 7.N. */
ssize_t __wrap_read(int fd, void *buffer, size_t size)
{
	const char *text = getenv("FUSE_MINOR");
	ssize_t length = __real_read(fd, buffer, size);
	struct fuse_in_header *header = buffer;
	struct fuse_init_in *init = (void *)(header + 1);

	if (!text || length < (ssize_t)sizeof(*header) || header->len != length ||
	    header->opcode != FUSE_INIT)
		return length;
	init->minor = (uint32_t)strtoul(text, NULL, 10);
	/* These are FUSE_MAX_PAGES and what came after it, and then FUSE_INIT_EXT. */
	if (init->minor < 28)
		init->flags &= (1U << 22) - 1;
	if (init->minor < 39)
		init->flags &= (1U << 30) - 1;
	return length;
}
