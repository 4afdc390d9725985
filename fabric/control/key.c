#include "fabric/control/key.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/hmac.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int key_default_path(char path[PATH_MAX], struct error *error)
{
	const char *base = getenv("XDG_CONFIG_HOME"), *middle = "";

	if (!base || !*base) {
		base = geteuid() ? getenv("HOME") : "/etc";
		middle = geteuid() ? "/.config" : "";
	}
	if (!base || !*base)
		return fail(error, -ENOENT,
		            "HOME is not set, so name the key with -o key_file=FILE");
	if (snprintf(path, PATH_MAX, "%s%s/dmafs/key", base, middle) >= PATH_MAX)
		return fail(error, -ENAMETOOLONG, "the default key's path is too long: %s", base);
	return 0;
}

static ssize_t read_private_file(const char *path, char *text, size_t size, struct error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat file;
	ssize_t length;

	if (fd < 0 && errno == ENOENT)
		return fail(
			error, -ENOENT,
			"key file %s is missing: copy the peer's key file there with mode 0600, "
			"or make a new key for both sides with dmafs keygen",
			path);
	if (fd < 0)
		return fail(error, -errno, "cannot open key file %s: %m", path);

	if (fstat(fd, &file) || !S_ISREG(file.st_mode))
		length = fail(error, -EINVAL, "key file %s is not a regular file", path);
	else if (file.st_mode & (S_IRWXG | S_IRWXO))
		length = fail(error, -EACCES,
		              "key file %s is open to others (mode %04o): chmod 600 it", path,
		              file.st_mode & ALLPERMS);
	else if ((length = read(fd, text, size)) < 0)
		length = fail(error, -errno, "cannot read key file %s: %m", path);
	close(fd);
	return length;
}

static bool derive(uint8_t out[32], const char *text, size_t size, const char *label)
{
	return HMAC(EVP_sha256(), text, (int)size, (const uint8_t *)label, strlen(label), out,
	            NULL);
}

/* An editor or a paste may add a byte-order mark and white space. They are not the secret. */
static int derive_key(struct key *key, const char *text, size_t size, struct error *error)
{
	const char *end = text + size;
	uint8_t identity[32];

	if (size >= 3 && !memcmp(text, "\xef\xbb\xbf", 3))
		text += 3;
	while (text < end && isascii(*text) && isspace((unsigned char)*text))
		text++;
	while (text < end && isascii(end[-1]) && isspace((unsigned char)end[-1]))
		end--;
	if (size > KEY_FILE_MAX || end - text < KEY_FILE_MIN)
		return fail(error, -EINVAL,
		            "key file %s must hold %d to %d bytes: make one with dmafs keygen",
		            key->path, KEY_FILE_MIN, KEY_FILE_MAX);

	if (!derive(key->secret, text, (size_t)(end - text), "dmafs secret") ||
	    !derive(identity, text, (size_t)(end - text), "dmafs identity"))
		return fail(error, -ENOMEM, "cannot hash key file %s", key->path);
	hex_encode(key->identity, identity, (sizeof(key->identity) - 1) / 2);
	return 0;
}

int key_load(struct key *key, const char *path, struct error *error)
{
	char text[KEY_FILE_MAX + 1] = "";
	ssize_t size;
	int status = 0;

	if (!path)
		status = key_default_path(key->path, error);
	else if (snprintf(key->path, sizeof(key->path), "%s", path) >= PATH_MAX)
		status = fail(error, -ENAMETOOLONG, "the key file's path is too long");
	if (status)
		return status;

	size = read_private_file(key->path, text, sizeof(text), error);
	status = size < 0 ? (int)size : derive_key(key, text, (size_t)size, error);
	explicit_bzero(text, sizeof(text));
	return status;
}

int key_create(const char *path, struct error *error)
{
	char text[HEX_SIZE(32)], draft[PATH_MAX + sizeof(".XXXXXX")];
	uint8_t secret[32];
	int fd, status = random_fill(secret, sizeof(secret));

	if (status)
		return fail(error, status, "cannot get random bytes for a key: %m");
	hex_encode(text, secret, sizeof(secret));

	snprintf(draft, sizeof(draft), "%s.XXXXXX", path);
	fd = mkostemp(draft, O_CLOEXEC);
	if (fd < 0 || dprintf(fd, "%s\n", text) < 0 || fsync(fd) || link(draft, path))
		status = fail(error, -errno, "cannot create key file %s: %m", path);
	if (fd >= 0) {
		close(fd);
		unlink(draft);
	}
	explicit_bzero(secret, sizeof(secret));
	explicit_bzero(text, sizeof(text));
	return status;
}

int key_ensure_default(const struct log *log, struct error *error)
{
	char path[PATH_MAX];
	int status = key_default_path(path, error);

	if (status || !access(path, F_OK))
		return status;
	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, S_IRWXU); /* creating the key reports what matters of a failure */
		*slash = '/';
	}
	status = key_create(path, error);
	if (!status)
		log_print(log, LOG_NOTICE,
		          "made the key %s; copy it to each host that mounts this peer", path);
	return status == -EEXIST ? 0 : status;
}
