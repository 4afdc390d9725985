/* Filling a head's tree from the journal that recorder.h wrote. */
#pragma once

#include "fabric/server/tree.h"
#include "fabric/volume/volume.h"

/*
 * For a tree that has only its root. It takes the files' addresses back from the volume. Returns
 * false if the journal is damaged or memory runs out, and the tree is then only fit to be
 * destroyed.
 */
bool replay_tree(struct tree *tree, struct volume *volume, struct unpacker batches);
