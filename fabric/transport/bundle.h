/*
 * Several endpoints of one connection that act as one. Each is a path, from a card of the client's
 * to one of the peer's.
 *
 * The bundle's address and keys are those of its paths, joined. A client's spreads each transfer
 * over the paths that are up. A path is up once a read has got through it, and is tried until then.
 * When one fails, so does the bundle, since only closing all of it stops what was under way. The
 * next connection then goes on without that path.
 */
#pragma once

#include "fabric/transport/transport.h"

/*
 * Opens a path on each of the transports, which are of one provider. It goes on without those that
 * fail, if any works. With one path, the address and keys are that endpoint's own.
 */
int bundle_open(struct loop *control, struct transport *const *transports, size_t count,
                const union socket_address *local, struct port_range ports,
                struct endpoint **opened, struct error *error);

/* The rest take any endpoint, and treat one that is no bundle as a single path that is up. */

/* Starts to try the paths, by reading a word there. Until one is up, posting gives -EAGAIN. */
void bundle_try_paths(struct endpoint *endpoint, struct remote word);
size_t bundle_paths_up(const struct endpoint *endpoint);
/* Those that one side could not open, and which are therefore not tried. */
size_t bundle_paths_missing(const struct endpoint *endpoint);
/* Whether the path is up, and no transfer on it has waited for longer than `limit`. */
bool bundle_path_is_sound(const struct endpoint *endpoint, size_t index, uint64_t limit);
/* Whether one has waited that long on some path of a bundle. */
bool bundle_has_stalled(const struct endpoint *endpoint, uint64_t limit);
