/* The secret that a peer and its clients share. */
#pragma once

#include "fabric/base/bytes.h"
#include "fabric/base/error.h"
#include "fabric/base/log.h"

#include <limits.h>

#define KEY_FILE_MIN 32
#define KEY_FILE_MAX 4096

struct key {
	uint8_t secret[32];
	char identity[HEX_SIZE(16)]; /* names the key in the clear, and does not give it away */
	char path[PATH_MAX];
};

int key_default_path(char path[PATH_MAX], struct error *error);

/* Reads `path`, or the default key if that is NULL. */
int key_load(struct key *key, const char *path, struct error *error);

/* Makes the default key if it is missing. Safe when several processes do so at once. */
int key_ensure_default(const struct log *log, struct error *error);

/* Writes a new key, whole or not at all. Gives -EEXIST rather than replace one. */
int key_create(const char *path, struct error *error);
