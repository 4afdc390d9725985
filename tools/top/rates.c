#include "tools/top/rates.h"

#include "fabric/base/util.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static double number(const json_t *peer, const char *key)
{
	return json_number_value(json_object_get(peer, key));
}

static const char *text(const json_t *peer, const char *key)
{
	const char *value = json_string_value(json_object_get(peer, key));

	return value ? value : "";
}

static double growth(const json_t *before, const json_t *now, const char *key)
{
	return number(now, key) - number(before, key);
}

static const json_t *buckets_of(const json_t *peer, const char *key)
{
	return json_object_get(json_object_get(peer, key), "buckets");
}

static double bucket_growth(const json_t *before, const json_t *now, size_t index)
{
	return json_number_value(json_array_get(json_array_get(now, index), 1)) -
	       json_number_value(json_array_get(json_array_get(before, index), 1));
}

static double percentile(const json_t *before, const json_t *now, const char *key, double percent)
{
	const json_t *earlier = buckets_of(before, key), *later = buckets_of(now, key);
	double total = 0, seen = 0;

	for (size_t i = 0; i < json_array_size(later); i++)
		total += bucket_growth(earlier, later, i);
	for (size_t i = 0; total > 0 && i < json_array_size(later); i++) {
		const json_t *bound = json_array_get(json_array_get(later, i), 0);

		seen += bucket_growth(earlier, later, i);
		if (100 * seen >= percent * total)
			return json_is_number(bound) ? json_number_value(bound) : INFINITY;
	}
	return NAN;
}

/* A peer that was dropped and added, or a mount that was made again, counts from zero. */
static bool has_started_over(const json_t *before, const json_t *now)
{
	static const char *const keys[] = { "reads", "writes", "read_bytes", "written_bytes" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (growth(before, now, keys[i]) < 0)
			return true;
	return false;
}

static void measure(double *figures, const json_t *before, const json_t *now, double seconds)
{
	figures[FIGURE_READ_RATE] = growth(before, now, "read_bytes") / seconds;
	figures[FIGURE_WRITE_RATE] = growth(before, now, "written_bytes") / seconds;
	figures[FIGURE_TRANSFER_RATE] =
		(growth(before, now, "reads") + growth(before, now, "writes")) / seconds;
	figures[FIGURE_READ_MEDIAN] = percentile(before, now, "read_latency", 50);
	figures[FIGURE_READ_TAIL] = percentile(before, now, "read_latency", 99);
	figures[FIGURE_WRITE_MEDIAN] = percentile(before, now, "write_latency", 50);
	figures[FIGURE_WRITE_TAIL] = percentile(before, now, "write_latency", 99);
	figures[FIGURE_ERRORS] = number(now, "errors");
	figures[FIGURE_RECONNECTS] = number(now, "reconnects");
}

struct peer_rates *top_rates(const json_t *before, const json_t *now, double seconds, size_t *count)
{
	const json_t *peers = json_object_get(now, "peers");
	struct peer_rates *rates = calloc(json_array_size(peers) + 1, sizeof(*rates));
	json_t *by_name = json_object(), *peer;
	size_t index;

	json_array_foreach(json_object_get(before, "peers"), index, peer)
		json_object_set(by_name, text(peer, "name"), peer);
	*count = rates ? json_array_size(peers) : 0;
	for (size_t i = 0; i < *count; i++) {
		const json_t *later = json_array_get(peers, i);
		const json_t *earlier =
			before ? json_object_get(by_name, text(later, "name")) : later;

		rates[i] = (struct peer_rates){
			.name = text(later, "name"),
			.state = text(later, "state"),
			.last_error = text(later, "last_error"),
			.up = !strcmp(text(later, "state"), "up"),
			.position = i,
		};
		if (*text(later, "repair") && strcmp(text(later, "repair"), "none") != 0) {
			rates[i].repair = text(later, "repair");
			rates[i].to_repair = number(later, "bytes_to_repair");
			rates[i].repair_rate =
				before && earlier
					? fmax(growth(earlier, later, "bytes_repaired"), 0) /
						  seconds
					: 0;
		}
		measure(rates[i].figures, has_started_over(earlier, later) ? NULL : earlier, later,
		        before ? seconds : NAN);
	}
	json_decref(by_name);
	return rates;
}

size_t top_lane_rates(const json_t *before, const json_t *now, double seconds,
                      struct lane_rates *lanes, size_t room)
{
	size_t count = MIN(json_array_size(json_object_get(now, "lanes")), room);

	for (size_t i = 0; i < count; i++) {
		const json_t *earlier = json_array_get(json_object_get(before, "lanes"), i);
		const json_t *later = json_array_get(json_object_get(now, "lanes"), i);
		double time = earlier && !has_started_over(earlier, later) ? seconds : NAN;

		lanes[i] = (struct lane_rates){
			text(later, "name"),
			text(later, "domain"),
			number(later, "paths"),
			number(later, "paths_up"),
			growth(earlier, later, "read_bytes") / time,
			growth(earlier, later, "written_bytes") / time,
			json_object_get(later, "cpu_microseconds")
				? growth(earlier, later, "cpu_microseconds") / 1e6 / time
				: NAN,
		};
	}
	return count;
}
