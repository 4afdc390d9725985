/* The rules that a read or a write must keep when it is posted. */
#include "tests/strict/double/double.h"

/* No model hands this out, so tcp refuses it. */
#define DEAD_KEY (FI_KEY_NOTAVAIL - 1)

static bool within(uint64_t start, uint64_t size, uint64_t base, uint64_t limit)
{
	return start >= base && size <= limit && start - base <= limit - size;
}

static bool covers(const struct registration *registration, const struct iovec *memory)
{
	return within((uintptr_t)memory->iov_base, memory->iov_len, (uintptr_t)registration->memory,
	              registration->size);
}

static void check_local(struct transfer *transfer, const void *descriptor)
{
	const struct domain *domain = transfer->endpoint->domain;
	struct registration *registration;

	DL_FOREACH(domain->registrations, registration) {
		require(!covers(registration, &transfer->memory) ||
		                !(registration->access & REMOTE_ACCESS),
		        "the local memory of a transfer is registered for remote access");
		if (registration == descriptor)
			transfer->local = registration;
	}
	if (!descriptor && !(domain->mr_mode & FI_MR_LOCAL))
		return;
	require(descriptor, "a transfer has no descriptor");
	require(transfer->local, "a descriptor is not that of an open registration");
	require(covers(transfer->local, &transfer->memory),
	        "a descriptor does not cover the transfer's memory");
	require(transfer->local->access & (transfer->write ? FI_WRITE : FI_READ),
	        "a descriptor lacks FI_READ or FI_WRITE");
}

/* A key that has been closed, or a range that is merely wrong, gives an error as on a card. */
static void translate_remote(struct transfer *transfer, const struct address *target)
{
	bool virtual = transfer->endpoint->domain->mr_mode & FI_MR_VIRT_ADDR;
	struct fi_rma_iov *remote = &transfer->remote;
	struct key_record record;
	bool as_address, as_offset;

	require(remote->key != FI_KEY_NOTAVAIL, "a key was read before fi_mr_enable");
	if (!find_key(target->card, remote->key, &record) ||
	    (record.endpoint && record.endpoint != target->endpoint)) {
		remote->key = DEAD_KEY;
		return;
	}
	require(record.state != KEY_ONLY_REQUESTED, "a requested key is used under FI_MR_PROV_KEY");
	require(record.state != KEY_DISABLED, "a registration is not bound and enabled");

	as_address = within(remote->addr, remote->len, record.base, record.size);
	as_offset = within(remote->addr, remote->len, 0, record.size);
	require(!virtual || as_address || !as_offset, "an offset is given where an address is due");
	require(virtual || as_offset || !as_address, "an address is given where an offset is due");
	if (virtual)
		remote->addr -= record.base;
}

static void take_data(struct transfer *transfer, uint64_t data)
{
	const struct model *model = transfer->endpoint->domain->model;

	require(transfer->write && !model->data_in_sends,
	        "that transfer cannot carry immediate data on %s", model->name);
	require(!(model->mode & FI_RX_CQ_DATA), "immediate data needs a posted receive");
	require(model->cq_data_size == sizeof(data) || !(data >> model->cq_data_size * CHAR_BIT),
	        "immediate data is over cq_data_size");
	transfer->has_data = true;
	transfer->data = data;
}

static ssize_t post(struct fid_ep *fid, bool write, const struct fi_msg_rma *message,
                    uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	const struct model *model = endpoint->domain->model;
	struct transfer transfer = {
		.endpoint = endpoint,
		.context = message->context,
		.write = write,
	};
	const struct entry *target;

	require(endpoint->enabled, "a transfer is posted before fi_enable");
	require(message->iov_count == 1 && message->rma_iov_count == 1,
	        "a transfer has more pieces than iov_limit");
	transfer.memory = *message->msg_iov;
	transfer.remote = *message->rma_iov;
	require(transfer.memory.iov_len == transfer.remote.len, "a transfer's two lengths differ");
	require(transfer.remote.len <= (model->max_rma_size ?: model->max_msg_size),
	        "a transfer is over the size limit");
	require(!write || (flags & FI_DELIVERY_COMPLETE), "a write lacks FI_DELIVERY_COMPLETE");
	check_local(&transfer, message->desc ? *message->desc : NULL);
	if (flags & FI_REMOTE_CQ_DATA)
		take_data(&transfer, message->data);

	require(message->addr < endpoint->table->count, "the target is not in the address vector");
	target = &endpoint->table->entries[message->addr];
	require(!model->knows_initiator || is_acquainted(&target->address, &endpoint->address),
	        "the target does not know the initiator");
	translate_remote(&transfer, &target->address);
	transfer.peer = target->tcp;
	return queue_post(&transfer);
}

static ssize_t post_one(struct fid_ep *fid, bool write, struct iovec memory, void *descriptor,
                        fi_addr_t peer, struct fi_rma_iov remote, void *context)
{
	return post(fid, write,
	            &(struct fi_msg_rma){ &memory, &descriptor, 1, peer, &remote, 1, context, 0 },
	            ((struct endpoint *)fid)->op_flags);
}

static ssize_t read_one(struct fid_ep *fid, void *memory, size_t size, void *descriptor,
                        fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
	return post_one(fid, false, (struct iovec){ memory, size }, descriptor, peer,
	                (struct fi_rma_iov){ address, size, key }, context);
}

static ssize_t write_one(struct fid_ep *fid, const void *memory, size_t size, void *descriptor,
                         fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
	return post_one(fid, true, (struct iovec){ (void *)memory, size }, descriptor, peer,
	                (struct fi_rma_iov){ address, size, key }, context);
}

static ssize_t read_message(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
	return post(fid, false, message, flags);
}

static ssize_t write_message(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
	return post(fid, true, message, flags);
}

struct fi_ops_rma transfer_ops = {
	.size = sizeof(transfer_ops),
	.read = read_one,
	.readmsg = read_message,
	.write = write_one,
	.writemsg = write_message,
};
