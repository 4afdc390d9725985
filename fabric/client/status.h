/* What is known of a peer, for status files and messages. */
#pragma once

#include "fabric/base/address.h"
#include "fabric/base/histogram.h"
#include "fabric/control/types.h"

enum peer_state {
	PEER_CONNECTING, /* calls wait */
	PEER_UP,
	PEER_DOWN, /* calls give EHOSTDOWN */
};

struct peer_status {
	const char *name;
	struct address_text address;
	enum peer_state state;
	uint64_t protocol; /* that we last spoke with it, or 0 */
	bool dropped;      /* and so down for good */
	struct error last_error;
	int last_cause; /* the negative errno with which its last connection ended */
	const struct transport_info *transport; /* NULL unless it is up */
	struct attributes root;                 /* as last heard */
	struct space space;                     /* likewise */
	uint64_t reads, writes, read_bytes, written_bytes, messages, errors, reconnects;
	uint64_t direct_read_bytes, direct_written_bytes; /* by our guests */
	uint64_t restarts;                                /* that we have seen */
	size_t slots; /* that its reads and writes have now, and not those that wait for one */
	struct histogram read_latency, write_latency; /* of those that succeeded */
};

static inline const char *peer_state_name(enum peer_state state)
{
	return state == PEER_CONNECTING ? "connecting" : state == PEER_UP ? "up" : "down";
}
