/*
 * Fitting a process into its memlock limit before it starts.
 *
 * The kernel charges every registration with a card to that limit, and so the buffers of each
 * endpoint too. Some are made only on first use, where a failure would look like a dead link.
 */
#pragma once

#include "fabric/transport/network.h"

/* What a process will register, in bytes, and how many connections it cannot do without. */
struct pinning {
	uint64_t buffers, pool, staging;
	size_t connections;
};

/* The most memory that could be locked, and registered with every choice, beside `connections`. */
uint64_t pinning_room(const struct network *network, size_t connections);

/*
 * Logs the limit that each choice needs. Those that need more than there is are dropped with a
 * warning, and it is an error if none is left. Call it before any choice is used.
 */
int pinning_claim(struct network *network, const struct pinning *pinning, const struct log *log,
                  struct error *error);

/*
 * Whether `size` more can be registered with every card, beside the present connections and a new
 * one. The limit is read again, so that prlimit(1) can make room. The error is worded to follow
 * the name of what grows.
 */
int pinning_check_growth(struct network *network, uint64_t size, struct error *error);
/* Claims what that has allowed. */
void pinning_grow(struct network *network, uint64_t size);
