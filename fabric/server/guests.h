/*
 * Guests. A guest is a program that moves data for itself, through files that it has open on a
 * mount. Its connection lasts no longer than the mount's connection, so whatever fences the mount's
 * writes fences the guest's too.
 */
#pragma once

#include "fabric/server/task.h"

/* The caller has come with this pass. Returns false if no connection has invited it. */
bool guest_admit(struct caller *caller, uint64_t pass);
/* Cuts off the caller's guests, and takes their passes back. */
void guests_dismiss_all(struct caller *host);
/* Due when a connection ends. Its pass can be used again. */
void guest_leave(struct caller *caller);
/* Whose guest it is, or NULL. */
const struct caller *guest_host(const struct caller *caller);
