#include "fabric/client/failback.h"

#include "fabric/control/channel.h"
#include "fabric/control/operations.h"
#include "fabric/transport/bundle.h"

#include <errno.h>
#include <stdlib.h>

/* In timeouts. The pause doubles after each trial. */
#define PAUSE_MIN 6
#define PAUSE_MAX 60

struct failback {
	struct connection_settings settings;
	struct identity identity;
	struct connection *trial; /* or NULL */
	struct channel channel;
	struct timer timer;
	size_t present_choice, paths_missing;
	unsigned pause;
	void (*works)(void *context, size_t choice);
	void *context;
};

/* The peer would otherwise keep the trial's session for its timeout. */
static void end_trial(struct failback *failback)
{
	if (failback->channel.stream)
		channel_send(&failback->channel,
		             request_encode(&(struct request){ .operation = OP_BYE }));
	channel_reset(&failback->channel);
	connection_close(failback->trial);
	failback->trial = NULL;
}

static void try_later(struct failback *failback)
{
	failback->settings.first_choice = 0;
	timer_start(&failback->timer, failback->pause * failback->settings.destination->timeout);
	failback->pause = MIN(2 * failback->pause, PAUSE_MAX);
}

static void start_trial(void *context)
{
	struct failback *failback = context;

	if (!identity_create(&failback->identity))
		failback->trial = connection_start(&failback->settings);
	if (!failback->trial)
		try_later(failback);
}

static bool on_greeted(void *context UNUSED, const struct greeting *greeting UNUSED,
                       struct optional_number *resume UNUSED)
{
	return true;
}

static bool on_welcomed(void *context, const struct welcome *welcome UNUSED)
{
	struct failback *failback = context;

	failback->channel.stream = connection_stream(failback->trial);
	return true;
}

static void on_ready(void *context)
{
	struct failback *failback = context;
	size_t choice = connection_choice(failback->trial);
	bool better = choice < failback->present_choice ||
	              bundle_paths_missing(connection_endpoint(failback->trial)) <
	                      failback->paths_missing;

	end_trial(failback);
	if (better)
		failback->works(failback->context, choice);
	else
		try_later(failback);
}

static void on_message(void *context UNUSED, const message_t *message UNUSED)
{
}

static void on_failed(void *context, struct connection *connection, int status,
                      const char *why UNUSED)
{
	struct failback *failback = context;

	failback->settings.first_choice = connection_choice(connection) + 1;
	end_trial(failback);
	if (status == -EAGAIN)
		timer_start(&failback->timer, 0);
	else
		try_later(failback);
}

struct failback *failback_start(const struct destination *destination, size_t present_choice,
                                size_t paths_missing, void (*works)(void *, size_t), void *context)
{
	static const struct connection_events events = { on_greeted, on_welcomed, on_ready,
		                                         on_message, on_failed };
	struct failback *failback = malloc(sizeof(*failback));

	if (!failback)
		return NULL;
	*failback = (struct failback){
		.settings = { destination, &failback->identity,
		              .choice_limit = present_choice + (paths_missing > 0), .quiet = true,
		              .events = &events, .context = failback },
		.present_choice = present_choice,
		.paths_missing = paths_missing,
		.pause = PAUSE_MIN,
		.works = works,
		.context = context,
	};
	timer_init(&failback->timer, destination->loop, start_trial, failback);
	try_later(failback);
	return failback;
}

void failback_stop(struct failback *failback)
{
	if (!failback)
		return;
	end_trial(failback);
	timer_stop(&failback->timer);
	free(failback);
}
