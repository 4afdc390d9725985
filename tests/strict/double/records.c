/*
 * What a target's card knows, where the initiator's process can check it. Each record is a
 * symbolic link, which appears whole and is read in one call.
 */
#include "tests/strict/double/double.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct path {
	char text[PATH_MAX];
};

static struct path path_of(const char *kind, uint64_t first, uint64_t second)
{
	const char *folder = getenv("CHECK_STATE");
	struct path path;

	require(folder, "CHECK_STATE must name a folder");
	snprintf(path.text, sizeof(path.text), "%s/.strict-%s-%" PRIx64 "-%" PRIx64, folder, kind,
	         first, second);
	return path;
}

static void put(const struct path *path, const char *value)
{
	unlink(path->text);
	require(!symlink(value, path->text), "cannot make a record: %s", strerror(errno));
}

void record_key(uint32_t card, uint64_t key, const struct key_record *record)
{
	struct path path = path_of("key", card, key);
	char value[80];

	snprintf(value, sizeof(value), "%x %" PRIx32 " %" PRIx64 " %" PRIx64, record->state,
	         record->endpoint, record->base, record->size);
	put(&path, value);
}

void forget_key(uint32_t card, uint64_t key)
{
	struct path path = path_of("key", card, key);

	unlink(path.text);
}

bool find_key(uint32_t card, uint64_t key, struct key_record *record)
{
	struct path path = path_of("key", card, key);
	char value[80] = "", *rest = value;

	if (readlink(path.text, value, sizeof(value) - 1) < 0)
		return false;
	record->state = strtoul(rest, &rest, 16);
	record->endpoint = strtoul(rest, &rest, 16);
	record->base = strtoull(rest, &rest, 16);
	record->size = strtoull(rest, &rest, 16);
	return true;
}

static struct path acquaintance(const struct address *target, const struct address *initiator)
{
	return path_of("knows", (uint64_t)target->card << 32 | target->endpoint,
	               (uint64_t)initiator->card << 32 | initiator->endpoint);
}

/* This one outlives the target: an initiator cannot help posting to one that has just closed. */
void record_acquaintance(const struct address *target, const struct address *initiator)
{
	struct path path = acquaintance(target, initiator);

	put(&path, ".");
}

bool is_acquainted(const struct address *target, const struct address *initiator)
{
	struct path path = acquaintance(target, initiator);

	return !access(path.text, F_OK);
}
