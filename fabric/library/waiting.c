/* The public client's waits: for a generation to rise, and for an update to end. */
#include "fabric/library/client.h"

#define LAST_ASK_MS 100

/* What is waited for. */
struct condition {
	bool stable;    /* that no update is under way, or else */
	uint64_t after; /* a generation above this */
};

struct queued_wait {
	struct submission submission;
	struct condition condition;
	uint64_t number, *output;
	struct queued_wait *prev, *next; /* among its file's */
};

/* Unless it is to `wait`, the peer answers at once, whether or not the condition holds. */
static void ask(struct dmafs_file *file, struct condition condition, bool wait,
                struct waiter *waiter)
{
	if (condition.stable)
		handle_count_updates(file->handle, wait, waiter);
	else
		handle_watch(file->handle, wait ? condition.after : 0, waiter);
}

static bool holds(struct condition condition, const struct result *result)
{
	return condition.stable ? !result->updating : result->generation > condition.after;
}

static uint64_t number_in(struct condition condition, const struct result *result)
{
	return condition.stable ? result->updates : result->generation;
}

/* Leaves the answer not given if the time has run out. */
static int await_answer(struct dmafs_file *file, struct condition condition, int timeout_ms,
                        struct answer *answer)
{
	struct dmafs_client *client = file->peer->client;
	int status;

	ask(file, condition, true, answer_expect(answer));
	status = client_wait(client, is_set, &answer->given, timeout_ms);
	/* A wait shorter than a round trip must not miss what holds, so we ask once more. */
	if (status == -EAGAIN) {
		answer_give_up(answer);
		ask(file, condition, false, answer_expect(answer));
		status = client_wait(client, is_set, &answer->given, LAST_ASK_MS);
	}
	if (!status)
		return answer->result.status;
	answer_give_up(answer);
	return status == -EINTR ? status : 0;
}

static int wait_until(struct dmafs_file *file, struct condition condition, int timeout_ms,
                      uint64_t *number)
{
	struct answer answer;
	int status;

	REFUSE_INHERITED(&file->peer->client->shared);
	shared_loop_enter(&file->peer->client->shared);
	status = await_answer(file, condition, timeout_ms, &answer);
	if (leave_with(file->peer, "wait for", file->path, status, &answer))
		return status;
	if (!answer.given || !holds(condition, &answer.result))
		return report_failure(-EAGAIN, "%s has not %s in %d ms", file->path,
		                      condition.stable ? "become stable" : "changed", timeout_ms);
	*number = number_in(condition, &answer.result);
	return 0;
}

int dmafs_wait(struct dmafs_file *file, int timeout_ms, uint64_t *generation)
{
	return wait_until(file, (struct condition){ .after = *generation }, timeout_ms, generation);
}

int dmafs_wait_stable(struct dmafs_file *file, int timeout_ms, uint64_t *updates)
{
	return wait_until(file, (struct condition){ .stable = true }, timeout_ms, updates);
}

static void on_done(struct waiter *waiter, const struct result *result)
{
	struct queued_wait *wait = CONTAINER_OF(waiter, struct queued_wait, submission.waiter);

	wait->number = number_in(wait->condition, result);
	DL_DELETE(wait->submission.file->waits, wait);
	submission_complete(&wait->submission, result);
}

static void cancel(struct submission *submission)
{
	waiter_abandon(&submission->waiter);
	waiter_fail(&submission->waiter, -EINTR);
}

static void deliver(struct submission *submission, bool taken)
{
	const struct queued_wait *wait = CONTAINER_OF(submission, struct queued_wait, submission);

	if (taken)
		*wait->output = wait->number;
}

void file_cancel_waits(struct dmafs_file *file)
{
	while (file->waits)
		submission_cancel(&file->waits->submission);
}

static int start(struct dmafs_queue *queue, struct dmafs_file *file, struct condition condition,
                 uint64_t *output, void *tag)
{
	static const struct submission_kind kind = { "wait for", cancel, deliver };
	struct dmafs_client *client = file->peer->client;
	int status = queue_check(queue, file->peer);
	struct queued_wait *wait;

	if (status)
		return status;
	wait = malloc(sizeof(*wait));
	if (!wait)
		return report_failure(-ENOMEM, "out of memory");
	*wait = (struct queued_wait){
		.submission = { { .done = on_done }, &kind, queue, file, .completion.tag = tag },
		.condition = condition,
	};
	wait->output = output;
	shared_loop_enter(&client->shared);
	DL_APPEND(file->waits, wait);
	submission_begin(&wait->submission);
	ask(file, condition, true, &wait->submission.waiter);
	return submission_leave(client, &wait->submission, NULL);
}

int dmafs_queue_wait(struct dmafs_queue *queue, struct dmafs_file *file, uint64_t *generation,
                     void *tag)
{
	return start(queue, file, (struct condition){ .after = *generation }, generation, tag);
}

int dmafs_queue_wait_stable(struct dmafs_queue *queue, struct dmafs_file *file, uint64_t *updates,
                            void *tag)
{
	return start(queue, file, (struct condition){ .stable = true }, updates, tag);
}
