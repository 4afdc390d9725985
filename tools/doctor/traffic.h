/* Bare transfers: requests that go straight to endpoint_post(), with none of a client's rules. */
#pragma once

#include "tools/bench/bench.h"
#include "tools/doctor/session.h"

/* A request is cut where an extent or the provider's size limit ends, into transfers in a row. */
struct bare_request {
	struct transfer transfer;
	struct traffic *traffic;
	uint64_t offset;
	char *memory;
	size_t left;
	bool posted;
};

/* Fill in the first group of members, and zero the others. */
struct traffic {
	struct route *route;
	struct remote_memory remote;
	struct area *area;
	char *memory; /* in the area, with room for each request in flight */
	struct load load;
	uint64_t offset, span; /* the requests go round this range */
	bool repeats;          /* each request that ends starts another; may be cleared */
	bool persists;         /* it goes on after errors too */

	uint64_t started, completed;
	size_t active; /* requests that have not ended */
	size_t posted; /* transfers in flight */
	int status;    /* the first error */
	struct poller poller;
	struct bare_request requests[IN_FLIGHT_MAX];
};

/* From then on it moves whenever the loop runs. */
void traffic_start(struct traffic *traffic);
/* Runs the loop until every request has ended. Returns the first error, or -ETIMEDOUT. */
int traffic_wait(struct traffic *traffic, uint64_t deadline);
/* Posts no more. If any transfer is still posted, close the endpoint before the loop next runs. */
void traffic_stop(struct traffic *traffic);
