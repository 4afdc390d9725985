/* The link to a dmafs peer: a session, which goes on across connections. */
#pragma once

#include "fabric/client/link.h"

extern const struct link_kind session_link_kind;
