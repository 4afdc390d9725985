#include "fabric/server/saved_file.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAGIC "dmafs saved pool"
/* Small enough to be hashed and copied from the processor's cache. */
#define STEP (256 * KIB)

/* As it is stored. Every version starts with the first two fields. */
struct stored_header {
	char magic[sizeof(MAGIC) - 1];
	uint64_t version, size, pool_size, time;
	unsigned char checksum[SHA256_DIGEST_LENGTH];
};

_Static_assert(sizeof(struct stored_header) == SAVED_HEADER_SIZE, "the header has no padding");

static void fail_with_errno(struct saved_file *file)
{
	saved_fail(file, -errno, "%m");
}

static void open_stream(struct saved_file *file, int fd, const char *mode)
{
	int copy;

	file->digest = EVP_MD_CTX_new();
	if (!file->digest || !EVP_DigestInit_ex(file->digest, EVP_sha256(), NULL)) {
		saved_fail(file, -ENOMEM, "OpenSSL cannot start a SHA-256");
		return;
	}
	copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	file->stream = copy < 0 ? NULL : fdopen(copy, mode);
	if (!file->stream || fseeko(file->stream, (off_t)file->offset, SEEK_SET))
		fail_with_errno(file);
	if (!file->stream && copy >= 0)
		close(copy);
}

static int close_stream(struct saved_file *file)
{
	if (file->stream && fclose(file->stream))
		fail_with_errno(file);
	EVP_MD_CTX_free(file->digest);
	return file->status;
}

/* The header is hashed last, since it holds what is known only at the end. */
static struct stored_header seal(const struct saved_file *file)
{
	struct stored_header stored = { .version = htole64(SAVED_VERSION),
		                        .size = htole64(file->header.size),
		                        .pool_size = htole64(file->header.pool_size),
		                        .time = htole64(file->header.time) };

	memcpy(stored.magic, MAGIC, sizeof(stored.magic));
	EVP_DigestUpdate(file->digest, &stored, offsetof(struct stored_header, checksum));
	EVP_DigestFinal_ex(file->digest, stored.checksum, NULL);
	return stored;
}

void saved_start_writing(struct saved_file *file, int fd, struct error *error)
{
	*file = (struct saved_file){ .offset = sizeof(struct stored_header), .error = error };
	open_stream(file, fd, "w");
}

void saved_put_bytes(struct saved_file *file, const void *bytes, size_t size)
{
	file->offset += size;
	for (size_t done = 0; done < size && !file->status; done += STEP) {
		const char *piece = (const char *)bytes + done;
		size_t count = MIN(STEP, size - done);

		EVP_DigestUpdate(file->digest, piece, count);
		if (fwrite(piece, 1, count, file->stream) != count)
			fail_with_errno(file);
	}
}

void saved_put_number(struct saved_file *file, uint64_t number)
{
	uint64_t stored = htole64(number);

	saved_put_bytes(file, &stored, sizeof(stored));
}

void saved_put_string(struct saved_file *file, const void *bytes, size_t size)
{
	saved_put_number(file, size);
	saved_put_bytes(file, bytes, size);
}

int saved_end_writing(struct saved_file *file)
{
	file->header.size = file->offset;
	file->header.time = (uint64_t)time(NULL);
	if (!file->status) {
		struct stored_header stored = seal(file);

		memcpy(file->header.checksum, stored.checksum, sizeof(stored.checksum));
		if (fseeko(file->stream, 0, SEEK_SET) ||
		    fwrite(&stored, sizeof(stored), 1, file->stream) != 1)
			fail_with_errno(file);
	}
	return close_stream(file);
}

