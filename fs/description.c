#include "fs/description.h"

#include <stdlib.h>
#include <string.h>

#define TRANSPORT_FACTS 6

#define TEXT(name, value) .key = (name), .type = FACT_TEXT, .text = (value)
#define NUMBER(name, kind, value) .key = (name), .type = (kind), .number = (value)
#define LATENCY(name, value) .key = (name), .type = FACT_LATENCY, .latency = (value)
#define METRIC(name, meaning) .metric = (name), .help = (meaning)

static struct fact *put(struct fact *at, const struct fact *facts, size_t count)
{
	return mempcpy(at, facts, count * sizeof(*facts));
}

/* Without a transport they are absent, but keep their places. */
static struct fact *put_transport(struct fact *at, const struct transport_info *transport)
{
	static const struct transport_info none;
	const struct transport_info *info = transport ? transport : &none;
	struct fact facts[TRANSPORT_FACTS] = {
		{ TEXT("provider", info->provider), .label = true },
		{ NUMBER("addr_format", FACT_GAUGE, info->address_format) },
		{ TEXT("mr_mode", info->mr_mode) },
		{ TEXT("caps", info->caps) },
		{ NUMBER("requires_local_mr", FACT_FLAG, info->requires_local_mr) },
		{ NUMBER("uses_virtual_addressing", FACT_FLAG, info->uses_virtual_addressing) },
	};

	for (size_t i = 0; !transport && i < ARRAY_SIZE(facts); i++)
		facts[i].type = FACT_ABSENT;
	return put(at, facts, ARRAY_SIZE(facts));
}

struct section describe_transport(const struct transport_info *transport)
{
	struct section section = { 0 };

	put_transport(section.facts, transport);
	return section;
}

static void describe_self(struct section *section, const struct transport_info *transport,
                          const char *cards, const struct mount_settings *settings)
{
	const struct fact facts[] = {
		{ TEXT("version", DMAFS_VERSION), .label = true },
		{ TEXT("transport_version", transport->version) },
		{ TEXT("fabric", transport->fabric) },
		{ TEXT("domain", cards ?: transport->domain) },
		{ .key = "transport_config",
		  .type = *transport->config ? FACT_TEXT : FACT_ABSENT,
		  .text = transport->config },
		{ TEXT("cache", cache_mode_name(settings->cache)) },
	};

	put(put_transport(section->facts, transport), facts, ARRAY_SIZE(facts));
}

static void describe_staging(struct section *section, const struct staging *staging)
{
	/* The slot that this very request came in does not count as in use. */
	size_t free_slots = staging->free_count + 1;
	const struct fact facts[] = {
		{ NUMBER("size", FACT_GAUGE, staging->area.size),
		  METRIC("size_bytes", "Size of the staging area.") },
		{ NUMBER("pinned", FACT_FLAG, staging->pinned),
		  METRIC("pinned", "Whether the staging area is locked in memory.") },
		{ NUMBER("slots", FACT_GAUGE, staging->count),
		  METRIC("slots", "Slots in the staging area.") },
		{ NUMBER("free", FACT_GAUGE, free_slots),
		  METRIC("free_slots", "Slots that are not in use.") },
		{ NUMBER("pending", FACT_GAUGE, staging->count - free_slots),
		  METRIC("pending_slots", "Slots that are in use.") },
	};

	put(section->facts, facts, ARRAY_SIZE(facts));
}

