#include "fabric/client/file.h"

#include "fabric/base/hash.h"
#include "fabric/client/layout.h"
#include "fabric/client/lease.h"
#include "fabric/client/link.h"
#include "fabric/client/lock_owners.h"

#include <errno.h>
#include <fcntl.h>

/* With fewer handles than this, the peer is sure to take the opens that it has yet to hear of. */
#define HANDLES_FOR_LEASED_OPENS 32768

struct files {
	struct peer *peer;
	struct file *by_node;
	uint64_t next_handle;
	size_t handle_count;
};

struct file {
	struct peer *peer;
	struct pending_mtime mtime; /* its `node` is the file's */
	uint64_t restarts;          /* the peer's, when it was opened */
	struct handle *handles;
	unsigned writers;
	uint64_t generation; /* the newest that we have heard of */
	struct layout *layout;
	struct lock_owners lock_owners;
	uint64_t lost_before; /* handles numbered below this were open when locks were lost */
	struct file_writes writes;
	UT_hash_handle hh;
};

struct handle {
	struct call_owner owner; /* which counts its references */
	struct file *file;
	uint64_t number;
	uint64_t seen;
	bool write;
	struct pending_open open;
	struct handle *prev, *next;
};

static struct file *file_find(const struct files *files, uint64_t node)
{
	struct file *file;

	HASH_FIND(hh, files->by_node, &node, sizeof(node), file);
	return file;
}

static struct file *file_create(struct peer *peer, uint64_t node)
{
	struct file *file = malloc(sizeof(*file));

	if (!file)
		return NULL;
	*file = (struct file){ .peer = peer,
		               .mtime.node = node,
		               .restarts = peer->status.restarts,
		               .layout = layout_create() };
	if (file->layout &&
	    hash_add(hh, peer->files->by_node, &file->mtime.node, sizeof(node), file)) {
		peer_get(peer);
		return file;
	}
	layout_destroy(file->layout);
	free(file);
	return NULL;
}

static void file_free(struct file *file)
{
	lock_owners_free(&file->lock_owners);
	HASH_DEL(file->peer->files->by_node, file);
	peer_put(file->peer);
	layout_destroy(file->layout);
	free(file);
}

/* An open that the peer has yet to hear of goes first, or it would end the file's grant. */
static void send_close(struct peer *peer, uint64_t node, bool write)
{
	calls_send_opens(peer->calls);
	link_send(peer->link, &(struct request){ OP_CLOSE, .close = { node, write } });
}

void handle_get(struct handle *handle)
{
	handle->owner.references++;
}

void handle_put(struct handle *handle)
{
	struct file *file = handle->file;

	if (--handle->owner.references)
		return;
	calls_send_mtimes(file->peer->calls);
	if (!calls_cancel_open(file->peer->calls, &handle->open))
		send_close(file->peer, handle_node(handle), handle->write);
	file->peer->files->handle_count--;
	if (handle->write && !--file->writers)
		layout_end_writing(file->layout);
	DL_DELETE(file->handles, handle);
	free(handle);
	if (!file->handles)
		file_free(file);
}

int handle_check(const struct handle *handle)
{
	const struct file *file = handle->file;

	if (file->restarts != file->peer->status.restarts)
		return -ESTALE;
	if (file->peer->status.state == PEER_DOWN)
		return -EHOSTDOWN;
	return file->lock_owners.lost && handle->number < file->lost_before ? -EIO : 0;
}

static int check_owner(const struct call_owner *owner)
{
	return handle_check(CONTAINER_OF(owner, struct handle, owner));
}

static void put_owner(struct call_owner *owner)
{
	handle_put(CONTAINER_OF(owner, struct handle, owner));
}

struct call_owner *handle_as_owner(struct handle *handle)
{
	return &handle->owner;
}

void handle_call(struct handle *handle, const struct request *request, struct call_options options)
{
	options.owner = &handle->owner;
	call_start(handle->file->peer, request, &options);
}

static struct handle *handle_create(struct peer *peer, uint64_t node, bool write)
{
	struct handle *handle = malloc(sizeof(*handle));
	struct file *file = handle ? file_find(peer->files, node) ?: file_create(peer, node) : NULL;

	if (!file) {
		free(handle);
		return NULL;
	}
	*handle = (struct handle){
		{ 1, check_owner, put_owner }, file, peer->files->next_handle++, .write = write
	};
	DL_APPEND(file->handles, handle);
	file->writers += write;
	peer->files->handle_count++;
	return handle;
}

struct peer *handle_peer(const struct handle *handle)
{
	return handle->file->peer;
}

uint64_t handle_node(const struct handle *handle)
{
	return handle->file->mtime.node;
}

struct layout *handle_layout(const struct handle *handle)
{
	return handle->file->layout;
}

struct lock_owners *handle_lock_owners(const struct handle *handle)
{
	return &handle->file->lock_owners;
}

struct file_writes *handle_writes(const struct handle *handle)
{
	return &handle->file->writes;
}

