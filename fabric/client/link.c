#include "fabric/client/link_kind.h"

#include <errno.h>
#include <stdlib.h>

#define BACK_OFF_MIN (20 * MILLISECOND)
#define BACK_OFF_MAX SECOND
/* A tick that is this late finds a process that was stopped. */
#define TICK_LATE (500 * MILLISECOND)
#define SECOND_LOOK (10 * MILLISECOND)

void link_set_state(struct link *link, enum peer_state state, const char *why)
{
	struct peer_status *status = link->settings.status;

	if (why)
		error_format(&status->last_error, "%s", why);
	if (status->state == state)
		return;
	status->state = state;
	log_print(&link->settings.loop->log, state == PEER_UP ? LOG_INFO : LOG_WARNING,
	          "peer %s is %s%s%s", status->name, peer_state_name(state), why ? ": " : "",
	          why ? why : "");
	link->settings.events->state_changed(link->settings.peer);
}

void link_redial_later(struct link *link)
{
	uint64_t longest = link->settings.status->state == PEER_DOWN
	                           ? MIN(BACK_OFF_MAX, link->settings.timeout / 4)
	                           : heartbeat_interval(link->settings.timeout) / 4;

	timer_start(&link->redial, MIN(link->back_off, longest));
	link->back_off = MIN(MAX(2 * link->back_off, BACK_OFF_MIN), BACK_OFF_MAX);
}

void link_ready(struct link *link)
{
	struct peer_status *status = link->settings.status;

	status->transport = endpoint_info(link->endpoint);
	status->last_cause = 0;
	status->reconnects += link->has_been_up;
	link->has_been_up = true;
	link->silent_since = 0;
	link->back_off = 0;
	timer_ensure(&link->tick, heartbeat_interval(link->settings.timeout));
	link_set_state(link, PEER_UP, NULL);
	link_ping(link);
	link->settings.events->ready(link->settings.peer);
}

void link_disconnected(struct link *link)
{
	link->endpoint = NULL;
	link->settings.status->transport = NULL;
	link->epoch++;
	link->settings.events->disconnected(link->settings.peer);
}

static void stop(struct link *link, int status)
{
	link->kind->hang_up(link);
	link->settings.events->failed(link->settings.peer, status);
	timer_stop(&link->tick);
	link->tick_due = link->silent_since = 0;
}

void link_go_down(struct link *link, int status, const char *why)
{
	link_set_state(link, PEER_DOWN, why);
	stop(link, status);
	link_redial_later(link);
}

void link_leave(struct link *link, int status)
{
	link_send(link, &(struct request){ .operation = OP_BYE });
	link->settings.status->state = PEER_DOWN;
	stop(link, status);
	timer_stop(&link->redial);
}

uint64_t link_ping(struct link *link)
{
	if (link->silent_since)
		return clock_now() - link->silent_since;
	if (link->settings.status->state == PEER_UP && link->kind->ping(link))
		link->silent_since = clock_now();
	return 0;
}

/* A new deadline is always more than one tick away, so none needs a timer of its own. */
static void on_tick(void *context)
{
	struct link *link = context;
	uint64_t timeout = link->settings.timeout, now = clock_now();
	uint64_t deadline = link->settings.events->tick(link->settings.peer, now);
	struct error error;

	/* What has come meanwhile must be taken first, or a write that has landed would fail. */
	if (link->tick_due && now > link->tick_due + TICK_LATE) {
		link->tick_due = 0;
		timer_start(&link->tick, SECOND_LOOK);
		return;
	}
	if (link->silent_since)
		deadline = MIN(deadline, link->silent_since + timeout);
	if (deadline <= now) {
		link->kind->describe_wait(link, &error);
		link_go_down(link, -ETIMEDOUT, error.text);
		return;
	}
	if (link->settings.status->state == PEER_UP) {
		link->kind->watch(link);
		link_ping(link);
	}
	link->tick_due = MIN(now + heartbeat_interval(timeout), deadline);
	timer_start(&link->tick, link->tick_due - now);
}

static void on_redial(void *context)
{
	struct link *link = context;

	link->kind->dial(link);
}

/* The clock starts with the loop, and not while the fabric is still being opened. */
static void begin(void *context)
{
	struct link *link = context;

	timer_init(&link->tick, link->settings.loop, on_tick, link);
	link->silent_since = clock_now();
	timer_start(&link->redial, 0);
	on_tick(link);
}

int link_create(const struct link_kind *kind, const struct link_settings *settings,
                const struct peer_settings *peer, struct link **created, struct error *error)
{
	struct link *link = *created = calloc(1, kind->size);

	if (!link)
		return fail(error, -ENOMEM, "out of memory");
	link->kind = kind;
	link->settings = *settings;
	timer_init(&link->redial, settings->loop, on_redial, link);
	timer_init(&link->tick, settings->loop, begin, link);
	timer_start(&link->tick, 0);
	return kind->init(link, peer, error);
}

int link_open(struct link *link, struct network *network, struct error *error)
{
	link->network = network;
	return link->kind->open(link, error);
}

void link_destroy(struct link *link)
{
	if (!link)
		return;
	timer_stop(&link->redial);
	timer_stop(&link->tick);
	link->kind->destroy(link);
	free(link);
}

struct transport *link_own_transport(const struct link *link)
{
	return link->own_transport;
}

bool link_pass_identity(const struct link *link, struct link *heir)
{
	return link->kind == heir->kind && link->kind->pass_identity(link, heir);
}

bool link_give_directions(const struct link *link, struct directions *directions)
{
	return link->kind->give_directions && link->kind->give_directions(link, directions);
}

struct detours_text link_detours(struct link *link)
{
	return link->kind->detours ? link->kind->detours(link) : (struct detours_text){ "" };
}

const struct key *link_key(const struct link *link)
{
	return link->kind->key ? link->kind->key(link) : NULL;
}

uint64_t link_new_id(struct link *link)
{
	return ++link->last_id;
}

void link_send(struct link *link, const struct request *request)
{
	link->kind->send(link, request);
}

uint64_t link_epoch(const struct link *link)
{
	return link->epoch;
}

struct endpoint *link_endpoint(const struct link *link)
{
	return link->endpoint;
}

void link_begin_transfers(struct link *link)
{
	if (!link->transferring++)
		link->last_progress = clock_now();
}

void link_end_transfers(struct link *link)
{
	link->transferring--;
}

bool link_is_transferring(const struct link *link)
{
	return link->transferring;
}

int link_post(struct link *link, struct transfer *transfer)
{
	/* Nothing waits for this hint, or depends on it: without it the peer is only slower. */
	if (endpoint_info(link->endpoint)->needs_notice &&
	    clock_now() - link->last_notice >= NOTICE_INTERVAL) {
		link->last_notice = clock_now();
		link_send(link, &(struct request){ .operation = OP_BUSY });
	}
	return endpoint_post(link->endpoint, transfer);
}

void link_note_completion(struct link *link)
{
	link->last_progress = clock_now();
	link->kind->completed(link);
}

uint64_t link_last_progress(const struct link *link)
{
	return link->last_progress;
}

uint64_t link_add_guard(struct link *link, struct transfer *transfer)
{
	unsigned index = link->next_guard++ % GUARD_WORDS;
	uint64_t word = guard_word(link->guard_seed, index);

	transfer->guarded = true;
	transfer->guard = ~word;
	transfer->guard_source = link->guards;
	transfer->guard_source.address += index * sizeof(word);
	return word;
}

void link_fail(struct link *link, int status, const char *why)
{
	link->kind->lose_connection(link, status, why);
}
