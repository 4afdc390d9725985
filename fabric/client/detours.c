#include "fabric/client/detours.h"

#include <stdio.h>
#include <string.h>

struct detours_text detours_format(const struct detours *detours)
{
	struct detours_text all = { "" };
	char *end = all.text;

	for (unsigned i = 0; i < detours->count; i++)
		end = stpcpy(stpcpy(end, i ? "," : ""),
		             socket_address_format(&detours->addresses[i]).text);
	return all;
}

struct detours detours_parse(const char *text)
{
	struct detours detours = { 0 };
	struct detours_text copy;

	snprintf(copy.text, sizeof(copy.text), "%s", text ?: "");
	for (char *rest = copy.text; rest && detours.count < DETOURS_MAX;) {
		union socket_address found;
		struct address address;
		struct error ignored;

		if (address_parse(strsep(&rest, ","), &address, &ignored))
			continue;
		found = socket_address_of(address.host, address.port);
		if (found.any.sa_family)
			detours.addresses[detours.count++] = found;
	}
	return detours;
}

void relocation_follow(struct relocation *relocation, struct address *dialed,
                       const struct address *newest)
{
	if (!relocation->at_newest)
		relocation->other = *dialed;
	relocation->at_newest = true;
	*dialed = *newest;
}

void relocation_alternate(struct relocation *relocation, struct address *dialed)
{
	struct address next = relocation->other;

	if (!next.port)
		return;
	relocation->other = *dialed;
	relocation->at_newest = !relocation->at_newest;
	*dialed = next;
}
