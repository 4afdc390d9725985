/*
 * random-requests HOST:PORT SEED COUNT
 *
 * Sends COUNT well-formed requests, in an order that makes no sense, from several sessions that
 * break their links, resume, leave and ignore recalls at random. The seed fixes the dice, but not
 * the order in which replies come. It fails if a reply is malformed, comes twice or answers
 * nothing, or if some kind of request never succeeds. One session then goes on alone, until it has
 * had some leases.
 */
#include "fabric/base/text.h"
#include "fabric/control/wire.h"
#include "tests/lib/raw_session.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ACTORS 5
#define NODES 12
#define HOLDS 3
#define LEASES_WANTED 20
#define TIMEOUT_MS 100 /* so that recalls and sessions expire during the run */

/* The members that each request gets. A flag is marked with "?". Repeats make a kind likelier. */
static const struct kind {
	const char *operation, *members;
} kinds[] = {
	{ "lookup", "parent name" },
	{ "lookup", "parent name" },
	{ "renew", "" },
	{ "released", "node" },
	{ "link", "node to_node to_name" },
	{ "stat", "node" },
	{ "list", "parent after ?leases" },
	{ "readlink", "node" },
	{ "make", "parent name mode target ?exclusive" },
	{ "make", "parent name file ?open ?write ?truncate" },
	{ "make", "parent name file ?open ?write" },
	{ "remove", "parent name ?directory" },
	{ "rename", "parent name to_node to_name ?exclusive" },
	{ "set", "node length" },
	{ "open", "node ?write ?truncate ?again" },
	{ "open", "node ?write" },
	{ "close", "held ?write" },
	{ "close", "held ?write" },
	{ "map", "held from offset size ?append" },
	{ "map", "held from" },
	{ "extend", "held length ?append" },
	{ "scrub", "held" },
	{ "recalled", "held" },
	{ "allocate", "held offset size ?zero ?reserve ?keep_length" },
	{ "sync", "held" },
	{ "lock", "held lock ?wait ?test" },
	{ "lock", "held lock ?wait" },
	{ "cancel", "request" },
	{ "space", "" },
};

struct actor {
	struct raw_session session;
	json_t *awaited; /* requests, by id */
	struct {
		json_int_t node, grant;
	} holds[HOLDS];
};

struct run {
	struct fixture fixture;
	struct actor actors[ACTORS];
	unsigned short dice[3];
	json_int_t nodes[NODES], directories[NODES];
	json_t *succeeded; /* the set of operations */
	size_t leases;
};

static json_int_t below(struct run *run, json_int_t limit)
{
	return nrand48(run->dice) % limit;
}

/* Those above 16 MiB take the peer several iterations of its loop to zero. */
static json_int_t some_size(struct run *run)
{
	static const json_int_t limits[] = { 1, 100, 10000, 10000, 1 << 20, 1 << 20, 48 << 20 };

	if (!below(run, 50))
		return INT64_MAX / 2;
	return below(run, limits[below(run, ARRAY_SIZE(limits))]);
}

static json_t *some_lock(struct run *run)
{
	struct lock_range lock = { 0 };

	lock.type = (enum lock_type)below(run, 3);
	lock.flock = !below(run, 3);
	lock.first = lock.flock ? 0 : (uint64_t)below(run, 8);
	lock.last =
		!lock.flock && below(run, 4) ? lock.first + (uint64_t)below(run, 8) : OFFSET_MAX;
	lock.owner = (uint64_t)below(run, 3);
	return wire_lock_encode(&lock);
}

