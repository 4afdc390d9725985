#include "fabric/server/dispatch.h"

#include "fabric/base/hash.h"
#include "fabric/server/catch_up.h"
#include "fabric/server/lease_reply.h"
#include "fabric/server/version_1.h"

#include <errno.h>

#define MALFORMED "it sent a malformed request"

struct dispatcher {
	struct caller caller;
	const struct dispatcher_events *events;
	void *session;
	struct timespec root_sent; /* the root's ctime, when a reply last had its attributes */
	size_t task_text;          /* the bytes of its tasks' strings */
	bool said_bye;
};

static struct dispatcher *dispatcher_of(const struct task *task)
{
	return CONTAINER_OF(task->caller, struct dispatcher, caller);
}

static void task_free(struct task *task)
{
	wait_cancel(&task->wait);
	lock_wait_end(&task->lock_waiter);
	job_cancel(task->job);
	DL_DELETE(task->caller->tasks, task);
	task->caller->task_count--;
	dispatcher_of(task)->task_text -= request_text_size(&task->request);
	free(task);
}

static void outcome_init(struct outcome *outcome, const struct request *request)
{
	memset(&outcome->reply, 0, sizeof(outcome->reply));
	outcome->reply.operation = request->operation;
	outcome->reply.id = request->id;
	outcome->node_count = 0;
	outcome->changes = false;
	outcome->scratch = NULL;
	*outcome->advice.text = '\0';
}

/* A mount answers for the peer's root by itself, so every reply brings any change of it. */
static void add_root(struct dispatcher *dispatcher, struct reply *reply)
{
	struct attributes root = node_attributes(tree_root(dispatcher->caller.store->tree));

	if (!same_time(dispatcher->root_sent, root.ctime))
		reply->root = root;
	dispatcher->root_sent = root.ctime;
}

static void finish(struct task *task, struct outcome *outcome, int status)
{
	struct dispatcher *dispatcher = dispatcher_of(task);
	struct reply *reply = &outcome->reply;

	if (reply->id) {
		reply->status = status;
		reply->advice = status && *outcome->advice.text ? outcome->advice.text : NULL;
		add_root(dispatcher, reply);
		if (task->caller->holder && reply->operation != OP_PING)
			holder_renew(task->caller->holder);
		dispatcher->events->send(dispatcher->session, reply_encode(reply));
	}
	task_free(task);
}

int serve_cancel(struct task *task, const struct cancel_request *request,
                 struct cancel_reply *reply UNUSED)
{
	struct task *waiting;
	struct outcome outcome;

	DL_FOREACH(task->caller->tasks, waiting) {
		if (waiting->request.id == request->request && waiting->cancellable) {
			outcome_init(&outcome, &waiting->request);
			finish(waiting, &outcome, -EINTR);
			break;
		}
	}
	return 0;
}

int serve_busy(struct task *task, const struct busy_request *request UNUSED,
               struct busy_reply *reply UNUSED)
{
	endpoint_expect(open_files_endpoint(task->caller->files));
	return 0;
}

int serve_bye(struct task *task, const struct bye_request *request UNUSED,
              struct bye_reply *reply UNUSED)
{
	dispatcher_of(task)->said_bye = true;
	open_files_take_leave(task->caller->files);
	return TASK_ENDS_SESSION;
}

/* Only a peer sends these three. */
int serve_release(struct task *task UNUSED, const struct release_request *request UNUSED,
                  struct release_reply *reply UNUSED)
{
	return -EOPNOTSUPP;
}

int serve_catch_up(struct task *task UNUSED, const struct catch_up_request *request UNUSED,
                   struct catch_up_reply *reply UNUSED)
{
	return -EOPNOTSUPP;
}

int serve_recall(struct task *task UNUSED, const struct recall_request *request UNUSED,
                 struct recall_reply *reply UNUSED)
{
	return -EOPNOTSUPP;
}

static int call_handler(struct task *task)
{
	switch (task->request.operation) {
#define OPERATION(NAME, name, ...)                                                                 \
	case OP_##NAME:                                                                            \
		return serve_##name(task, &task->request.name, &task->outcome->reply.name);
#include "fabric/control/operations.def"
	default:
		return -EOPNOTSUPP;
	}
}

