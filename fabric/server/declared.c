#include "fabric/server/declared.h"

#include "fabric/base/hash.h"
#include "fabric/base/memory.h"
#include "fabric/base/text.h"
#include "fabric/server/declared_path.h"
#include "fabric/server/leases.h"
#include "fabric/server/names.h"
#include "fabric/server/open_file.h"
#include "fabric/transport/network.h"

#include <errno.h>
#include <inttypes.h>

#define FILE_CHECK_INTERVAL (250 * MILLISECOND)

struct declared {
	const struct store *store;
	struct network *network;
	uint64_t memory;    /* that was available at the start */
	uint64_t allocated; /* by all buffers */
	struct declared_buffer *by_node, *by_tag;
	uint32_t last_tag;
	struct timer file_check;
};

struct declared_buffer {
	struct declared *all;
	struct node *node; /* which it has a reference to */
	struct buffer *buffer;
	uint64_t allocated;
	uint32_t tag;
	bool is_user_memory, withdrawn, shrunk;
	struct wait_entry withdrawal;
	UT_hash_handle by_node, by_tag;
};

static struct declared_buffer *find_tag(const struct declared *all, uint32_t tag)
{
	struct declared_buffer *found;

	HASH_FIND(by_tag, all->by_tag, &tag, sizeof(tag), found);
	return found;
}

static int register_on_rails(struct backing *backing, const struct network *network, size_t choice,
                             struct error *error)
{
	int status = 0;

	for (size_t rail = 0; rail < network_width(network, choice) && !status; rail++)
		status = backing_register(backing, network_rail(network, choice, rail), error);
	return status;
}

void declared_tag_landed(void *declared, uint32_t tag)
{
	const struct declared_buffer *found = find_tag(declared, tag);

	if (found)
		buffer_notify(found->buffer, BUFFER_WRITTEN);
}

static void forget(struct declared_buffer *buffer)
{
	struct declared *all = buffer->all;

	wait_cancel(&buffer->withdrawal);
	if (buffer->by_node.tbl)
		HASH_DELETE(by_node, all->by_node, buffer);
	if (buffer->by_tag.tbl)
		HASH_DELETE(by_tag, all->by_tag, buffer);
	all->allocated -= buffer->allocated;
	node_put(buffer->node);
	free(buffer);
}

/* With the node gone, whatever is asked of it through a descriptor gives ESTALE. */
static void continue_withdrawal(struct wait_entry *entry)
{
	struct declared_buffer *buffer = CONTAINER_OF(entry, struct declared_buffer, withdrawal);

	if (buffer_is_granted(buffer->buffer)) {
		wait_on(buffer_waiters(buffer->buffer), entry);
		return;
	}
	open_files_close_everywhere(buffer->buffer);
	forget(buffer);
}

void declared_withdraw(struct declared_buffer *buffer)
{
	buffer->withdrawn = true;
	leases_recall(tree_root(buffer->all->store->tree), NULL);
	leases_revoke(buffer->node);
	declared_path_remove(buffer->node);
	buffer_retire(buffer->buffer);
	continue_withdrawal(&buffer->withdrawal);
}

static int check_name(const struct declared *all, const char *name, struct error *error)
{
	int status = name_check(name) ?: text_check(name);

	if (!status && node_child(tree_root(all->store->tree), name))
		status = -EEXIST;
	return status ? fail(error, status, "%s", strerror(-status)) : 0;
}

/* Takes the backing. NULL: out of memory. */
static struct declared_buffer *publish(struct declared *all, const char *name,
                                       struct backing *backing)
{
	struct new_entry entry = { name,
		                   S_IFREG | (backing_traits(backing)->writable ? 0644 : 0444),
		                   OWNER_UNSET, OWNER_UNSET, .backing = backing };
	struct node *node = declared_path_create(tree_root(all->store->tree), &entry);
	struct declared_buffer *buffer = node ? malloc(sizeof(*buffer)) : NULL;
	struct error why;

	if (!buffer) {
		if (node)
			declared_path_remove(node);
		return NULL;
	}
	*buffer = (struct declared_buffer){ all, node, node_buffer(node),
		                            .tag = backing_traits(backing)->tag,
		                            .withdrawal.resume = continue_withdrawal };
	node_get(node);
	/* Nobody awaits the end of a reload, so it does not wait for the holders. */
	leases_recall(tree_root(all->store->tree), NULL);
	if (!hash_add(by_node, all->by_node, &buffer->node, sizeof(void *), buffer) ||
	    (buffer->tag &&
	     !hash_add(by_tag, all->by_tag, &buffer->tag, sizeof(buffer->tag), buffer))) {
		declared_withdraw(buffer);
		return NULL;
	}
	for (size_t i = 0; i < network_count(all->network); i++)
		if (register_on_rails(backing, all->network, i, &why))
			backing_log_bounced(&all->store->loop->log, name, &why);
	backing_publish(backing);
	return buffer;
}

/* `status` and `error` are those of making the backing, which is NULL if that failed. */
static int add(struct declared *all, const char *name, struct backing *backing, int status,
               struct declared_buffer **added, struct error *error)
{
	struct declared_buffer *buffer = backing ? publish(all, name, backing) : NULL;

	if (buffer) {
		*added = buffer;
		return 0;
	}
	return fail(error, status ?: -ENOMEM, "buffer %s: %s", name,
	            status ? error->text : "out of memory");
}

