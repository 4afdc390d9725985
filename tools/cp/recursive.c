/* dmafs cp -r */
#include "tools/cp/cp.h"
#include "tools/tree/tree.h"

static void show(void *progress, uint64_t moved)
{
	progress_update(progress, moved);
}

int copy_tree(struct link *link, const struct end *source, const struct end *target,
              struct error *error)
{
	struct tree_copy copy = { link->client,
		                  { source->peer, .top = source->path },
		                  { target->peer, .top = target->path } };
	struct progress progress;
	struct plan plan = { 0 };
	int status = plan_make(&plan, &copy, error) ?: plan_prepare(&plan, &copy, error);

	progress_start(&progress, plan.bytes, true);
	if (!status)
		status = pieces_copy(&copy, plan.pieces, plan.piece_count, show, &progress, error);
	if (!status)
		progress_finish(&progress, plan.bytes);
	if (!status)
		status = plan_finish(&plan, &copy, error);
	plan_free(&plan);
	return status;
}
