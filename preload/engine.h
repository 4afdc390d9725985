/*
 * The preload has two halves. The shim is in every process, needs only libc, and decides which
 * calls go direct. The engine is a dmafs client. The shim loads it when there is work for it, into
 * a namespace of its own, where its libc, OpenSSL and libfabric never meet the program's.
 */
#pragma once

#include "preload/routes.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/uio.h>

#define ENGINE_SYMBOL "dmafs_engine_" ENGINE_ABI
/* An upgrade may replace the engine's file under a running shim. */
#define ENGINE_ABI "1"

#define PIECE_VECTORS_MAX 64
#define OWNED_DESCRIPTORS_MAX 65536

/* What the shim lends to the engine. */
struct engine_host {
	bool eager;
	int descriptor_floor;
	/* The engine has opened, or is about to close, this descriptor. */
	void (*own)(int fd, bool owned);
	/* While it is, it opens descriptors on a thread of its own. */
	void (*note_connecting)(bool connecting);
	void (*explain)(enum route route, const char *detail);
	/* The calling thread, whose signals are blocked, may now wait for long. */
	void (*before_waiting)(void);
	void (*after_waiting)(void);

	/* The program's own. Two copies of libc cannot share the threads' data. */
	typeof(pthread_create) *create;
	typeof(pthread_join) *join;
	typeof(pthread_detach) *detach;
	typeof(pthread_key_create) *key_create;
	typeof(pthread_key_delete) *key_delete;
	typeof(pthread_getspecific) *getspecific;
	typeof(pthread_setspecific) *setspecific;
};

/* A read or write, or a part of a long one. */
struct piece {
	int fd;
	uint64_t device, inode; /* that the descriptor has now */
	bool write;
	uint64_t offset;
	size_t size;
	size_t count;
	struct iovec vectors[PIECE_VECTORS_MAX]; /* none is empty */
};

struct piece_result {
	size_t size;
	/* Not 0: a write has failed, and this pass must be dismissed before it is made again. */
	uint64_t pass;
};

/* The first three are for the keeper's thread, which has to last until stop(). */
struct engine {
	bool (*start)(const struct engine_host *host);
	bool (*is_idle)(void);
	/* No call may be under way. It leaves no thread, connection or pinned memory. */
	void (*stop)(void);

	/* Unless it returns ROUTE_DIRECT, the piece is still to be done. */
	enum route (*move)(const struct piece *piece, struct piece_result *result);
	/* The descriptor is about to be closed. */
	void (*forget)(int fd);
	/* Due on any other thread that runs its code, as exit() does. */
	void (*adopt_thread)(void);
};
