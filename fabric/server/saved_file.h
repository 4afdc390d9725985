/*
 * The header, checksum and fields of a saved pool. docs/saved-pools.md has the format.
 *
 * A reader and a writer keep their first failure in `status` and `error`, and do nothing after it.
 */
#pragma once

#include "fabric/base/error.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdbool.h>
#include <stdio.h>

#define SAVED_VERSION 1
#define SAVED_HEADER_SIZE 80

enum saved_entry {
	SAVED_END = 0, /* of a directory */
	SAVED_NODE = 1,
	SAVED_LINK = 2,
};

enum saved_run {
	SAVED_LAST = 0,
	SAVED_DATA = 1,
	SAVED_ZEROS = 2,
};

struct saved_header {
	uint64_t size;      /* of the file */
	uint64_t pool_size; /* the smallest that holds it */
	uint64_t time;      /* of the saving, in seconds since 1970 */
	unsigned char checksum[SHA256_DIGEST_LENGTH];
};

struct saved_file {
	FILE *stream;
	EVP_MD_CTX *digest;
	struct saved_header header;
	uint64_t offset;
	int status;
	struct error *error;
};

/* Fails the file, unless it has failed already. */
#define saved_fail(file, code, ...)                                                                \
	((void)((file)->status = (file)->status ?: fail((file)->error, code, __VA_ARGS__)))

/* Writes to `fd`, which stays the caller's. */
void saved_start_writing(struct saved_file *file, int fd, struct error *error);
void saved_put_number(struct saved_file *file, uint64_t number);
void saved_put_bytes(struct saved_file *file, const void *bytes, size_t size);
void saved_put_string(struct saved_file *file, const void *bytes, size_t size);
/* Completes the header, of which the caller has set `pool_size`, and returns the status. */
int saved_end_writing(struct saved_file *file);

/* Reads the header of `fd`, which stays the caller's. */
void saved_start_reading(struct saved_file *file, int fd, struct error *error);
/* After a failure, these two give 0. */
uint64_t saved_get_number(struct saved_file *file, uint64_t max);
/* Returns the string's size, which is at most `max`. */
size_t saved_get_string(struct saved_file *file, void *bytes, size_t max);
void saved_get_bytes(struct saved_file *file, void *bytes, size_t size);
/* Fails the file with -EBADMSG, for what was read last. */
void saved_refuse(struct saved_file *file, const char *what);
/*
 * Checks the checksum, and returns the status. Damage can pass for any other failure, so a wrong
 * checksum replaces that.
 */
int saved_end_reading(struct saved_file *file);

/* Whether the header of `fd` has this checksum. */
bool saved_has_checksum(int fd, const unsigned char checksum[SHA256_DIGEST_LENGTH]);
