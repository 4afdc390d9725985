/*
 * What closing an endpoint promises, on UCX. The two sides have a loop each, so a side whose loop
 * is not run is a stopped process.
 */
#include "fabric/transport/network.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* cmocka has a macro of this name too. */
#undef fail
#include <cmocka.h>

#define SIZE (256 * KIB)
#define TIME_LIMIT (30 * SECOND)
/* Each lasts a millisecond or more. A transfer takes a few. */
#define AMPLE_TURNS 50

struct side {
	struct loop loop;
	struct timer pause;
	struct network *network;
	struct endpoint *endpoint;
	struct area area;
	char memory[SIZE];
};

struct pair {
	struct side client, target;
	struct transfer transfer;
	struct remote remote;
	unsigned completions;
	int status;
};

static void stop(void *loop)
{
	loop_stop(loop);
}

static void run(struct side *side, unsigned turns)
{
	timer_start(&side->pause, turns * MILLISECOND);
	loop_run(&side->loop);
}

static void on_done(struct transfer *transfer, int status)
{
	struct pair *pair = CONTAINER_OF(transfer, struct pair, transfer);

	pair->completions++;
	pair->status = status;
}

static void post(struct pair *pair, bool write)
{
	pair->completions = 0;
	pair->transfer = (struct transfer){
		.write = write,
		.area = &pair->client.area,
		.memory = pair->client.memory,
		.size = SIZE,
		.remote = pair->remote,
		.done = on_done,
	};
	assert_int_equal(endpoint_post(pair->client.endpoint, &pair->transfer), 0);
}

static int finish(struct pair *pair)
{
	for (uint64_t deadline = clock_now() + TIME_LIMIT; !pair->completions;) {
		assert_true(clock_now() < deadline);
		run(&pair->target, 1);
		run(&pair->client, 1);
	}
	return pair->status;
}

static void close_endpoint(struct side *side)
{
	endpoint_close(side->endpoint);
	side->endpoint = NULL;
}

static bool holds_only(const struct side *side, char letter)
{
	return side->memory[0] == letter && !memcmp(side->memory, side->memory + 1, SIZE - 1);
}

static union socket_address loopback(void)
{
	return (union socket_address){ .v4 = { .sin_family = AF_INET,
		                               .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
}

static void open_side(struct side *side, bool target)
{
	char provider[] = "ucx", domain[] = "lo";
	const struct fabric_settings settings = { .provider = provider, .domain = domain };
	const union socket_address local = loopback();
	struct error error;

	side->area = (struct area){ .memory = side->memory, .size = SIZE };
	assert_int_equal(loop_init(&side->loop, (struct log){ 0 }), 0);
	timer_init(&side->pause, &side->loop, stop, &side->loop);
	if (network_open(&side->loop, &settings, AF_INET, target, &side->network, &error) ||
	    endpoint_open(network_choice(side->network, 0), &local, (struct port_range){ 0 },
	                  &side->endpoint, &error))
		fail_msg("%s", error.text);
}

static void close_side(struct side *side)
{
	close_endpoint(side);
	area_revoke(&side->area);
	network_close(side->network);
	loop_destroy(&side->loop);
}

/* Leaves the link working, the target full of 't' and the client of 'c'. */
static int connect_pair(void **state)
{
	struct pair *pair = *state = test_calloc(1, sizeof(*pair));
	struct side *client = &pair->client, *target = &pair->target;
	const union socket_address remote = loopback();
	struct error error;
	struct blob key;

	open_side(target, true);
	open_side(client, false);
	if (endpoint_connect(client->endpoint, endpoint_address(target->endpoint), &remote,
	                     &error) ||
	    endpoint_export(target->endpoint, &target->area, target->memory, ACCESS_WRITE,
	                    &pair->remote.address, &key, &error))
		fail_msg("%s", error.text);
	assert_int_equal(endpoint_import_key(client->endpoint, &key, &pair->remote.key), 0);

	memset(client->memory, 't', SIZE);
	post(pair, true);
	assert_int_equal(finish(pair), 0);
	assert_true(holds_only(target, 't'));
	memset(client->memory, 'c', SIZE);
	return 0;
}

static int close_pair(void **state)
{
	struct pair *pair = *state;

	close_side(&pair->client);
	close_side(&pair->target);
	test_free(pair);
	return 0;
}

static void post_to_stopped_target(struct pair *pair, bool write)
{
	post(pair, write);
	run(&pair->client, AMPLE_TURNS);
	assert_int_equal(pair->completions, 0);
}

static void write_waits_until_it_lands(void **state)
{
	struct pair *pair = *state;

	post_to_stopped_target(pair, true);
	assert_int_equal(finish(pair), 0);
	assert_true(holds_only(&pair->target, 'c'));
}

static void closed_target_takes_no_write_and_fails_it(void **state)
{
	struct pair *pair = *state;

	post_to_stopped_target(pair, true);
	close_endpoint(&pair->target);
	assert_int_not_equal(finish(pair), 0);
	run(&pair->target, AMPLE_TURNS);
	assert_true(holds_only(&pair->target, 't'));
}

static void closed_client_takes_no_reply(void **state)
{
	struct pair *pair = *state;

	post_to_stopped_target(pair, false);
	close_endpoint(&pair->client);
	run(&pair->target, AMPLE_TURNS);
	run(&pair->client, AMPLE_TURNS);
	assert_int_equal(pair->completions, 0);
	assert_true(holds_only(&pair->client, 'c'));
}

static void target_survives_an_abandoned_write(void **state)
{
	struct pair *pair = *state;

	post_to_stopped_target(pair, true);
	close_endpoint(&pair->client);
	run(&pair->target, AMPLE_TURNS);
	run(&pair->client, AMPLE_TURNS);
	assert_int_equal(pair->completions, 0);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, connect_pair, close_pair)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(write_waits_until_it_lands),
		CASE(closed_target_takes_no_write_and_fails_it),
		CASE(closed_client_takes_no_reply),
		CASE(target_survives_an_abandoned_write),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
