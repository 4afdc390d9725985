/* Recording a head's nodes and names in its volume's journal. docs/protocol.md has the records. */
#pragma once

#include "fabric/server/tree.h"
#include "fabric/volume/journal.h"

/* Fill in the first two, zero the rest, and call recorder_start(). */
struct recorder {
	struct tree *tree;
	struct journal *journal;
	/* The sweep has recorded this node, and its entries up to that one. */
	uint64_t node, cookie;
};

void recorder_start(struct recorder *recorder);
/* These two are as in struct journal_user. */
void recorder_flush(struct recorder *recorder);
bool recorder_sweep(struct recorder *recorder, bool first);