bool handle_is_in_pool(const struct handle *handle)
{
	return handle->open.node || layout_state(handle->file->layout)->sparse;
}

bool handle_is_fixed(const struct handle *handle)
{
	return layout_state(handle->file->layout)->fixed;
}

int handle_accept_layout(struct handle *handle, const struct call_end *end,
                         const struct wire_layout *layout)
{
	struct file *file = handle->file;
	int status = layout_accept(file->layout, layout,
	                           end->same_connection ? link_endpoint(file->peer->link) : NULL);

	if (!file->writers)
		layout_end_writing(file->layout);
	return status;
}

static void take_generation(struct handle *handle, uint64_t generation)
{
	handle->file->generation = MAX(handle->file->generation, MAX(generation, 1));
	handle_catch_up(handle);
}

static int finish_open(void *context, const struct call_end *end, struct result *result)
{
	bool made = end->request->operation == OP_MAKE;
	bool write = made ? end->request->make.write : end->request->open.write;
	uint64_t node = made ? result->attributes.node : end->request->node;
	struct peer *peer = context;
	struct open_reply reply;
	int status;

	if (result->status)
		return 0;
	reply = made ? (struct open_reply){ end->reply->make.layout, end->reply->make.generation }
	             : end->reply->open;
	if (!reply.layout.set || (made && !S_ISREG(result->attributes.mode)))
		return -EPROTO;
	result->handle = handle_create(peer, node, write);
	if (!result->handle) {
		send_close(peer, node, write);
		return -ENOMEM;
	}
	take_generation(result->handle, reply.generation);
	status = handle_accept_layout(result->handle, end, &reply.layout);
	if (status || !end->has_waiter) {
		handle_put(result->handle);
		result->handle = NULL;
	}
	return status;
}

void files_start_open(struct peer *peer, const struct request *request, bool truncates,
                      struct waiter *waiter)
{
	call_start(peer, request,
	           &(struct call_options){ .flags = truncates ? CALL_ERASES : 0,
	                                   .waiter = waiter,
	                                   .finish = finish_open,
	                                   .context = peer });
}

/* A lease that has the file's extents, while no call of ours may be freeing them. Or NULL. */
static const struct lease *find_placed(struct peer *peer, uint64_t node)
{
	const struct lease *lease = lease_find(peer->leases, node, calls_use_leases(peer));

	return lease && lease->placed && !calls_may_free(peer->calls) ? lease : NULL;
}

static struct handle *open_under_lease(struct peer *peer, uint64_t node)
{
	const struct lease *lease = find_placed(peer, node);
	struct handle *handle = lease && peer->files->handle_count < HANDLES_FOR_LEASED_OPENS
	                                ? handle_create(peer, node, false)
	                                : NULL;

	if (!handle)
		return NULL;
	take_generation(handle, lease->generation);
	handle->open.node = node;
	calls_defer_open(peer->calls, &handle->open);
	return handle;
}

const struct lease *handle_lease(const struct handle *handle)
{
	struct peer *peer = handle->file->peer;
	const struct lease *lease =
		handle->file->writers
			? NULL
			: lease_find(peer->leases, handle_node(handle), calls_use_leases(peer));

	return lease && lease->stamp ? lease : NULL;
}

uint64_t handle_placed_stamp(const struct handle *handle)
{
	const struct lease *lease = find_placed(handle->file->peer, handle_node(handle));

	return lease ? lease->stamp : 0;
}

void peer_open(struct peer *peer, uint64_t node, int flags, struct waiter *waiter)
{
	struct open_request open = { .node = node,
		                     .write = (flags & O_ACCMODE) != O_RDONLY,
		                     .truncate = flags & O_TRUNC };
	struct result result = { .handle = open.write || open.truncate
		                                   ? NULL
		                                   : open_under_lease(peer, node) };

	if (result.handle)
		waiter_finish(waiter, &result);
	else
		files_start_open(peer, &(struct request){ OP_OPEN, .open = open }, open.truncate,
		                 waiter);
}

void handle_allocate(struct handle *handle, int mode, uint64_t offset, uint64_t size,
                     struct waiter *waiter)
{
	struct allocate_request allocate = {
		.node = handle_node(handle),
		.offset = offset,
		.size = size,
		.reserve = !(mode & FALLOC_FL_PUNCH_HOLE),
		.zero = mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE),
		.keep_length = mode & FALLOC_FL_KEEP_SIZE,
	};

	if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
		waiter_fail(waiter, -EOPNOTSUPP);
	else
		handle_call(handle, &(struct request){ OP_ALLOCATE, .allocate = allocate },
		            (struct call_options){ .flags = CALL_ERASES, .waiter = waiter });
}