static void read_header(struct saved_file *file, int fd, uint64_t size)
{
	struct stored_header stored = { 0 };
	ssize_t count = pread(fd, &stored, sizeof(stored), 0);
	uint64_t version = le64toh(stored.version), whole = le64toh(stored.size);

	file->header = (struct saved_header){ .size = whole,
		                              .pool_size = le64toh(stored.pool_size),
		                              .time = le64toh(stored.time) };
	memcpy(file->header.checksum, stored.checksum, sizeof(stored.checksum));
	if (count < 0)
		fail_with_errno(file);
	else if (memcmp(stored.magic, MAGIC, MIN((size_t)count, sizeof(stored.magic))) != 0)
		saved_fail(file, -EBADMSG, "it is not a saved pool, or its start is damaged");
	else if (version > SAVED_VERSION)
		saved_fail(file, -EBADMSG,
		           "it has format %" PRIu64
		           ", and this dmafs reads up to format %d: use a newer one",
		           version, SAVED_VERSION);
	else if ((size_t)count < sizeof(stored))
		saved_fail(file, -EBADMSG, "it is cut short, inside its header");
	else if (!version)
		saved_fail(file, -EBADMSG, "it is damaged: there is no format 0");
	else if (size != whole)
		saved_fail(file, -EBADMSG,
		           "it is %s: it has %" PRIu64 " bytes, and was saved with %" PRIu64,
		           size < whole ? "cut short" : "damaged", size, whole);
}

void saved_start_reading(struct saved_file *file, int fd, struct error *error)
{
	struct stat facts;

	*file = (struct saved_file){ .offset = sizeof(struct stored_header), .error = error };
	if (fstat(fd, &facts))
		fail_with_errno(file);
	else if (!S_ISREG(facts.st_mode))
		saved_fail(file, -EBADMSG, "it is not a regular file");
	else
		read_header(file, fd, (uint64_t)facts.st_size);
	if (!file->status)
		open_stream(file, fd, "r");
}

void saved_refuse(struct saved_file *file, const char *what)
{
	saved_fail(file, -EBADMSG, "it is damaged: %s, before byte %" PRIu64, what, file->offset);
}

static bool read_piece(struct saved_file *file, void *bytes, size_t size)
{
	if (fread(bytes, 1, size, file->stream) != size) {
		file->status = ferror(file->stream) ? fail(file->error, -errno, "%m")
		                                    : fail(file->error, -EBADMSG,
		                                           "it was cut short while it was read");
		return false;
	}
	EVP_DigestUpdate(file->digest, bytes, size);
	file->offset += size;
	return true;
}

void saved_get_bytes(struct saved_file *file, void *bytes, size_t size)
{
	if (size > file->header.size - file->offset)
		saved_refuse(file, "a field passes its end");
	for (size_t done = 0; done < size && !file->status; done += STEP)
		read_piece(file, (char *)bytes + done, MIN(STEP, size - done));
}

uint64_t saved_get_number(struct saved_file *file, uint64_t max)
{
	uint64_t stored = 0;

	saved_get_bytes(file, &stored, sizeof(stored));
	if (le64toh(stored) > max)
		saved_refuse(file, "a number is out of range");
	return file->status ? 0 : le64toh(stored);
}

size_t saved_get_string(struct saved_file *file, void *bytes, size_t max)
{
	size_t size = saved_get_number(file, max);

	saved_get_bytes(file, bytes, size);
	return file->status ? 0 : size;
}

static void check_checksum(struct saved_file *file)
{
	struct stored_header computed;
	char rest[16 * KIB];

	while (file->offset < file->header.size)
		if (!read_piece(file, rest, MIN(sizeof(rest), file->header.size - file->offset)))
			return;
	computed = seal(file);
	if (memcmp(computed.checksum, file->header.checksum, sizeof(computed.checksum)) != 0)
		file->status = fail(file->error, -EBADMSG, "it is damaged: its checksum is wrong");
}

int saved_end_reading(struct saved_file *file)
{
	if (file->offset < file->header.size)
		saved_refuse(file, "the last entry is not at its end");
	if (file->stream && !ferror(file->stream))
		check_checksum(file);
	return close_stream(file);
}

bool saved_has_checksum(int fd, const unsigned char checksum[SHA256_DIGEST_LENGTH])
{
	struct stored_header stored;

	return pread(fd, &stored, sizeof(stored), 0) == sizeof(stored) &&
	       !memcmp(stored.checksum, checksum, sizeof(stored.checksum));
}
