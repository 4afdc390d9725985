/* Following the public client's paths, one name at a time. */
#include "fabric/library/client.h"

void place_look_up(struct peer *peer, const struct place *place, struct waiter *waiter)
{
	if (*place->name)
		peer_lookup(peer, place->parent, place->name, waiter);
	else
		peer_stat(peer, place->parent, waiter);
}

/* A name is looked up only when another follows it. */
static void walk_on(struct walk *walk)
{
	struct place *place = &walk->place;

	for (size_t size; *(walk->rest += strspn(walk->rest, "/")); walk->rest += size) {
		if (*place->name) {
			place_look_up(walk->peer, place, &walk->step);
			return;
		}
		size = strcspn(walk->rest, "/");
		if (size > NAME_MAX) {
			waiter_fail(walk->waiter, -ENAMETOOLONG);
			return;
		}
		snprintf(place->name, sizeof(place->name), "%.*s", (int)size, walk->rest);
		if (!strcmp(place->name, "."))
			*place->name = '\0';
	}
	waiter_finish(walk->waiter, &(struct result){ 0 });
}

static void on_step(struct waiter *step, const struct result *result)
{
	struct walk *walk = CONTAINER_OF(step, struct walk, step);

	if (result->status) {
		waiter_finish(walk->waiter, result);
		return;
	}
	walk->place = (struct place){ .parent = result->attributes.node };
	walk_on(walk);
}

static void abandon(void *walk)
{
	waiter_abandon(&((struct walk *)walk)->step);
}

void walk_start(struct walk *walk, struct peer *peer, const char *path, struct waiter *waiter)
{
	*walk = (struct walk){ { .parent = ROOT_NODE }, peer, path, { .done = on_step }, waiter };
	waiter->abandon = abandon;
	waiter->work = walk;
	walk_on(walk);
}

int place_find(struct dmafs_peer *peer, const char *path, struct place *place,
               struct answer *answer)
{
	struct walk walk;
	int status;

	walk_start(&walk, peer->peer, path, answer_expect(answer));
	status = answer_await(peer, answer);
	*place = walk.place;
	return status;
}

int node_find(struct dmafs_peer *peer, const char *path, struct answer *answer)
{
	struct place place;
	int status = place_find(peer, path, &place, answer);

	if (status)
		return status;
	place_look_up(peer->peer, &place, answer_expect(answer));
	return answer_await(peer, answer);
}

int enter_with_path(struct dmafs_peer *peer, const char *path, struct answer *answer)
{
	REFUSE_INHERITED(&peer->client->shared);
	if (!path)
		return report_failure(-EINVAL, "the path is NULL");
	shared_loop_enter(&peer->client->shared);
	answer->restarts = peer_status(peer->peer)->restarts;
	return 0;
}

int path_status(const struct peer *peer, uint64_t restarts, int status)
{
	return status == -ESTALE && peer_status(peer)->restarts == restarts ? -ENOENT : status;
}

int leave_with_path(struct dmafs_peer *peer, const char *action, const char *path, int status,
                    const struct answer *answer)
{
	return leave_with(peer, action, path, path_status(peer->peer, answer->restarts, status),
	                  answer);
}
