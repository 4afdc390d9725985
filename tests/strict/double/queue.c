/* Completion queues, the transfers that are in flight, and the faults that are injected there. */
#include "tests/strict/double/double.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define SCRIBBLE 0xa5

/* One time in so many. */
#define EAGAIN_ODDS 8
#define DELAY_ODDS 3
#define ERROR_ODDS 64
/* Transfers between two errors. A caller may give up on a link that fails again and again. */
#define ERROR_GAP 48
#define DELAY_MAX 4

/* Wait sets are deprecated in libfabric 2, but are used only on 1.17. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static unsigned draw(struct domain *domain, unsigned range)
{
	return (unsigned)rand_r(&domain->seed) % range;
}

static bool happens(struct domain *domain, unsigned odds)
{
	return domain->injects && !draw(domain, odds);
}

static unsigned draw_delay(struct domain *domain)
{
	return happens(domain, DELAY_ODDS) ? 1 + draw(domain, DELAY_MAX) : 0;
}

/* How much of a context belongs to the provider. */
static size_t context_size(const struct queue *queue)
{
	return queue->domain->model->mode & FI_CONTEXT2 ? sizeof(struct fi_context2) : 0;
}

static void check_context(const struct queue *queue, const char *context)
{
	size_t size = context_size(queue);
	const struct transfer *other;

	require(context || !size, "a transfer has no context");
	DL_FOREACH(queue->transfers, other) {
		require(!context || other->context != context, "a context is reused in flight");
		require((size_t)labs((intptr_t)other->context - (intptr_t)context) >= size,
		        "two contexts overlap, so they are too small");
	}
}

static void end(struct queue *queue, struct transfer *transfer, int error)
{
	transfer->stage = STAGE_ENDED;
	transfer->error = transfer->error ?: error;
	transfer->polls = draw_delay(queue->domain);
}

static ssize_t start(struct transfer *transfer)
{
	struct fi_msg_rma message = {
		&transfer->memory, NULL, 1,        transfer->peer,
		&transfer->remote, 1,    transfer, transfer->data,
	};
	uint64_t write_flags = FI_DELIVERY_COMPLETE | (transfer->has_data ? FI_REMOTE_CQ_DATA : 0);
	struct fid_ep *tcp = transfer->endpoint->tcp;

	transfer->stage = STAGE_MOVING;
	return transfer->write ? fi_writemsg(tcp, &message, FI_COMPLETION | write_flags)
	                       : fi_readmsg(tcp, &message, FI_COMPLETION);
}

/* Of the transfers that are to fail, half move their data all the same. */
static ssize_t decide_fate(struct queue *queue, struct transfer *transfer)
{
	struct domain *domain = queue->domain;

	if (is_broken("link")) {
		transfer->stage = STAGE_LOST;
		return 0;
	}
	if (is_broken("transfers")) {
		end(queue, transfer, FI_EHOSTUNREACH);
		return 0;
	}
	if (happens(domain, EAGAIN_ODDS))
		return -FI_EAGAIN;
	/* Until it has connected, tcp's own EAGAIN must reach the caller. */
	if (!transfer->endpoint->linked)
		return start(transfer);

	if (++domain->since_error > ERROR_GAP && happens(domain, ERROR_ODDS)) {
		domain->since_error = 0;
		transfer->error = FI_EIO;
		if (happens(domain, 2)) {
			end(queue, transfer, 0);
			return 0;
		}
	}
	transfer->polls = draw_delay(domain);
	return transfer->polls ? 0 : start(transfer);
}

ssize_t queue_post(const struct transfer *wanted)
{
	struct endpoint *endpoint = wanted->endpoint;
	struct queue *queue = endpoint->queue;
	struct transfer *transfer;
	ssize_t status;

	require(endpoint->in_flight < queue->domain->model->queue_size,
	        "the transmit queue is overrun");
	require(queue->count < queue->size, "the completion queue is overrun");
	check_context(queue, wanted->context);

	transfer = allocate(sizeof(*transfer));
	*transfer = *wanted;
	status = decide_fate(queue, transfer);
	if (status) {
		free(transfer);
		return status;
	}
	if (context_size(queue))
		memset(transfer->context, SCRIBBLE, context_size(queue));
	if (transfer->local)
		transfer->local->object.users++;
	queue->unconfirmed = transfer->write;
	endpoint->linked = true;
	endpoint->in_flight++;
	queue->count++;
	DL_APPEND(queue->transfers, transfer);
	return 0;
}

