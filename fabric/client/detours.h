/* Addresses on a peer's other cards, to be dialed when its own gives no answer. */
#pragma once

#include "fabric/base/socket.h"

#define DETOURS_MAX 2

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
