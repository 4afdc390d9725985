/* How a program's thread waits for the public client, and is told what went wrong. */
#include "fabric/library/client.h"

#include "fabric/base/thread.h"

#define CHECK_INTERVAL_MS 50

int dmafs_client_set_interrupt(struct dmafs_client *client, int (*check)(void *context),
                               void *context)
{
	REFUSE_INHERITED(&client->shared);
	shared_loop_enter(&client->shared);
	client->interrupt = (struct interrupt){ check, context };
	shared_loop_leave(&client->shared);
	return 0;
}

/* The loop points into this thread's stack, so the thread must not be cancelled meanwhile. */
static int run_check(struct interrupt interrupt)
{
	DEFER_CANCELLATION;
	return interrupt.check(interrupt.context);
}

/* The check runs outside, where it can wait for a lock of the program's, or call the library. */
static bool is_interrupted(struct dmafs_client *client)
{
	struct interrupt interrupt = client->interrupt;
	bool interrupted;

	if (!interrupt.check)
		return false;
	shared_loop_leave(&client->shared);
	interrupted = run_check(interrupt);
	shared_loop_enter(&client->shared);
	return interrupted;
}

int client_wait(struct dmafs_client *client, bool (*done)(const void *context), const void *context,
                int timeout_ms)
{
	uint64_t deadline = timeout_ms > 0 ? clock_now() + (uint64_t)timeout_ms * MILLISECOND : 0;

	while (client->interrupt.check && (timeout_ms < 0 || timeout_ms > CHECK_INTERVAL_MS)) {
		if (shared_loop_wait_for(&client->shared, done, context, CHECK_INTERVAL_MS))
			return 0;
		if (is_interrupted(client))
			return -EINTR;
		if (deadline) {
			uint64_t now = clock_now();

			timeout_ms = (int)howmany(deadline - MIN(now, deadline), MILLISECOND);
		}
	}
	return shared_loop_wait_for(&client->shared, done, context, timeout_ms) ? 0 : -EAGAIN;
}

static void on_answer(struct waiter *waiter, const struct result *result)
{
	struct answer *answer = CONTAINER_OF(waiter, struct answer, waiter);

	answer->given = true;
	answer->result = *result;
	if (result->advice)
		error_format(&answer->advice, "%s", result->advice);
	if (!result->status && result->size && result->size <= answer->capacity)
		memcpy(answer->data, result->data, result->size);
}

struct waiter *answer_expect_data(struct answer *answer, void *data, size_t capacity)
{
	answer->waiter = (struct waiter){ .done = on_answer };
	answer->given = false;
	answer->result = (struct result){ 0 };
	*answer->advice.text = '\0';
	answer->data = data;
	answer->capacity = capacity;
	return &answer->waiter;
}

struct waiter *answer_expect(struct answer *answer)
{
	return answer_expect_data(answer, NULL, 0);
}

void answer_give_up(struct answer *answer)
{
	if (answer->given)
		free(answer->result.listing);
	else
		waiter_abandon(&answer->waiter);
	answer_expect(answer);
}

int answer_await(struct dmafs_peer *peer, struct answer *answer)
{
	if (!client_wait(peer->client, is_set, &answer->given, -1))
		return answer->result.status;
	answer_give_up(answer);
	return -EINTR;
}

int peer_explain(const struct dmafs_peer *peer, const char *action, const char *path, int status,
                 const char *advice, struct error *error)
{
	const struct peer_status *known = peer_status(peer->peer);

	if (status == -EHOSTDOWN || status == -ETIMEDOUT)
		advice = known->last_error.text;
	else if (status == -ESTALE)
		advice = "the peer has restarted or withdrawn it, so open it again";
	return fail(error, status, "cannot %s %.400s on %s: %s%s%s", action, *path ? path : "/",
	            known->name, strerror(-status), *advice ? ": " : "", advice);
}

int leave_with(struct dmafs_peer *peer, const char *action, const char *path, int status,
               const struct answer *answer)
{
	struct error error;

	if (status)
		peer_explain(peer, action, path, status, answer->advice.text, &error);
	shared_loop_leave(&peer->client->shared);
	return report_status(status, &error);
}

int file_conclude(struct dmafs_file *file, const char *action, struct answer *answer)
{
	return leave_with(file->peer, action, file->path, answer_await(file->peer, answer), answer);
}
