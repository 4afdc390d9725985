/* What a target on a lane and the control loop tell each other. */
#include "fabric/transport/driver.h"

#include "fabric/base/array.h"

static void expect(struct errand *errand)
{
	transport_expect(CONTAINER_OF(errand, struct transport, notes.expecting));
}

/* Without memory the owner misses that one event. */
void notes_add_tag(struct transport *transport, uint32_t tag)
{
	struct notes *notes = &transport->notes;
	uint32_t *tags;

	pthread_mutex_lock(&notes->mutex);
	if ((!notes->tag_count || notes->tags[notes->tag_count - 1] != tag) &&
	    (tags = array_grow(notes->tags, notes->tag_count, sizeof(tag)))) {
		notes->tags = tags;
		tags[notes->tag_count++] = tag;
	}
	pthread_mutex_unlock(&notes->mutex);
	inbox_post(&transport->lane->all->home, &notes->landing);
}

static void pass_tags(struct errand *errand)
{
	struct transport *transport = CONTAINER_OF(errand, struct transport, notes.landing);
	struct notes *notes = &transport->notes;
	uint32_t *tags;
	size_t count;

	pthread_mutex_lock(&notes->mutex);
	tags = notes->tags;
	count = notes->tag_count;
	notes->tags = NULL;
	notes->tag_count = 0;
	pthread_mutex_unlock(&notes->mutex);
	for (size_t i = 0; i < count && transport->landed; i++)
		transport->landed(transport->listener, tags[i]);
	free(tags);
}

void notes_init(struct notes *notes)
{
	*notes = (struct notes){ .expecting.run = expect,
		                 .landing.run = pass_tags,
		                 .mutex = PTHREAD_MUTEX_INITIALIZER };
}

void notes_destroy(struct transport *transport)
{
	if (transport->lane) {
		inbox_withdraw(&transport->lane->inbox, &transport->notes.expecting);
		inbox_withdraw(&transport->lane->all->home, &transport->notes.landing);
	}
	free(transport->notes.tags);
}
