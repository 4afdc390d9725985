#include "fabric/server/custody.h"

#include "fabric/base/address.h"
#include "fabric/base/bytes.h"
#include "fabric/base/packing.h"
#include "fabric/base/socket.h"
#include "fabric/server/guests.h"
#include "fabric/server/names.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct custody {
	uint64_t volume, epoch;
	uint64_t head; /* the number of its session */
	char volume_text[HEX_SIZE(sizeof(uint64_t))];
	struct address_text head_address; /* empty with one copy */
	struct packer charter;
	struct packer journal;
	uint64_t start; /* the position of its first byte */
};

static struct custody *custody_of(const struct task *task)
{
	return task->caller->store->custody;
}

/* NULL once its session has ended. */
static struct caller *find_head(const struct task *task)
{
	struct caller *caller;

	DL_FOREACH(task->caller->all->first, caller)
		if (caller->client->shown.number == custody_of(task)->head)
			break;
	return caller;
}

static bool is_head(const struct task *task, const struct caller *caller)
{
	return caller && caller->client->shown.number == custody_of(task)->head;
}

static const struct node *find_slab(const struct task *task)
{
	return node_child(tree_root(task->caller->store->tree), SLAB_NAME);
}

int custody_check_head(struct task *task)
{
	return is_head(task, task->caller) ? 0 : -EPERM;
}

int custody_check_change(struct task *task, const struct node *node)
{
	const struct custody *custody = custody_of(task);

	if (!custody->head || is_head(task, task->caller) ||
	    is_head(task, guest_host(task->caller)) || node != find_slab(task) ||
	    (!custody->charter.size && !find_head(task)))
		return 0;
	return task_refuse(task, -EPERM, "%s holds a volume's data, which only its head may change",
	                   SLAB_NAME);
}

/* A head that listens on every address can be reached at the one that it has come from. */
static struct address_text locate(const struct caller *head, const char *listening)
{
	struct address address, from;
	struct resolution found;
	struct error ignored;

	if (!listening || address_parse(listening, &address, &ignored))
		return (struct address_text){ "" };
	resolve(&address, false, &found);
	if (!found.status && socket_address_is_wildcard(found.addresses) &&
	    !address_parse(head->client->shown.address, &from, &ignored))
		memcpy(address.host, from.host, sizeof(address.host));
	return address_format(&address);
}

/* To end the older head's session closes its endpoint and its guests', and so fences them all. */
static int obey(struct task *task, const struct claim_request *request)
{
	struct custody *custody = custody_of(task);
	struct caller *former = is_head(task, task->caller) ? NULL : find_head(task);

	if (request->volume != custody->volume && custody->charter.size)
		return -EEXIST;
	if (request->volume == custody->volume && request->epoch < custody->epoch)
		return -ESTALE;
	if (former && (request->volume != custody->volume || request->epoch == custody->epoch))
		return -EAGAIN;
	if (former)
		former->expel(former, "a newer head has claimed this peer");
	custody->volume = request->volume;
	custody->epoch = request->epoch;
	custody->head = task->caller->client->shown.number;
	custody->head_address = locate(task->caller, request->head);
	hex_encode(custody->volume_text, &custody->volume, sizeof(custody->volume));
	return 0;
}

int serve_claim(struct task *task, const struct claim_request *request, struct claim_reply *reply)
{
	const struct custody *custody = custody_of(task);
	int status = task->caller->client->guest ? -EPERM
	             : request->epoch            ? obey(task, request)
	                                         : 0;
	const struct node *slab = find_slab(task);

	if (status)
		return status;
	*reply = (struct claim_reply){
		custody->volume,          custody->epoch,
		slab ? node_id(slab) : 0, { custody->charter.data ?: "", custody->charter.size },
		custody->start,           custody->start + custody->journal.size
	};
	return 0;
}

int serve_charter(struct task *task, const struct charter_request *request,
                  struct charter_reply *reply UNUSED)
{
	struct custody *custody = custody_of(task);
	struct packer text = { 0 };

	if (custody_check_head(task))
		return -EPERM;
	pack_bytes(&text, request->text.data, request->text.size);
	if (text.failed)
		return -ENOMEM;
	packer_free(&custody->charter);
	custody->charter = text;
	if (!request->keeper)
		packer_free(&custody->journal);
	return 0;
}

/* What it has from `at` on is replaced, and what it has before `start` is dropped. */
int serve_record(struct task *task, const struct record_request *request,
                 struct record_reply *reply UNUSED)
{
	struct custody *custody = custody_of(task);
	struct packer *journal = &custody->journal;

	if (custody_check_head(task))
		return -EPERM;
	if (request->at == request->start) {
		packer_free(journal);
		custody->start = request->start;
	}
	if (request->start > request->at || request->at < custody->start ||
	    request->at - custody->start > journal->size ||
	    request->at > OFFSET_MAX - request->bytes.size)
		return -EINVAL;
	journal->size = request->at - custody->start;
	if (request->start > custody->start) {
		packer_drop(journal, request->start - custody->start);
		custody->start = request->start;
	}
	journal->failed = false;
	pack_bytes(journal, request->bytes.data, request->bytes.size);
	return journal->failed ? -ENOMEM : 0;
}

int serve_replay(struct task *task, const struct replay_request *request,
                 struct replay_reply *reply)
{
	const struct custody *custody = custody_of(task);
	uint64_t skip = request->at - custody->start;

	if (custody_check_head(task))
		return -EPERM;
	if (skip >= custody->journal.size)
		return -EINVAL;
	reply->bytes = (struct byte_string){ custody->journal.data + skip,
		                             MIN(custody->journal.size - skip, JOURNAL_PIECE_MAX) };
	return 0;
}

void custody_greet(const struct custody *custody, struct greeting *greeting)
{
	if (!*custody->head_address.text)
		return;
	greeting->volume = custody->volume_text;
	greeting->epoch = custody->epoch;
	greeting->head = custody->head_address.text;
}

struct custody *custody_create(void)
{
	return calloc(1, sizeof(struct custody));
}

void custody_destroy(struct custody *custody)
{
	if (!custody)
		return;
	packer_free(&custody->charter);
	packer_free(&custody->journal);
	free(custody);
}
