/* HOST[:PORT], as users type it. */
#pragma once

#include "fabric/base/error.h"
#include "fabric/base/settings.h"

struct address_text {
	char text[sizeof(((struct address *)0)->host) + sizeof("[]:65535")];
};

/* Takes HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. Port 0 is accepted. Resolves nothing. */
int address_parse(const char *text, struct address *address, struct error *error);

/* Gives HOST:PORT or [IPV6]:PORT, which address_parse() reads back. */
struct address_text address_format(const struct address *address);
