/* A peer's other addresses, to be dialed when its own gives no answer. */
#pragma once

#include "fabric/base/socket.h"

#define DETOURS_MAX 2

/* Those on its other cards. */
struct detours {
	unsigned count;
	union socket_address addresses[DETOURS_MAX];
};

/* HOST:PORT, joined by commas. */
struct detours_text {
	char text[DETOURS_MAX * sizeof(struct address_text)];
};

struct detours_text detours_format(const struct detours *detours);
/* Leaves out what is no numeric address. Takes NULL. */
struct detours detours_parse(const char *text);

/*
 * A head that has moved may be followed by another volume's where it was, so its first address and
 * its newest are dialed in turn. It starts as zeros.
 */
struct relocation {
	struct address other; /* the one that is not being dialed; with port 0 until a move */
	bool at_newest;
};

/* Both change `dialed`, the second only if the head has ever moved. */
void relocation_follow(struct relocation *relocation, struct address *dialed,
                       const struct address *newest);
void relocation_alternate(struct relocation *relocation, struct address *dialed);
