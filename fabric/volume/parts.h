/* What the files of a volume share. */
#pragma once

#include "fabric/volume/member.h"
#include "fabric/volume/space.h"
#include "fabric/volume/volume.h"

/*
 * Wiping goes in rounds, one at a time. Each hands a limited amount to the members, and ends when
 * all that are up have confirmed their part. So many small files cost few messages.
 */
struct rounds {
	struct extent_map to_zero, to_free; /* addresses that no round has yet */
	struct extent_map freeing;          /* those that this one frees */
	bool running, tidying;
	uint64_t asked, in_round, passed; /* marks */
	uint64_t given, freed;            /* bytes, ever */
	struct timer timer;
};

struct volume {
	struct loop *loop;
	struct client *client;
	struct volume_events events;
	struct member_events member_events;
	struct member **members; /* by number, as the slabs of `space` */
	uint32_t members_lost, members_up;
	struct volume_space space;
	struct rounds rounds;
};

static inline void volume_note_progress(const struct volume *volume)
{
	if (volume->events.progress)
		volume->events.progress(volume->events.context);
}

/* rounds.c */
void rounds_init(struct volume *volume);
void rounds_destroy(struct rounds *rounds);
/* A member has something to confirm before the next mark has passed. */
void rounds_ask(struct volume *volume);
/* A member may no longer be busy. */
void rounds_look(struct volume *volume);
