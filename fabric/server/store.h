/* The parts of a peer that all sessions share. Each is reached through its own header. */
#pragma once

struct store {
	struct loop *loop;
	struct scheduler *scheduler; /* wait.h */
	struct buffers *buffers;     /* buffer.h */
	struct tree *tree;
	struct declared *declared;
	struct leases *leases;
	struct locks *locks;
	struct custody *custody;
};