/* Gives the context and the memory back to the caller. */
static void release(const struct queue *queue, struct transfer *transfer)
{
	if (!transfer->endpoint)
		return;
	for (size_t i = 0; i < context_size(queue); i++)
		require(((unsigned char *)transfer->context)[i] == SCRIBBLE,
		        "a context was changed in flight, or is too small");
	if (transfer->local)
		transfer->local->object.users--;
	transfer->endpoint->in_flight--;
	transfer->endpoint = NULL;
}

static void *retire(struct queue *queue, struct transfer *transfer)
{
	void *context = transfer->context;

	release(queue, transfer);
	DL_DELETE(queue->transfers, transfer);
	queue->count--;
	free(transfer);
	return context;
}

static void note_arrival(struct queue *queue, uint64_t data)
{
	struct arrival *arrival = allocate(sizeof(*arrival));

	require(queue->has_data, "immediate data has come to a queue whose entries cannot hold it");
	arrival->data = data;
	DL_APPEND(queue->arrivals, arrival);
}

static struct fi_cq_data_entry take_arrival(struct queue *queue)
{
	struct arrival *arrival = queue->arrivals;
	struct fi_cq_data_entry entry = {
		.flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
		.data = arrival->data,
	};

	DL_DELETE(queue->arrivals, arrival);
	free(arrival);
	return entry;
}

static void collect(struct queue *queue)
{
	for (;;) {
		struct fi_cq_err_entry entry = { 0 };
		ssize_t count;

		/* With an old EAGAIN here, tcp overlooks that a socket has ended. */
		errno = 0;
		count = fi_cq_read(queue->tcp, &entry, 1);
		if (count == -FI_EAVAIL)
			count = fi_cq_readerr(queue->tcp, &entry, 0);
		if (count != 1)
			return;
		if (entry.op_context)
			end(queue, entry.op_context, entry.err);
		else if (!entry.err && entry.flags & FI_REMOTE_CQ_DATA)
			note_arrival(queue, entry.data);
	}
}

bool queue_is_moving(struct queue *queue, const struct endpoint *endpoint)
{
	const struct transfer *transfer;

	collect(queue);
	DL_FOREACH(queue->transfers, transfer)
		if (transfer->endpoint == endpoint && transfer->stage == STAGE_MOVING)
			break;
	return transfer;
}

/* As on a card, what had ended may still be in the queue after its endpoint has closed. */
void queue_disown(struct queue *queue, const struct endpoint *endpoint)
{
	struct transfer *transfer, *next;

	queue->lost_endpoint = true;
	collect(queue);
	DL_FOREACH_SAFE(queue->transfers, transfer, next) {
		if (transfer->endpoint != endpoint)
			continue;
		release(queue, transfer);
		transfer->polls = 0;
		if (transfer->stage != STAGE_ENDED)
			retire(queue, transfer);
	}
}

static struct transfer *first_to_report(const struct queue *queue)
{
	struct transfer *transfer;

	DL_FOREACH(queue->transfers, transfer)
		if (transfer->stage == STAGE_ENDED && !transfer->polls)
			break;
	return transfer;
}

/* The shorter format is the start of the longer one. */
static void put_entry(const struct queue *queue, char *entries, size_t index,
                      struct fi_cq_data_entry entry)
{
	size_t size = queue->has_data ? sizeof(entry) : sizeof(struct fi_cq_entry);

	memcpy(entries + index * size, &entry, size);
}

static struct fi_cq_data_entry take_ended(struct queue *queue, struct transfer *transfer)
{
	struct fi_cq_data_entry entry = { .flags =
		                                  FI_RMA | (transfer->write ? FI_WRITE : FI_READ) };

	entry.op_context = retire(queue, transfer);
	return entry;
}

static ssize_t read_queue(struct fid_cq *fid, void *buffer, size_t room)
{
	struct queue *queue = (struct queue *)fid;
	struct transfer *transfer;
	size_t count = 0;

	require(!queue->lost_endpoint || !queue->domain->model->is_efa,
	        "a queue of efa is read after one of its endpoints has closed");
	DL_FOREACH(queue->transfers, transfer)
		if (transfer->polls && !--transfer->polls && transfer->stage == STAGE_DELAYED &&
		    start(transfer))
			end(queue, transfer, FI_ECONNABORTED);
	collect(queue);
	while (queue->arrivals && count < room)
		put_entry(queue, buffer, count++, take_arrival(queue));
	while ((transfer = first_to_report(queue)) && !transfer->error && count < room)
		put_entry(queue, buffer, count++, take_ended(queue, transfer));
	if (count)
		return (ssize_t)count;
	return transfer && transfer->error ? -FI_EAVAIL : -FI_EAGAIN;
}

static ssize_t read_error(struct fid_cq *fid, struct fi_cq_err_entry *entry, uint64_t flags UNUSED)
{
	struct queue *queue = (struct queue *)fid;
	struct transfer *transfer = first_to_report(queue);

	if (!transfer || !transfer->error)
		return -FI_EAGAIN;
	queue->unconfirmed = false;
	entry->err = transfer->error;
	entry->op_context = retire(queue, transfer);
	return 1;
}

