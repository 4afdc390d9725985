/* The buffers that a peer puts at the top of its tree, and that clients cannot remove. */
#pragma once

#include "fabric/base/settings.h"
#include "fabric/control/types.h"
#include "fabric/server/backing.h"
#include "fabric/server/generation.h"
#include "fabric/server/store.h"

struct network;
struct declared_buffer;

/* For the server. `memory` is how much the buffers and the pool may have in all. */
struct declared *declared_create(const struct store *store, struct network *network,
                                 uint64_t memory);
/* Withdraws programs' memory, so that ending the sessions zeroes none of it. */
void declared_withdraw_user_memory(struct declared *declared);
/* Due after the sessions have ended. It leaves the buffers to the tree. */
void declared_destroy(struct declared *declared);
/* How much more a new buffer or the pool may take. */
uint64_t declared_memory_left(const struct declared *declared);
/* Adds their capacity, and what the writable ones have left of it. */
void declared_add_space(const struct declared *declared, struct space *space);
/* For transport_listen(). */
void declared_tag_landed(void *declared, uint32_t tag);

int declared_add(struct declared *declared, const struct buffer_settings *settings,
                 struct error *error);
/* The name may have directories. If it fails, the memory's `notify` is not called. */
int declared_add_user_memory(struct declared *declared, const char *name,
                             const struct user_memory *memory, struct declared_buffer **added,
                             struct error *error);
/* Or NULL. */
struct declared_buffer *declared_find(const struct declared *declared, const char *name);
/* Frees the name at once, and the buffer as soon as no client can reach it. */
void declared_withdraw(struct declared_buffer *buffer);

uint64_t declared_length(const struct declared_buffer *buffer);
/* Whether no change of its memory or length is under way. */
bool declared_is_idle(const struct declared_buffer *buffer);
/* For an idle buffer, and up to its capacity. It has taken effect once the buffer is idle again. */
void declared_set_length(struct declared_buffer *buffer, uint64_t length);
struct generation *declared_generation(struct declared_buffer *buffer);
