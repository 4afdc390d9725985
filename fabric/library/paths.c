/* The public client's paths, and what the program does with them beside opening. */
#include "fabric/library/client.h"

#include <unistd.h>

int place_look_up(struct dmafs_peer *peer, const struct place *place, struct answer *answer)
{
	if (*place->name)
		peer_lookup(peer->peer, place->parent, place->name, answer_expect(answer));
	else
		peer_stat(peer->peer, place->parent, answer_expect(answer));
	return answer_await(peer, answer);
}

int place_find(struct dmafs_peer *peer, const char *path, struct place *place,
               struct answer *answer)
{
	shared_loop_enter(&peer->client->shared);
	*place = (struct place){ .parent = ROOT_NODE };
	answer_expect(answer);
	for (size_t size; *(path += strspn(path, "/")); path += size) {
		int status = *place->name ? place_look_up(peer, place, answer) : 0;

		size = strcspn(path, "/");
		if (status || size > NAME_MAX)
			return status ? status : -ENAMETOOLONG;
		if (*place->name)
			place->parent = answer->result.attributes.node;
		snprintf(place->name, sizeof(place->name), "%.*s", (int)size, path);
		if (!strcmp(place->name, "."))
			*place->name = '\0';
	}
	return 0;
}

/* Enters the loop, and leaves the node's attributes in the answer. */
static int find(struct dmafs_peer *peer, const char *path, struct answer *answer)
{
	struct place place;
	int status = place_find(peer, path, &place, answer);

	return status ? status : place_look_up(peer, &place, answer);
}

int library_look_up(struct dmafs_peer *peer, const char *path, struct attributes *attributes,
                    bool *bounced)
{
	struct answer answer;
	int status = find(peer, path, &answer);

	if (!status) {
		*attributes = answer.result.attributes;
		*bounced = answer.result.bounced;
	}
	return leave_with(peer, "find", path, status, &answer);
}

int library_stat(struct dmafs_peer *peer, const char *path, struct attributes *attributes)
{
	return library_look_up(peer, path, attributes, &(bool){ false });
}

int library_list(struct dmafs_peer *peer, const char *path, uint64_t after,
                 struct listing **listing)
{
	struct answer answer;
	int status = find(peer, path, &answer);

	if (!status) {
		peer_list(peer->peer, answer.result.attributes.node, after, false,
		          answer_expect(&answer));
		status = answer_await(peer, &answer);
	}
	if (!status)
		*listing = answer.result.listing;
	return leave_with(peer, "list", *path ? path : "the buffers", status, &answer);
}

int library_space(struct dmafs_peer *peer, struct space *space)
{
	struct answer answer;
	int status;

	shared_loop_enter(&peer->client->shared);
	peer_space(peer->peer, answer_expect(&answer));
	status = answer_await(peer, &answer);
	if (!status)
		*space = answer.result.space;
	return leave_with(peer, "get", "the free space", status, &answer);
}

int library_remove(struct dmafs_peer *peer, const char *path)
{
	struct answer answer;
	struct place place;
	int status = place_find(peer, path, &place, &answer);

	if (!status) {
		peer_remove(peer->peer, place.parent, place.name, false, answer_expect(&answer));
		status = answer_await(peer, &answer);
	}
	return leave_with(peer, "remove", path, status, &answer);
}

int library_stat_node(struct dmafs_peer *peer, uint64_t node, const char *path,
                      struct attributes *attributes)
{
	struct answer answer;
	int status;

	shared_loop_enter(&peer->client->shared);
	peer_stat(peer->peer, node, answer_expect(&answer));
	status = answer_await(peer, &answer);
	*attributes = answer.result.attributes;
	return leave_with(peer, "find", path, status, &answer);
}

int library_make(struct dmafs_peer *peer, const char *path, mode_t mode, const char *target)
{
	struct answer answer;
	struct place place;
	int status = place_find(peer, path, &place, &answer);

	if (!status && !*place.name)
		status = -EEXIST;
	if (!status) {
		peer_make(peer->peer,
		          &(struct new_node){ place.parent, place.name,
		                              (target ? S_IFLNK : S_IFDIR) | mode, geteuid(),
		                              getegid(), .target = target },
		          answer_expect(&answer));
		status = answer_await(peer, &answer);
	}
	return leave_with(peer, "make", path, status, &answer);
}

int library_link(struct dmafs_peer *peer, const char *existing, const char *path)
{
	struct attributes attributes = { 0 };
	struct answer answer;
	struct place place;
	int status = library_stat(peer, existing, &attributes);

	if (status)
		return status;
	status = place_find(peer, path, &place, &answer);
	if (!status) {
		peer_link(peer->peer, attributes.node, place.parent, place.name,
		          answer_expect(&answer));
		status = answer_await(peer, &answer);
	}
	return leave_with(peer, "link", path, status, &answer);
}

/* The target is only lent, and so is copied while the answer is being given. */
struct link_answer {
	struct answer answer;
	char *target;
};

static void on_link_read(struct waiter *waiter, const struct result *result)
{
	struct link_answer *read = CONTAINER_OF(waiter, struct link_answer, answer.waiter);

	read->answer.given = true;
	read->answer.result = *result;
	if (!result->status)
		snprintf(read->target, PATH_MAX, "%s", result->data);
}

int library_read_link(struct dmafs_peer *peer, const char *path, char target[PATH_MAX])
{
	struct link_answer read;
	int status = find(peer, path, &read.answer);

	if (!status) {
		read.target = target;
		answer_expect(&read.answer)->done = on_link_read;
		peer_readlink(peer->peer, read.answer.result.attributes.node, &read.answer.waiter);
		status = answer_await(peer, &read.answer);
	}
	return leave_with(peer, "read the link", path, status, &read.answer);
}

int library_set(struct dmafs_peer *peer, const char *path, const struct new_attributes *wanted)
{
	struct answer answer;
	int status = find(peer, path, &answer);

	if (!status) {
		peer_set(peer->peer, answer.result.attributes.node, wanted, answer_expect(&answer));
		status = answer_await(peer, &answer);
	}
	return leave_with(peer, "change", path, status, &answer);
}