int queue_try_wait(struct fid_fabric *fabric UNUSED, struct fid **fids, int count)
{
	struct queue *queue = (struct queue *)*fids;
	struct fid *tcp = &queue->tcp->fid;
	const struct transfer *transfer;

	require(count == 1 && queue->wait_fd >= 0, "fi_trywait needs one queue with FI_WAIT_FD");
	require(!queue->lost_endpoint || queue->domain->model->protocol != FI_PROTO_RXM,
	        "fi_trywait on rxm follows an endpoint that has been closed");
	require(!queue->unconfirmed || !queue->domain->model->early_completion,
	        "a write is taken as landed, though no read has followed it");
	if (queue->silent_fd >= 0)
		return is_broken("wait") ? -FI_ENOSYS : 0;
	if (queue->arrivals)
		return -FI_EAGAIN;
	DL_FOREACH(queue->transfers, transfer)
		if (transfer->stage == STAGE_DELAYED || transfer->stage == STAGE_ENDED)
			return -FI_EAGAIN;
	errno = 0;
	if (queue->tcp_wait)
		return fi_wait(queue->tcp_wait, 0) ? 0 : -FI_EAGAIN;
	return fi_trywait(queue->domain->fabric->tcp, &tcp, 1);
}

static int control(struct fid *fid, int command, void *argument)
{
	const struct queue *queue = (struct queue *)fid;

	if (command != FI_GETWAIT)
		return -FI_ENOSYS;
	*(int *)argument = queue->wait_fd;
	return queue->wait_fd < 0 ? -FI_ENODATA : 0;
}

static int close_queue(struct fid *fid)
{
	struct queue *queue = (struct queue *)fid;

	object_close(&queue->object);
	while (queue->transfers)
		retire(queue, queue->transfers);
	while (queue->arrivals)
		take_arrival(queue);
	fi_close(&queue->tcp->fid);
	if (queue->tcp_wait)
		fi_close(&queue->tcp_wait->fid);
	if (queue->silent_fd >= 0)
		close(queue->silent_fd);
	free(queue);
	return 0;
}

static void open_tcp_queue(struct queue *queue, bool waits)
{
	struct fi_cq_attr attributes = { .size = queue->size, .format = FI_CQ_FORMAT_DATA };
	int status = 0;

	attributes.wait_obj = waits ? FI_WAIT_FD : FI_WAIT_NONE;
	/* In 1.17 only a wait set's descriptor stops being readable. */
	if (waits && real.version() < FI_VERSION(1, 18)) {
		status = fi_wait_open(queue->domain->fabric->tcp,
		                      &(struct fi_wait_attr){ FI_WAIT_FD, 0 }, &queue->tcp_wait);
		attributes.wait_obj = FI_WAIT_SET;
		attributes.wait_set = queue->tcp_wait;
	}
	require(!status && !fi_cq_open(queue->domain->tcp, &attributes, &queue->tcp, NULL) &&
	                (!waits || !fi_control(&queue->tcp->fid, FI_GETWAIT, &queue->wait_fd)),
	        "cannot open tcp's completion queue");
}

int queue_open(struct fid_domain *fid, struct fi_cq_attr *attributes, struct fid_cq **opened,
               void *context)
{
	static struct fi_ops base = { .size = sizeof(base),
		                      .close = close_queue,
		                      .control = control };
	static struct fi_ops_cq ops = { .size = sizeof(ops),
		                        .read = read_queue,
		                        .readerr = read_error };
	struct queue *queue = allocate(sizeof(*queue));
	bool waits = attributes->wait_obj == FI_WAIT_FD;

	queue->has_data = attributes->format == FI_CQ_FORMAT_DATA;
	require((queue->has_data || attributes->format == FI_CQ_FORMAT_CONTEXT) &&
	                attributes->size && (waits || attributes->wait_obj == FI_WAIT_NONE),
	        "that kind of completion queue is not modelled");
	queue->fid = (struct fid_cq){ { FI_CLASS_CQ, context, &base }, &ops };
	queue->domain = (struct domain *)fid;
	queue->size = attributes->size;
	queue->wait_fd = queue->silent_fd = -1;
	if (waits && (queue->domain->model->silent_wait || is_broken("wait")))
		queue->wait_fd = queue->silent_fd = eventfd(0, EFD_CLOEXEC);
	open_tcp_queue(queue, waits && queue->silent_fd < 0);
	object_open(&queue->object, "completion queue", &queue->domain->object);
	*opened = &queue->fid;
	return 0;
}