static json_t *some_value(struct run *run, const struct actor *actor, const char *member)
{
	static const json_int_t types[] = { S_IFREG, S_IFDIR, S_IFDIR, S_IFLNK, S_IFIFO };
	static const char *const names[] = { "a", "b", "c", "d", "e", "data", "segment" };

	if (!strcmp(member, "node"))
		return json_integer(run->nodes[below(run, NODES)]);
	if (!strcmp(member, "parent") || !strcmp(member, "to_node"))
		return json_integer(below(run, 2) ? ROOT_NODE
		                                  : run->directories[below(run, NODES)]);
	if (strstr(member, "name") || !strcmp(member, "target"))
		return json_string(names[below(run, ARRAY_SIZE(names))]);
	if (!strcmp(member, "mode"))
		return json_integer(types[below(run, ARRAY_SIZE(types))] | 0755);
	if (!strcmp(member, "lock"))
		return some_lock(run);
	if (!strcmp(member, "request"))
		return json_integer(llabs(actor->session.calls - below(run, 20)));
	return json_integer(some_size(run));
}

static void add_member(struct run *run, const struct actor *actor, json_t *request,
                       const char *member)
{
	if (*member == '?') {
		json_object_set_new(request, member + 1, json_boolean(below(run, 2)));
	} else if (!strcmp(member, "held")) {
		json_int_t index = below(run, HOLDS);

		json_object_set_new(request, "node", json_integer(actor->holds[index].node));
		json_object_set_new(request, "grant", json_integer(actor->holds[index].grant));
	} else if (!strcmp(member, "file")) {
		json_object_set_new(request, "mode", json_integer(S_IFREG | 0644));
		json_object_set_new(request, "uid", json_integer(getuid()));
	} else {
		json_object_set_new(request, strcmp(member, "parent") ? member : "node",
		                    some_value(run, actor, member));
	}
}

static json_int_t send_request(struct actor *actor, json_t *request)
{
	json_int_t id = raw_request(&actor->session, json_incref(request));

	json_object_setn_new_nocheck(actor->awaited, (char *)&id, sizeof(id), request);
	return id;
}

static void send_some_request(struct run *run, struct actor *actor)
{
	const struct kind *kind = &kinds[below(run, ARRAY_SIZE(kinds))];
	json_t *request = json_pack("{ss}", "op", kind->operation);
	char members[64], *rest = members;

	snprintf(members, sizeof(members), "%s", kind->members);
	while (rest && *rest)
		add_member(run, actor, request, strsep(&rest, " "));
	send_request(actor, request);
}

static void learn_layout(struct run *run, struct actor *actor, json_int_t node, const json_t *json)
{
	json_int_t slot = below(run, HOLDS);
	struct wire_layout layout;

	MUST(!wire_layout_decode(json, &layout));
	for (size_t i = 0; i < layout.extent_count; i++)
		layout.from += layout.extents[i].size;
	free(layout.extents);
	MUST(layout.from <= (layout.writable ? layout.capacity : layout.length));
	actor->holds[slot].node = node;
	actor->holds[slot].grant = (json_int_t)layout.grant;
}

static void count_leases(struct run *run, const json_t *json, const struct attributes *described)
{
	struct lease_list leases = { 0 };

	MUST(!wire_leases_decode(json, described, &leases));
	run->leases += leases.count;
	lease_list_free(leases);
}

static void take_reply(struct run *run, struct actor *actor, json_int_t id, const json_t *reply)
{
	const json_t *request = json_object_getn(actor->awaited, (char *)&id, sizeof(id));
	json_int_t node = json_integer_value(json_object_get(request, "node"));
	struct attributes attributes = { 0 };

	MUST(request);
	if (json_object_get(reply, "attributes")) {
		MUST(!wire_attributes_decode(json_object_get(reply, "attributes"), &attributes));
		node = (json_int_t)attributes.node;
		(S_ISDIR(attributes.mode) ? run->directories : run->nodes)[below(run, NODES)] =
			node;
	}
	if (json_object_get(reply, "layout"))
		learn_layout(run, actor, node, json_object_get(reply, "layout"));
	count_leases(run, json_object_get(reply, "leases"), attributes.node ? &attributes : NULL);
	if (!json_object_get(reply, "error"))
		json_object_set_new(run->succeeded, text_of(request, "op"), json_true());
	json_object_deln(actor->awaited, (char *)&id, sizeof(id));
}

