#include "tools/tree/tree.h"

#include "fabric/base/array.h"
#include "tools/common/daemon.h"

#include <errno.h>
#include <search.h>
#include <string.h>

#define PIECE_SIZE (64 * MIB)

struct walk {
	struct plan *plan;
	void *shared; /* a tsearch() tree of copies of the items that have several names */
};

static int compare_identities(const void *one, const void *other)
{
	const struct item *left = one, *right = other;

	if (left->device != right->device)
		return left->device < right->device ? -1 : 1;
	return (left->inode > right->inode) - (left->inode < right->inode);
}

/* Gives the path that the file was first met by, which may be this one. NULL: out of memory. */
static const char *first_path(struct walk *walk, const struct item *item)
{
	struct item *copy = malloc(sizeof(*copy)), **found;

	if (!copy)
		return NULL;
	*copy = *item;
	found = tsearch(copy, &walk->shared, compare_identities);
	if (!found || *found != copy)
		free(copy);
	return found ? (*found)->path : NULL;
}

static bool has_data(const struct item *item)
{
	return S_ISREG(item->mode) && !item->target;
}

static int add_item(void *context, const struct item *found, struct error *error)
{
	struct walk *walk = context;
	struct plan *plan = walk->plan;
	const char *target = found->target;
	struct item *item;

	if (is_special_type(found->mode)) {
		log_print(&program_log, LOG_WARNING,
		          "%s is left out: it is a FIFO, a socket or a device", found->path);
		return 0;
	}
	item = array_grow(plan->items, plan->count, sizeof(*item));
	if (!item)
		return fail(error, -ENOMEM, "out of memory");
	plan->items = item;
	item += plan->count++;
	*item = *found;
	item->target = NULL;
	item->path = strdup(found->path);
	if (item->path && item->inode)
		target = first_path(walk, item);
	if (!item->path || (item->inode && !target) ||
	    (target && target != item->path && !(item->target = strdup(target))))
		return fail(error, -ENOMEM, "out of memory");
	plan->files += has_data(item);
	plan->bytes += has_data(item) ? item->size : 0;
	return 0;
}

int plan_make(struct plan *plan, const struct tree_copy *copy, struct error *error)
{
	char empty[] = "";
	struct item top = { .path = empty };
	struct walk walk = { plan, NULL };
	int status = side_describe(&copy->from, &top, error);

	if (!status && !S_ISDIR(top.mode))
		return fail(error, -ENOTDIR, "%.400s is not a directory", copy->from.top);
	status = status ?: add_item(&walk, &top, error);
	for (size_t i = 0; i < plan->count && !status; i++)
		if (S_ISDIR(plan->items[i].mode))
			status =
				side_list(&copy->from, plan->items[i].path, add_item, &walk, error);
	tdestroy(walk.shared, free);
	return status;
}

static int add_pieces(struct plan *plan, const struct item *item, bool fresh, struct error *error)
{
	uint64_t offset = 0;

	do {
		struct piece_of_work *pieces =
			array_grow(plan->pieces, plan->piece_count, sizeof(*pieces));

		if (!pieces)
			return fail(error, -ENOMEM, "out of memory");
		plan->pieces = pieces;
		pieces[plan->piece_count++] =
			(struct piece_of_work){ *item, offset, MIN(item->size - offset, PIECE_SIZE),
			                        fresh };
		offset += PIECE_SIZE;
	} while (offset < item->size);
	return 0;
}

/* A new file gets its length first, so that the pieces do not wait for each other to raise it. */
static int prepare_large(const struct side *to, const struct item *item, bool *fresh,
                         struct error *error)
{
	struct item blank = { item->path, NULL, S_IFREG | S_IRUSR | S_IWUSR, item->size,
		              .mtime.tv_nsec = UTIME_NOW };
	struct opened opened;
	int status = side_open(to, item, true, &opened, error) ?: side_close(&opened, error);

	*fresh = opened.created;
	return status || !*fresh ? status : side_finish(to, &blank, error);
}

int plan_prepare(struct plan *plan, const struct tree_copy *copy, struct error *error)
{
	struct item top = { .path = plan->items->path };
	struct error ignored;
	int status = 0;

	plan->keeps_top = !side_describe(&copy->to, &top, &ignored);
	for (const struct item *item = plan->items; item < plan->items + plan->count && !status;
	     item++) {
		bool fresh = false;

		if (S_ISDIR(item->mode))
			status = side_make(&copy->to, item, error);
		else if (has_data(item) && item->size > PIECE_SIZE)
			status = prepare_large(&copy->to, item, &fresh, error);
		if (!status && has_data(item))
			status = add_pieces(plan, item, fresh, error);
	}
	return status;
}

/* Symbolic links come after all else is written, so that nothing is written through one. */
int plan_finish(const struct plan *plan, const struct tree_copy *copy, struct error *error)
{
	int status = 0;

	for (const struct item *item = plan->items; item < plan->items + plan->count && !status;
	     item++)
		if (S_ISREG(item->mode) && (item->target || item->size > PIECE_SIZE))
			status = (item->target ? side_make : side_finish)(&copy->to, item, error);
	for (size_t i = plan->count; i > plan->keeps_top && !status; i--) {
		const struct item *item = &plan->items[i - 1];

		if (!S_ISREG(item->mode))
			status = (item->target ? side_make : side_finish)(&copy->to, item, error);
	}
	return status;
}

void plan_free(struct plan *plan)
{
	for (size_t i = 0; i < plan->count; i++) {
		free(plan->items[i].path);
		free(plan->items[i].target);
	}
	free(plan->items);
	free(plan->pieces);
}
