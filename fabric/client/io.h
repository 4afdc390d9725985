/*
 * Reads and writes. Each ends within the timeout of its admission, or for a long one, of that of
 * each IO_CHUNK_MAX bytes. So a long one fails only if it stops making progress.
 */
#pragma once

#include "fabric/client/io_state.h"

/* Of up to SLOT_PAYLOAD bytes. Gives `data` and `size`, which is short only at the end of the file.
 */
void handle_read(struct handle *handle, uint64_t offset, size_t size, struct waiter *waiter);

/* Takes the slot, whose payload holds the data. Gives `size`, which is short if space ran out. */
void handle_write(struct handle *handle, enum write_mode mode, uint64_t offset, struct slot *slot,
                  size_t size, struct waiter *waiter);

/* A read into or a write from the caller's memory, of any size. */
struct direct {
	bool write;
	uint64_t offset;
	/* These and their memory are in use until `done`, so its waiter cannot be abandoned. */
	const struct io_vector *vectors;
	size_t size; /* of them all */
	/* Or NULL. It gets the grant of a write that changes the mtime, and the peer is not told.
	 */
	uint64_t *modified;
	bool append; /* a write of up to BOUNCE_SIZE bytes, which ignores `offset` */
};

/* Gives `size` and `offset`. */
void handle_transfer(struct handle *handle, const struct direct *direct, struct waiter *waiter);
/*
 * Ends that with EINTR as soon as its memory is free, unless it is done first. That can cost the
 * connection, if the peer is stalled. A write may still take effect, but not after a later one.
 */
void waiter_interrupt_transfer(struct waiter *waiter);
/*
 * For a waiter whose shortcut has been offered. Retracts it, or returns false if a lane has taken
 * it. Due before the waiter is abandoned, which it must not be after false.
 */
bool waiter_take_back(struct waiter *waiter);

/* The rest is for the peer. */

struct ios *ios_create(struct peer *peer, struct shares *shares, struct area *staging);
/* None may be left. */
void ios_destroy(struct ios *ios);
/* The peer is up, or abandoned work has ended. */
void ios_admit(struct ios *ios);
/* The endpoint is closed, so they start again once it is up. */
void ios_interrupt(struct ios *ios);
/* The router's stamp has risen. */
void ios_wake_reaching(struct ios *ios);
/* As io_report_uneven(), for all that are under way. */
void ios_report_uneven(const struct ios *ios);
/* Due after the calls have failed. */
void ios_fail(struct ios *ios, int status);
uint64_t ios_earliest_deadline(const struct ios *ios);
