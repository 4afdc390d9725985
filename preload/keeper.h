/*
 * The engine's life. A thread, the keeper, loads it, starts it, and stops it once it is idle.
 *
 * It is also stopped whenever the program does something that a running client would not survive:
 * fork(), exit(), or closing one of its descriptors. It starts again when there is work for it.
 */
#pragma once

#include "preload/engine.h"

/* No descriptor below this is the engine's. */
extern _Atomic int keeper_descriptor_floor;

/* Whether the engine runs, or a call of this size may start it. Makes no system call. */
bool keeper_is_due(size_t size);
/* Returns ROUTE_DIRECT if the engine runs, and else why not. */
enum route keeper_start(void);

/* As the engine's own. */
enum route keeper_move(const struct piece *piece, struct piece_result *result);
void keeper_forget(int fd);

/* The program is about to close these descriptors. */
void keeper_vacate(unsigned first, unsigned last);
