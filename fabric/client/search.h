/*
 * Looking for the head of a volume with two copies, which may have been started again elsewhere.
 * The head names a few members, its contacts, and each member's greeting names its newest head.
 */
#pragma once

#include "fabric/client/connection.h"

/* Fill in the first group, zero the rest, and call search_init(). */
struct search {
	const struct destination *head;
	const char *volume; /* the head's instance */
	/* Called from the loop, with the address of a head that is newer than `epoch` was. */
	void (*found)(struct search *search, const struct address *address);
	uint64_t epoch; /* of the newest head that we know of */

	char *contacts; /* or NULL */
	unsigned turn;
	struct destination contact;
	struct connection *connection; /* or NULL */
	struct address news;           /* with port 0 unless a greeting has just brought it */
	struct timer next;
};

void search_init(struct search *search, struct loop *loop);
/* `contacts` are addresses joined by commas, or NULL. */
void search_set_contacts(struct search *search, const char *contacts);
/* Asks the contacts in turn, if there are any, until it is stopped. */
void search_start(struct search *search);
void search_stop(struct search *search);
void search_destroy(struct search *search);
