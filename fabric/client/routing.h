/*
 * A peer's router. It keeps the placement of each chunk that the head has listed.
 *
 * When a member fails with transfers under way, we connect to the head again. That has all our
 * members' connections closed on both sides, so every transfer is fenced as on a single peer.
 */
#pragma once

#include "fabric/client/peer.h"
#include "fabric/client/router.h"

/* NULL: out of memory. */
struct router *routing_create(struct peer *head, const struct peer_context *context);
