#include "fabric/client/pacing.h"

#include "fabric/base/hash.h"

struct held_result {
	struct waiter *waiter; /* NULL once abandoned */
	size_t size;
	struct held_result *prev, *next;
};

static void give_oldest(struct pacing *pacing)
{
	struct held_result *held = pacing->held;

	DL_DELETE(pacing->held, held);
	waiter_finish(held->waiter, &(struct result){ .size = held->size });
	free(held);
}

void pacing_flush(struct pacing *pacing)
{
	timer_stop(&pacing->timer);
	while (pacing->held)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		give_oldest(pacing);
}

static bool is_crowded(const struct pacing *pacing)
{
	return pacing->count(pacing->context) >= PACED_WRITES;
}

/* One goes in each iteration of the loop, so that its next write can come before more do. */
static void go_on(void *context)
{
	struct pacing *pacing = context;
	bool crowded = is_crowded(pacing);

	if (crowded && clock_now() >= pacing->last_end + PACING_PATIENCE)
		pacing_flush(pacing);
	else if (!crowded && pacing->held)
		give_oldest(pacing);
	if (pacing->held)
		timer_start(&pacing->timer, crowded ? PACING_PATIENCE : 0);
}

void pacing_init(struct pacing *pacing, struct loop *loop, unsigned (*count)(void *), void *context)
{
	*pacing = (struct pacing){ .count = count, .context = context };
	timer_init(&pacing->timer, loop, go_on, pacing);
}

static void abandon(void *held)
{
	((struct held_result *)held)->waiter = NULL;
}

bool pacing_holds(const struct pacing *pacing)
{
	return pacing->held || is_crowded(pacing);
}

void pacing_finish(struct pacing *pacing, struct waiter *waiter, size_t size)
{
	struct held_result *held = pacing_holds(pacing) ? malloc(sizeof(*held)) : NULL;

	if (!held) {
		waiter_finish(waiter, &(struct result){ .size = size });
		return;
	}
	*held = (struct held_result){ waiter, .size = size };
	waiter->abandon = abandon;
	waiter->work = held;
	DL_APPEND(pacing->held, held);
	pacing->last_end = clock_now();
	go_on(pacing);
}