/* Takes messages up to the answer to a ping, or until the peer cuts the session off. */
static void catch_up(struct run *run, struct actor *actor)
{
	json_int_t ping = send_request(actor, json_pack("{ss}", "op", "ping")), id = 0;
	json_t *message;

	while (id != ping && (message = raw_receive(&actor->session))) {
		id = json_integer_value(json_object_get(message, "re"));
		if (id)
			take_reply(run, actor, id, message);
		else if (json_object_get(message, "grant") && below(run, 30) != 0)
			send_request(actor, json_pack("{sssOsO}", "op", "recalled", "node",
			                              json_object_get(message, "node"), "grant",
			                              json_object_get(message, "grant")));
		else if (!strcmp(text_of(message, "op"), "release") && below(run, 30) != 0)
			send_request(actor, json_pack("{sssO}", "op", "released", "node",
			                              json_object_get(message, "node")));
		json_decref(message);
	}
}

static void connect_actor(struct actor *actor, bool resume)
{
	struct raw_session *session = &actor->session;
	json_t *answer;

	raw_dial(session);
	answer = raw_attach(
		session,
		json_pack("{siso*}", "timeout", TIMEOUT_MS, "resume",
	                  resume ? json_integer((json_int_t)session->channel.received) : NULL));
	MUST(answer && !json_object_get(answer, "error"));
	if (!json_object_get(answer, "resumed"))
		json_object_clear(actor->awaited);
	json_decref(answer);
}

static void upset(struct run *run, struct actor *actor)
{
	switch (below(run, 6)) {
	case 0:
		channel_send(&actor->session.channel, json_pack("{ss}", "op", "bye"));
		catch_up(run, actor);
		break;
	case 1: /* the old session is left to expire */
		raw_destroy(&actor->session);
		raw_init(&actor->session, &run->fixture);
		connect_actor(actor, false);
		break;
	case 2:
		connect_actor(actor, false);
		break;
	default:
		raw_drop(&actor->session);
	}
}

static void step(struct run *run)
{
	struct actor *actor = &run->actors[below(run, ACTORS)];

	/* One without a link stays away for a while, so that the others meet what it left. */
	if (!actor->session.stream && !below(run, 10))
		connect_actor(actor, true);
	send_some_request(run, actor);
	if (!below(run, 3))
		catch_up(run, actor);
	if (!below(run, 150))
		upset(run, actor);
}

static void go_on_alone(struct run *run, struct actor *actor)
{
	uint64_t deadline = fixture_deadline();

	for (run->leases = 0; run->leases < LEASES_WANTED;) {
		if (clock_now() > deadline)
			errx(1, "only %zu leases came", run->leases);
		if (!actor->session.stream)
			connect_actor(actor, true);
		send_some_request(run, actor);
		catch_up(run, actor);
	}
}

int main(int argc, char **argv)
{
	static struct run run;
	unsigned long seed;

	if (argc != 4)
		errx(2, "usage: random-requests HOST:PORT SEED COUNT");
	seed = strtoul(argv[2], NULL, 0);
	run.dice[1] = (unsigned short)seed;
	run.dice[2] = (unsigned short)(seed >> 16);
	run.succeeded = json_object();
	fixture_init(&run.fixture, false, argv[1], NULL);
	for (struct actor *actor = run.actors; actor < run.actors + ACTORS; actor++) {
		actor->awaited = json_object();
		raw_init(&actor->session, &run.fixture);
		connect_actor(actor, false);
	}

	for (unsigned long left = strtoul(argv[3], NULL, 0); left; left--)
		step(&run);
	go_on_alone(&run, run.actors);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (!json_object_get(run.succeeded, kinds[i].operation))
			errx(1, "no %s succeeded", kinds[i].operation);

	for (struct actor *actor = run.actors; actor < run.actors + ACTORS; actor++) {
		raw_destroy(&actor->session);
		json_decref(actor->awaited);
	}
	json_decref(run.succeeded);
	fixture_destroy(&run.fixture);
	return 0;
}
