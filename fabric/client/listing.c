#include "fabric/client/listing.h"

#include <string.h>

struct listing *listing_make(const struct listing *head, const struct directory_entry *entries)
{
	size_t size = sizeof(*head) + head->count * sizeof(*entries);
	struct listing *listing;
	char *name;

	for (size_t i = 0; i < head->count; i++)
		size += strlen(entries[i].name) + 1;
	listing = malloc(size);
	if (!listing)
		return NULL;
	*listing = *head;
	name = (char *)&listing->entries[head->count];
	for (size_t i = 0; i < head->count; i++) {
		listing->entries[i] = entries[i];
		listing->entries[i].name = name;
		name = stpcpy(name, entries[i].name) + 1;
	}
	return listing;
}

uint64_t listing_end(const struct listing *listing)
{
	return listing->more ? listing->entries[listing->count - 1].cookie : UINT64_MAX;
}

bool listing_covers(const struct listing *listing, uint64_t cookie)
{
	return cookie >= listing->after && cookie < listing_end(listing);
}
