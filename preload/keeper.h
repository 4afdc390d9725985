/*
 * The engine's life. A thread, the keeper, loads it, starts it, and stops it once it is idle.
 *
 * It is also stopped whenever the program does something that a running client would not survive:
 * fork(), exit(), or closing one of its descriptors. It starts again when there is work for it.
 */
#pragma once

#include "preload/engine.h"

/* Whether the engine is there, or a call of this size should start it. Makes no system call. */
bool keeper_is_due(size_t size);
/* With signals held. Gives ROUTE_DIRECT if it is running, and can be called from here. */
enum route keeper_start(void);

/* These two are the engine's own, if it is running. */
enum route keeper_move(const struct piece *piece, struct piece_result *result);
void keeper_forget(int fd);

/* The program is about to close or replace these descriptors. */
void keeper_vacate(unsigned first, unsigned last);
/* Ends our threads, until they are due again. */
void keeper_stop(void);
