#include "fabric/client/search.h"

#include "fabric/base/address.h"
#include "fabric/base/socket.h"

#include <stdlib.h>
#include <string.h>

static void hang_up(struct search *search)
{
	connection_close(search->connection);
	search->connection = NULL;
}

/* A head on the member's own host may have come to it over loopback. */
static bool on_greeted(void *context, const struct greeting *greeting,
                       struct optional_number *resume UNUSED)
{
	struct search *search = context;
	struct resolution found;
	struct error ignored;

	if (!greeting->volume || !greeting->head || strcmp(greeting->volume, search->volume) != 0 ||
	    greeting->epoch <= search->epoch ||
	    address_parse(greeting->head, &search->news, &ignored))
		return false;
	search->epoch = greeting->epoch;
	resolve(&search->news, false, &found);
	if (!found.status && socket_address_is_loopback(found.addresses))
		memcpy(search->news.host, search->contact.address.host, sizeof(search->news.host));
	return false;
}

static void on_failed(void *context, struct connection *connection UNUSED, int status UNUSED,
                      const char *why UNUSED)
{
	struct search *search = context;
	struct address news = search->news;

	hang_up(search);
	search->news.port = 0;
	if (news.port)
		search->found(search, &news);
}

static bool take_turn(struct search *search, struct address *address)
{
	const char *start = search->contacts;
	struct address_text text;
	struct error ignored;

	for (unsigned skip = search->turn++ % CONTACTS_MAX; skip; skip--)
		start = strchr(start, ',') ? strchr(start, ',') + 1 : search->contacts;
	snprintf(text.text, sizeof(text.text), "%.*s", (int)strcspn(start, ","), start);
	return !address_parse(text.text, address, &ignored);
}

/* A contact that is silent has only until the next one's turn. */
static void ask_next(void *context)
{
	static const struct connection_events events = { .greeted = on_greeted,
		                                         .failed = on_failed };
	struct search *search = context;

	hang_up(search);
	if (!search->contacts)
		return;
	timer_start(&search->next, 2 * heartbeat_interval(search->head->timeout));
	search->contact = *search->head;
	search->contact.detours.count = 0;
	if (take_turn(search, &search->contact.address))
		search->connection = connection_start(&(struct connection_settings){
			.destination = &search->contact, .events = &events, .context = search });
}

void search_init(struct search *search, struct loop *loop)
{
	timer_init(&search->next, loop, ask_next, search);
}

void search_set_contacts(struct search *search, const char *contacts)
{
	free(search->contacts);
	search->contacts = contacts ? strdup(contacts) : NULL;
}

void search_start(struct search *search)
{
	if (search->contacts)
		timer_ensure(&search->next, heartbeat_interval(search->head->timeout) / 4);
}

void search_stop(struct search *search)
{
	timer_stop(&search->next);
	hang_up(search);
}

void search_destroy(struct search *search)
{
	search_stop(search);
	explicit_bzero(&search->contact.key, sizeof(search->contact.key));
	free(search->contacts);
}