static void describe_peer(struct section *section, const struct peer_status *peer)
{
	enum fact_type pool = peer->space.tells_pool ? FACT_GAUGE : FACT_ABSENT;
	enum fact_type volume = peer->space.members ? FACT_GAUGE : FACT_ABSENT;
	const struct fact first[] = {
		{ NUMBER("state", FACT_STATE, peer->state), .text = peer_state_name(peer->state),
		  METRIC("state", "1 for the state that the peer is in, and 0 for the others.") },
		{ TEXT("address", peer->address.text), .label = true },
	};
	const struct fact last[] = {
		{ TEXT("last_error", *peer->last_error.text ? peer->last_error.text : "none") },
		{ NUMBER("reads", FACT_COUNTER, peer->reads),
		  METRIC("reads_total", "Reads that succeeded.") },
		{ NUMBER("writes", FACT_COUNTER, peer->writes),
		  METRIC("writes_total", "Writes that succeeded.") },
		{ NUMBER("read_bytes", FACT_COUNTER, peer->read_bytes),
		  METRIC("read_bytes_total", "Bytes read from the peer.") },
		{ NUMBER("written_bytes", FACT_COUNTER, peer->written_bytes),
		  METRIC("written_bytes_total", "Bytes written to the peer.") },
		{ NUMBER("bytes_read_directly", FACT_COUNTER, peer->direct_read_bytes),
		  METRIC("direct_read_bytes_total",
		         "Bytes that programs under dmafs run read past the mount.") },
		{ NUMBER("bytes_written_directly", FACT_COUNTER, peer->direct_written_bytes),
		  METRIC("direct_written_bytes_total",
		         "Bytes that programs under dmafs run wrote past the mount.") },
		{ NUMBER("messages", FACT_COUNTER, peer->messages),
		  METRIC("messages_total", "Control requests, not counting heartbeats.") },
		{ NUMBER("errors", FACT_COUNTER, peer->errors),
		  METRIC("errors_total", "Reads and writes that failed.") },
		{ NUMBER("reconnects", FACT_COUNTER, peer->reconnects),
		  METRIC("reconnects_total", "Connections after the first.") },
		{ NUMBER("slots", FACT_GAUGE, peer->slots),
		  METRIC("slots", "Staging slots that the peer's reads and writes hold.") },
		{ LATENCY("read_latency", &peer->read_latency),
		  METRIC("read_latency_seconds", "Time taken by the reads that succeeded.") },
		{ LATENCY("write_latency", &peer->write_latency),
		  METRIC("write_latency_seconds", "Time taken by the writes that succeeded.") },
		{ NUMBER("pool_size", pool, peer->space.pool_size),
		  METRIC("pool_size_bytes", "Size of the peer's pool, as last heard.") },
		{ NUMBER("pool_used", pool, peer->space.pool_used),
		  METRIC("pool_used_bytes",
		         "Bytes of the peer's pool that are in use, as last heard.") },
		{ NUMBER("members", volume, peer->space.members),
		  METRIC("members", "Members of the volume, as last heard.") },
		{ NUMBER("members_up", volume, peer->space.members_up),
		  METRIC("members_up", "Those of them that are up.") },
		{ NUMBER("copies", volume, peer->space.copies),
		  METRIC("copies", "Copies that the volume keeps of each byte.") },
		{ .key = "repair",
		  .type = peer->space.members ? FACT_TEXT : FACT_ABSENT,
		  .text = repair_state_name(peer->space.repair),
		  .label = true },
		{ NUMBER("bytes_to_repair", volume, peer->space.to_repair),
		  METRIC("to_repair_bytes",
		         "Bytes of the volume that have yet to be copied, as last heard.") },
		{ NUMBER("bytes_repaired", peer->space.members ? FACT_COUNTER : FACT_ABSENT,
		         peer->space.repaired),
		  METRIC("repaired_bytes_total",
		         "Bytes that the volume's present head has copied.") },
	};
	struct fact *at = put(section->facts, first, ARRAY_SIZE(first));

	_Static_assert(ARRAY_SIZE(first) + TRANSPORT_FACTS + ARRAY_SIZE(last) < FACTS_MAX,
	               "a peer has the most facts");
	section->name = peer->name;

	put(put_transport(at, peer->transport), last, ARRAY_SIZE(last));
}

static void describe_lane(struct section *section, const struct lane_text *lane)
{
	const struct rail_figures *figures = &lane->status.figures;
	const struct fact facts[] = {
		{ TEXT("domain", lane->status.domain), .label = true },
		{ NUMBER("paths", FACT_GAUGE, figures->paths),
		  METRIC("paths", "Paths to peers that the lane has.") },
		{ NUMBER("paths_up", FACT_GAUGE, figures->paths_up),
		  METRIC("paths_up", "Those of them that are up.") },
		{ NUMBER("read_bytes", FACT_COUNTER, figures->read_bytes),
		  METRIC("read_bytes_total", "Bytes read through the lane.") },
		{ NUMBER("written_bytes", FACT_COUNTER, figures->written_bytes),
		  METRIC("written_bytes_total", "Bytes written through the lane.") },
		{ NUMBER("cpu_microseconds", lane->status.processor_time ? FACT_TIME : FACT_ABSENT,
		         lane->status.processor_time / MICROSECOND),
		  METRIC("cpu_seconds_total", "Processor time of the lane's thread.") },
	};

	section->name = lane->name;
	put(section->facts, facts, ARRAY_SIZE(facts));
}

struct description *describe_mount(const struct client *client,
                                   const struct mount_settings *settings)
{
	size_t count = client_peer_count(client);
	const struct network *network = client_network(client);
	size_t lanes = network_width(network, 0) > 1 ? network_lane_count(network) : 0;
	struct description *all = calloc(1, sizeof(*all) + (count + lanes) * sizeof(*all->peers));

	if (!all)
		return NULL;
	describe_self(&all->mount, client_transport(client),
	              lanes ? network_domain_for(network, client_transport(client)) : NULL,
	              settings);
	describe_staging(&all->staging, client_staging(client));
	all->lanes = all->peers + count;
	for (; all->lane_count < lanes; all->lane_count++) {
		struct lane_text *lane = &all->lane_texts[all->lane_count];

		snprintf(lane->name, sizeof(lane->name), "%hhu", (unsigned char)all->lane_count);
		network_describe_lane(network, all->lane_count, &lane->status);
		describe_lane(&all->lanes[all->lane_count], lane);
	}
	all->peer_count = count;
	for (size_t i = 0; i < count; i++)
		describe_peer(&all->peers[i], peer_status(client_peer(client, i)));
	return all;
}

/* Each is formatted once, since a large mount's files repeat it hundreds of times. */
const char *bound_text(unsigned bucket, const char *endless)
{
	static char texts[HISTOGRAM_BUCKETS - 1][16];

	if (bucket >= ARRAY_SIZE(texts))
		return endless;
	if (!*texts[bucket])
		snprintf(texts[bucket], sizeof(*texts), "%.9g",
		         (double)histogram_bound(bucket) / SECOND);
	return texts[bucket];
}