/* Pages are touched on first use, so a peer that took too much would be killed later. */
uint64_t declared_memory_left(const struct declared *declared)
{
	uint64_t promised = declared->allocated + pool_size(buffers_pool(declared->store->buffers));
	uint64_t available = memory_available(), total = MAX(declared->memory, available);

	return MIN(available, total - MIN(total, promised));
}

int declared_add(struct declared *declared, const struct buffer_settings *settings,
                 struct error *error)
{
	int status = check_name(declared, settings->name, error);
	uint64_t left = declared_memory_left(declared);
	struct declared_buffer *added = NULL;
	struct backing *backing = NULL;

	if (!status && settings->size > left)
		status =
			fail(error, -ENOMEM,
		             "%" PRIu64 " MiB is more than the %" PRIu64 " MiB of memory available",
		             settings->size / MIB, left / MIB);
	if (!status && settings->file)
		backing = backing_map_file(settings->file, settings->writable, &status, error);
	else if (!status)
		backing = backing_allocate(settings->size, settings->writable, &status, error);
	status = add(declared, settings->name, backing, status, &added, error);
	if (!added)
		return status;
	added->allocated = settings->size;
	declared->allocated += settings->size;
	if (settings->file)
		timer_ensure(&declared->file_check, FILE_CHECK_INTERVAL);
	return 0;
}

static uint32_t new_tag(struct declared *all)
{
	while (!++all->last_tag || find_tag(all, all->last_tag))
		;
	return all->last_tag;
}

int declared_add_user_memory(struct declared *declared, const char *name,
                             const struct user_memory *memory, struct declared_buffer **added,
                             struct error *error)
{
	int status = declared_path_check(tree_root(declared->store->tree), name, error);
	struct backing *backing = NULL;

	if (!status)
		backing = backing_borrow(memory, memory->reports_writes ? new_tag(declared) : 0,
		                         &status, error);
	status = add(declared, name, backing, status, added, error);
	if (!status)
		(*added)->is_user_memory = true;
	return status;
}

struct declared_buffer *declared_find(const struct declared *declared, const char *name)
{
	const struct node *node = node_child(tree_root(declared->store->tree), name);
	struct declared_buffer *found;

	HASH_FIND(by_node, declared->by_node, &node, sizeof(void *), found);
	return found;
}

uint64_t declared_length(const struct declared_buffer *buffer)
{
	return buffer_length(buffer->buffer);
}

bool declared_is_idle(const struct declared_buffer *buffer)
{
	return buffer_is_idle(buffer->buffer);
}

void declared_set_length(struct declared_buffer *buffer, uint64_t length)
{
	if (length >= buffer_length(buffer->buffer))
		buffer_extend(buffer->buffer, 0, length);
	else
		buffer_change(buffer->buffer,
		              (struct buffer_change){ .resize = true, .length = length });
}

struct generation *declared_generation(struct declared_buffer *buffer)
{
	return buffer_generation(buffer->buffer);
}

/* A transfer that met the missing pages never completes, so a recall would only wait. */
static void cut_off_users(const struct declared_buffer *buffer)
{
	log_print(&buffer->all->store->loop->log, LOG_WARNING,
	          "buffer %s: its file has shrunk, and gives errors until it has %" PRIu64
	          " bytes again",
	          node_name(buffer->node), buffer_length(buffer->buffer));
	open_files_cut_off_users(buffer->buffer, "it was using that buffer");
}

static void check_files(void *context)
{
	struct declared *all = context;

	for (struct declared_buffer *buffer = all->by_node; buffer; buffer = buffer->by_node.next) {
		bool shrunk;

		if (buffer->withdrawn || !buffer_traits(buffer->buffer)->may_shrink)
			continue;
		shrunk = backing_has_shrunk(buffer_backing(buffer->buffer));
		if (shrunk && !buffer->shrunk)
			cut_off_users(buffer);
		buffer->shrunk = shrunk;
		timer_ensure(&all->file_check, FILE_CHECK_INTERVAL);
	}
}

void declared_add_space(const struct declared *declared, struct space *space)
{
	for (const struct declared_buffer *at = declared->by_node; at; at = at->by_node.next) {
		if (at->withdrawn)
			continue;
		space->bytes += buffer_capacity(at->buffer);
		if (buffer_traits(at->buffer)->writable)
			space->free_bytes +=
				buffer_capacity(at->buffer) - buffer_length(at->buffer);
	}
}

struct declared *declared_create(const struct store *store, struct network *network,
                                 uint64_t memory)
{
	struct declared *all = malloc(sizeof(*all));

	if (all) {
		*all = (struct declared){ .store = store, .network = network, .memory = memory };
		timer_init(&all->file_check, store->loop, check_files, all);
	}
	return all;
}

void declared_withdraw_user_memory(struct declared *declared)
{
	struct declared_buffer *buffer, *next;

	if (!declared)
		return;
	HASH_ITER(by_node, declared->by_node, buffer, next)
		if (buffer->is_user_memory && !buffer->withdrawn)
			declared_withdraw(buffer);
}

void declared_destroy(struct declared *declared)
{
	if (!declared)
		return;
	while (declared->by_node)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		forget(declared->by_node);
	timer_stop(&declared->file_check);
	free(declared);
}
