/* The first read through a new endpoint, which proves that the fabric reaches the other side. */
#pragma once

#include "fabric/transport/transport.h"

/* Starts out zeroed. */
struct probe {
	uint64_t word; /* what was read */
	bool posted;   /* if not, a failure is of our own side */

	struct endpoint *endpoint;
	struct transfer transfer;
	struct area area;
	struct timer timer;
	uint64_t retry; /* the wait before it is posted again */
	void (*done)(void *context, int status);
	void *context;
};

/* Reads `size` bytes, at most a word. `done` is called from the loop. It has no deadline. */
void probe_start(struct probe *probe, struct loop *loop, struct endpoint *endpoint,
                 struct remote remote, size_t size, void (*done)(void *context, int status),
                 void *context);
/* Due after the endpoint is closed. Safe if it was never started. */
void probe_end(struct probe *probe);
