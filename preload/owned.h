/* The engine's descriptors, which share the program's table. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* They are all at least this. */
extern _Atomic int owned_floor;
/* Not 0 while the engine is making some. */
extern _Atomic uint64_t owned_opening_until;

void owned_choose_floor(void);
void owned_set(int fd, bool owned);
bool owned_any(unsigned first, unsigned last);
/* Returns whether there was one. */
bool owned_close_all(void);

/*
 * Each has the lowest free number for a moment, which the program may be about to replace or count
 * on. So while they are being made, it waits before it closes anything, but not for long.
 */
void owned_note_opening(bool opening);
void owned_await_opening(void);