/* An older peer or a region finds nothing, and has no holes. */
static int finish_seek(void *context UNUSED, const struct call_end *end, struct result *result)
{
	const struct stat_request *request = &end->request->stat;
	uint64_t length = result->attributes.length;

	if (result->status)
		return 0;
	result->offset = request->hole ? length : request->seek.value;
	if (end->reply->stat.found.set)
		result->offset = end->reply->stat.found.value;
	if ((request->hole ? request->seek.value : result->offset) >= length)
		result->status = -ENXIO;
	if (result->status)
		return 0;
	return result->offset < request->seek.value || result->offset > length ? -EPROTO : 0;
}

void handle_seek(struct handle *handle, uint64_t offset, bool hole, struct waiter *waiter)
{
	struct stat_request stat = { handle_node(handle), some_number(MIN(offset, OFFSET_MAX)),
		                     hole };
	const struct lease *lease = handle_lease(handle);

	/* A file whose lease has its extents has no hole. */
	if (lease && lease->placed && !handle_check(handle))
		waiter_finish(
			waiter,
			&(struct result){ .status = offset < lease->attributes.length ? 0 : -ENXIO,
		                          .offset = hole ? lease->attributes.length : offset });
	else
		handle_call(handle, &(struct request){ OP_STAT, .stat = stat },
		            (struct call_options){ .waiter = waiter, .finish = finish_seek });
}

void handle_sync(struct handle *handle, struct waiter *waiter)
{
	handle_call(handle, &(struct request){ OP_SYNC, .sync = { handle_node(handle) } },
	            (struct call_options){ .flags = handle_is_fixed(handle) ? CALL_SLOW : 0,
	                                   .waiter = waiter });
}

static int finish_watch(void *context, const struct call_end *end, struct result *result)
{
	struct file *file = context;

	if (!result->status) {
		result->generation = end->reply->watch.generation;
		file->generation = MAX(file->generation, result->generation);
	}
	return 0;
}

void handle_watch(struct handle *handle, uint64_t after, struct waiter *waiter)
{
	int status = handle_check(handle);

	if (status)
		waiter_fail(waiter, status);
	else
		handle_call(
			handle,
			&(struct request){ OP_WATCH, .watch = { handle_node(handle),
		                                                .after = MIN(after, OFFSET_MAX) } },
			(struct call_options){ .flags = after ? CALL_NO_DEADLINE : 0,
		                               .waiter = waiter,
		                               .finish = finish_watch,
		                               .context = handle->file });
}

uint64_t handle_seen(const struct handle *handle)
{
	return handle->seen;
}

void handle_catch_up(struct handle *handle)
{
	handle->seen = handle->file->generation;
}

void handle_note_modified(struct handle *handle, uint64_t grant)
{
	uint64_t pending = handle->file->mtime.prev ? handle->file->mtime.grant : grant;

	/* Guests' writes are noted in no order. 0 counts for the newest. */
	handle->file->mtime.grant = pending && grant ? MAX(pending, grant) : 0;
	calls_note_modified(handle->file->peer->calls, &handle->file->mtime);
}

bool handle_has_pending_mtime(const struct handle *handle)
{
	return handle->write && handle->file->mtime.prev;
}

static void give_up_grant(struct peer *peer, uint64_t node, uint64_t grant)
{
	calls_send_mtimes(peer->calls);
	link_send(peer->link, &(struct request){ OP_RECALLED, .recalled = { node, grant } });
}

void handle_answer_recall(struct handle *handle)
{
	uint64_t grant = layout_take_recalled(handle->file->layout);

	if (grant)
		give_up_grant(handle->file->peer, handle_node(handle), grant);
}

void files_recall(struct files *files, uint64_t node, uint64_t grant)
{
	struct file *file = file_find(files, node);

	loop_expect_event(files->peer->loop);
	if (file) {
		layout_recall(file->layout, grant);
		handle_answer_recall(file->handles);
	} else {
		give_up_grant(files->peer, node, grant);
	}
}

void files_void_layouts(struct files *files)
{
	for (struct file *file = files->by_node; file; file = file->hh.next)
		layout_void(file->layout);
}

void files_lose_locks(struct files *files)
{
	for (struct file *file = files->by_node; file; file = file->hh.next)
		if (lock_owners_lose(&file->lock_owners))
			file->lost_before = files->next_handle;
}

void files_open_again(struct files *files)
{
	for (struct file *file = files->by_node; file; file = file->hh.next) {
		struct handle *handle;

		DL_FOREACH(file->handles, handle)
			if (file->restarts == files->peer->status.restarts)
				link_send(files->peer->link,
				          &(struct request){ OP_OPEN,
				                             .open = { .node = handle_node(handle),
				                                       .write = handle->write,
				                                       .again = true } });
	}
}

struct files *files_create(struct peer *peer)
{
	struct files *files = calloc(1, sizeof(*files));

	if (files)
		files->peer = peer;
	return files;
}

void files_destroy(struct files *files)
{
	while (files && files->by_node) {
		struct handle *handle, *next;

		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		DL_FOREACH_SAFE(files->by_node->handles, handle, next)
			free(handle);
		file_free(files->by_node);
	}
	free(files);
}
