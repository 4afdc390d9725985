/* Lists of hosts as Slurm writes them: login,node[01-16],rack[1-2]gpu[1,3-5]:7000. */
#pragma once

#include "fabric/base/error.h"

#define PEERS_MAX 4096

/* Owns its strings. */
struct hostlist {
	char **items;
	size_t count;
};

/* Returns the first comma outside brackets, or the end of the text. */
const char *hostlist_item_end(const char *text);

/*
 * Gives 1 to PEERS_MAX items, in the order written. Brackets that start an item and hold a colon
 * are an IPv6 address, and are kept. Returns 0, -EINVAL or -ENOMEM; either way, hostlist_free()
 * releases `list`.
 */
int hostlist_expand(struct hostlist *list, const char *text, struct error *error);
void hostlist_free(struct hostlist *list);