static void park(struct task *task)
{
	struct dispatcher *dispatcher = dispatcher_of(task);

	if (task->caller->task_count > TASKS_MAX || dispatcher->task_text > TASK_TEXT_MAX)
		dispatcher->events->end(dispatcher->session,
		                        "its waiting requests are too many or too large");
}

static void run(struct task *task)
{
	struct dispatcher *dispatcher = dispatcher_of(task);
	const struct request *request = &task->request;
	struct outcome outcome;
	int status = -EACCES;

	outcome_init(&outcome, request);
	task->outcome = &outcome;
	if (task->caller->client->shown.may_write || request->operation == OP_UNKNOWN ||
	    request_right(request) == RIGHT_READ)
		status = call_handler(task);
	if (request->id && status <= 0)
		lease_reply(task);
	if (task_is_version_1(task) && status <= 0)
		status = version_1_reply(task, status);
	task->outcome = NULL;

	if (status == -EPROTO || status == TASK_ENDS_SESSION)
		dispatcher->events->end(dispatcher->session,
		                        status == -EPROTO ? MALFORMED : "it has left");
	else if (status == TASK_PARKED)
		park(task);
	else
		finish(task, &outcome, status);
	reply_release(&outcome.reply);
	free(outcome.scratch);
}

static void resume(struct wait_entry *entry)
{
	run(CONTAINER_OF(entry, struct task, wait));
}

void dispatcher_receive(struct dispatcher *dispatcher, const message_t *message)
{
	struct caller *caller = &dispatcher->caller;
	struct request request;
	int status = request_decode(message, &request);
	struct task *task = status ? NULL : malloc(sizeof(*task) + request_text_size(&request));

	if (!task) {
		dispatcher->events->end(dispatcher->session,
		                        status ? MALFORMED : "the peer is out of memory");
		return;
	}
	*task = (struct task){ .caller = caller, .request = request, .wait.resume = resume };
	request_keep_text(&task->request, task->text);
	DL_APPEND(caller->tasks, task);
	caller->task_count++;
	dispatcher->task_text += request_text_size(&request);
	if (request.operation != OP_PING)
		loop_expect_event(caller->store->loop);
	run(task);
}

static void notify(struct caller *caller, const struct request *request)
{
	const struct dispatcher *dispatcher = CONTAINER_OF(caller, struct dispatcher, caller);

	dispatcher->events->send(dispatcher->session, request_encode(request));
}

static void cut_off(struct caller *caller)
{
	const struct dispatcher *dispatcher = CONTAINER_OF(caller, struct dispatcher, caller);

	dispatcher->events->cut_off(dispatcher->session, NULL);
}

static void expel(struct caller *caller, const char *why)
{
	const struct dispatcher *dispatcher = CONTAINER_OF(caller, struct dispatcher, caller);

	dispatcher->events->end(dispatcher->session, why);
}

struct caller *dispatcher_caller(struct dispatcher *dispatcher)
{
	return &dispatcher->caller;
}

struct dispatcher *dispatcher_create(const struct dispatcher_settings *settings)
{
	struct dispatcher *dispatcher = malloc(sizeof(*dispatcher));

	if (!dispatcher)
		return NULL;
	*dispatcher = (struct dispatcher){
		.caller = { settings->store, settings->client, settings->callers, notify, cut_off,
		            expel, settings->files, .locks = settings->locks },
		.events = settings->events,
		.session = settings->session,
	};
	catch_up_init(&dispatcher->caller);
	lock_client_set_context(settings->locks, &dispatcher->caller);
	DL_APPEND(settings->callers->first, &dispatcher->caller);
	return dispatcher;
}

void dispatcher_destroy(struct dispatcher *dispatcher)
{
	if (!dispatcher)
		return;
	while (dispatcher->caller.tasks)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		task_free(dispatcher->caller.tasks);
	holder_leave(dispatcher->caller.holder, dispatcher->said_bye);
	catch_up_end(&dispatcher->caller);
	DL_DELETE(dispatcher->caller.all->first, &dispatcher->caller);
	free(dispatcher);
}
