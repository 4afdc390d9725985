#include "fabric/transport/pinning.h"

#include "fabric/base/memory.h"
#include "fabric/transport/driver.h"

#include <errno.h>
#include <inttypes.h>

uint64_t pinning_room(const struct network *network, size_t connections)
{
	uint64_t room = memory_lock_limit(), copies = 0;

	for (size_t i = 0; i < network_count(network); i++) {
		uint64_t each = network_choice(network, i)->info.endpoint_pinned;

		room -= MIN(room, connections * each * network_width(network, i));
		copies += each ? network_width(network, i) : 0;
	}
	return room / MAX(copies, 1);
}

/* The kernel charges the same pages again for each rail that registers them. */
static uint64_t need_of(const struct transport *transport, size_t width,
                        const struct pinning *pinning)
{
	return width * (pinning->buffers + pinning->pool + pinning->staging +
	                pinning->connections * transport->info.endpoint_pinned);
}

static void add_part(struct error *text, const char *name, uint64_t size)
{
	if (size)
		error_format(text, "%s%" PRIu64 " for %s, ", text->text, howmany(size, KIB), name);
}

/* `taken` is what better choices need. */
static void describe(struct error *text, const struct transport *transport, size_t width,
                     const struct pinning *pinning, uint64_t taken)
{
	error_format(text, "%s needs a memlock limit (ulimit -l) of %" PRIu64 " KiB (",
	             transport->info.name,
	             howmany(taken + need_of(transport, width, pinning), KIB));
	add_part(text, "other providers", taken);
	if (width > 1)
		error_format(text, "%son each of %zu cards or lanes, ", text->text, width);
	add_part(text, "buffers", pinning->buffers);
	add_part(text, "the pool", pinning->pool);
	add_part(text, "staging", pinning->staging);
	error_format(text, "%s%" PRIu64 " for each connection)", text->text,
	             transport->info.endpoint_pinned / KIB);
}

/* A peer's clients must not take what its pool will need later. */
static void start_budget(struct network *network, const struct pinning *pinning, uint64_t limit)
{
	struct pin_budget *budget = network_budget(network);

	*budget = (struct pin_budget){ pinning->buffers + pinning->pool + pinning->staging,
		                       pinning->connections, limit, limit, .cards = 0 };
	for (size_t i = 0; i < network_count(network); i++) {
		for (size_t rail = 0; network_choice(network, i)->info.endpoint_pinned &&
		                      rail < network_width(network, i);
		     rail++) {
			network_rail(network, i, rail)->budget = budget;
			budget->left -= budget->each_card;
			budget->cards++;
		}
	}
}

int pinning_claim(struct network *network, const struct pinning *pinning, const struct log *log,
                  struct error *error)
{
	uint64_t limit = memory_lock_limit(), taken = 0;
	struct error causes = { "" }, need;

	for (size_t i = 0; i < network_count(network);) {
		const struct transport *transport = network_choice(network, i);
		size_t width = network_width(network, i);

		if (!transport->info.endpoint_pinned) {
			i++;
			continue;
		}
		describe(&need, transport, width, pinning, taken);
		if (need_of(transport, width, pinning) <= limit - taken) {
			log_print(log, LOG_INFO, "%s", need.text);
			taken += need_of(transport, width, pinning);
			i++;
		} else {
			error_format(&causes, "%s%s%s, and has %" PRIu64 " KiB", causes.text,
			             *causes.text ? "; " : "", need.text, limit / KIB);
			network_drop(network, i);
		}
	}

	if (!network_count(network))
		return fail(error, -ENOMEM, "%s", causes.text);
	if (*causes.text)
		log_print(log, LOG_WARNING, "%s; going on with %s", causes.text,
		          network_choice(network, 0)->info.name);
	start_budget(network, pinning, limit);
	return 0;
}

int pinning_check_growth(struct network *network, uint64_t size, struct error *error)
{
	const struct pin_budget *budget = network_budget(network);
	uint64_t need = budget->limit - budget->left + budget->cards * size;
	uint64_t limit = memory_lock_limit();

	if (!size || !budget->cards)
		return 0;
	for (size_t i = 0; i < network_count(network); i++)
		need += budget->connections * network_width(network, i) *
		        network_choice(network, i)->info.endpoint_pinned;
	if (need <= limit)
		return 0;
	return fail(error, -ENOMEM,
	            "needs a memlock limit (ulimit -l) of %" PRIu64
	            " KiB, and the peer has %" PRIu64 " KiB",
	            howmany(need, KIB), limit / KIB);
}

void pinning_grow(struct network *network, uint64_t size)
{
	struct pin_budget *budget = network_budget(network);
	uint64_t taken = budget->limit - budget->left + budget->cards * size;

	budget->each_card += size;
	budget->limit = MAX(budget->limit, memory_lock_limit());
	budget->left = budget->limit - taken;
}

int pinning_add_card(struct transport *card, struct pin_budget *budget, struct error *error)
{
	uint64_t need = budget->each_card + budget->connections * card->info.endpoint_pinned;

	if (need > budget->left)
		return fail(error, -ENOMEM,
		            "%s needs %" PRIu64 " KiB more of the memlock limit (ulimit -l) to use "
		            "%s too",
		            card->info.name, howmany(need - budget->left, KIB), card->info.domain);
	budget->left -= budget->each_card;
	budget->cards++;
	card->budget = budget;
	return 0;
}

void pinning_remove_endpoint(const struct transport *transport)
{
	if (transport->target && transport->budget)
		transport->budget->left += transport->info.endpoint_pinned;
}

int pinning_add_endpoint(const struct transport *transport, struct error *error)
{
	if (!transport->target || !transport->budget)
		return 0;
	if (transport->budget->left >= transport->info.endpoint_pinned) {
		transport->budget->left -= transport->info.endpoint_pinned;
		return 0;
	}
	return fail(error, -ENOMEM,
	            "the peer's memlock limit (ulimit -l) has no room for connection %zu on %s: "
	            "each needs %" PRIu64 " KiB",
	            transport->endpoint_count + 1, transport->info.name,
	            transport->info.endpoint_pinned / KIB);
}
