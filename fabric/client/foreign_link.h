/*
 * The link to a [region]: memory of a libfabric program that knows nothing of dmafs.
 *
 * It is a peer whose root is one file of fixed length. There is no control stream, so the link
 * answers requests as a peer would, and the transfers run as for any other.
 */
#pragma once

#include "fabric/client/link.h"

extern const struct link_kind foreign_link_kind;
