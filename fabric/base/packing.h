/*
 * Numbers and bytes in a compact form. A number takes 7 bits to a byte, lowest first. A string is
 * its size and its bytes. So is a block, whose size has 4 bytes so that it can be filled in last.
 *
 * Both structs remember a failure, and do nothing after it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts out zeroed. */
struct packer {
	char *data;
	size_t size, room;
	bool failed; /* for want of memory */
};

void pack_bytes(struct packer *packer, const void *bytes, size_t size);
void pack_number(struct packer *packer, uint64_t number);
void pack_string(struct packer *packer, const void *bytes, size_t size);
void pack_text(struct packer *packer, const char *text);
/* What is packed between these two is a block. */
size_t pack_block_start(struct packer *packer);
void pack_block_end(struct packer *packer, size_t start);
/* Forgets its first `count` bytes. */
void packer_drop(struct packer *packer, size_t count);
void packer_free(struct packer *packer);

/* Borrows its bytes. After a failure it is empty, and gives zeros. */
struct unpacker {
	const char *data;
	size_t size;
	bool failed;
};

void unpacker_fail(struct unpacker *unpacker);
uint64_t unpack_number(struct unpacker *unpacker, uint64_t max);
struct unpacker unpack_string(struct unpacker *unpacker);
/* `text` has `room` bytes, the NUL included. */
void unpack_text(struct unpacker *unpacker, char *text, size_t room);
struct unpacker unpack_block(struct unpacker *unpacker);
