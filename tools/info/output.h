/* What dmafs info says of a peer, as lines or as JSON. */
#pragma once

#include "fabric/library/program.h"
#include "fs/description.h"

/* Lines go out as they come. JSON is gathered, so that it is printed whole or not at all. */
struct output {
	bool *short_of_memory;
	json_t *object; /* NULL for lines */
	char prefix[128];
};

#define NUMBER_SIZE 21

/* For the name of a section. */
const char *number_text(char text[NUMBER_SIZE], uint64_t number);

/* Adds the section's facts, directly or under `key`. */
void output_facts(struct output *output, const struct section *section);
void output_group(struct output *output, const char *key, const struct section *section);

/* Starts a list, which in JSON is there even if it stays empty. */
void output_list(struct output *output, const char *list);
/* Adds a named section to it, as lines that start with `key`. Returns the place for its own lists.
 */
struct output output_item(struct output *output, const char *list, const char *key,
                          const struct section *section);

/* clients.c */
int output_clients(struct output *output, struct dmafs_peer *peer);

/* members.c */
int output_members(struct output *output, struct dmafs_peer *peer);
bool is_file_on_mount(const char *path);
int output_file(struct output *output, const char *path, struct error *error);
