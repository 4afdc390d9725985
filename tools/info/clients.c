/* A peer's other clients, with what they have open and locked. */
#include "tools/info/output.h"

#include <errno.h>

static void put_lock(struct output *output, size_t index, const struct lock_range *lock)
{
	enum fact_type ranged = lock->flock ? FACT_ABSENT : FACT_GAUGE;
	char name[NUMBER_SIZE];
	const struct section section = {
		number_text(name, index + 1),
		{
			{ "kind", FACT_TEXT, .text = lock->flock ? "flock" : "fcntl" },
			{ "exclusive", FACT_FLAG, .number = lock->type == LOCK_TYPE_EXCLUSIVE },
			{ "first", ranged, .number = lock->first },
			{ "last", ranged, .number = lock->last },
			{ "pid", lock->pid ? FACT_GAUGE : FACT_ABSENT, .number = lock->pid },
		}
	};

	output_item(output, "locks", "lock", &section);
}

static void put_file(struct output *output, const struct open_entry *file)
{
	char name[NUMBER_SIZE];
	const struct section section = {
		number_text(name, file->cookie),
		{
			{ "path", FACT_TEXT, .text = file->path },
			{ "unlinked", FACT_FLAG, .number = file->unlinked },
			{ "bytes", FACT_GAUGE, .number = file->bytes },
			{ "readers", FACT_GAUGE, .number = file->readers },
			{ "writers", FACT_GAUGE, .number = file->writers },
			{ "lock_count", FACT_GAUGE, .number = file->lock_count },
		}
	};
	struct output item = output_item(output, "files", "file", &section);

	output_list(&item, "locks");
	for (size_t i = 0; i < MIN(file->lock_count, OPEN_ENTRY_LOCKS_MAX); i++)
		put_lock(&item, i, &file->locks[i]);
}

static int put_client(struct output *output, struct dmafs_peer *peer,
                      const struct client_entry *client)
{
	char name[NUMBER_SIZE];
	const struct section section = {
		number_text(name, client->number),
		{
			{ "address", FACT_TEXT, .text = client->address },
			{ "host", *client->host ? FACT_TEXT : FACT_ABSENT, .text = client->host },
			{ "program", *client->program ? FACT_TEXT : FACT_ABSENT,
		          .text = client->program },
			{ "pid", client->pid ? FACT_GAUGE : FACT_ABSENT, .number = client->pid },
			{ "may_write", FACT_FLAG, .number = client->may_write },
			{ "connected", FACT_FLAG, .number = client->connected },
			{ "open_count", FACT_GAUGE, .number = client->opens },
			{ "lock_count", FACT_GAUGE, .number = client->locks },
		}
	};
	struct output item = output_item(output, "clients", "client", &section);
	struct open_list list = { .count = client->opens };
	int status = 0;

	output_list(&item, "files");
	for (uint64_t after = 0; list.count && !status; open_list_free(list)) {
		status = library_list_opens(peer, client->number, after, &list);
		for (size_t i = 0; i < list.count; after = list.items[i++].cookie)
			put_file(&item, &list.items[i]);
	}
	return status;
}

int output_clients(struct output *output, struct dmafs_peer *peer)
{
	struct client_list list;
	int status = library_list_clients(peer, 0, &list);

	/* An older peer cannot tell, and none tells a holder of the read key. */
	if (status == -EOPNOTSUPP || status == -EACCES)
		return 0;
	output_list(output, "clients");
	while (!status && list.count) {
		uint64_t last = list.items[list.count - 1].number;

		for (size_t i = 0; i < list.count && !status; i++)
			status = put_client(output, peer, &list.items[i]);
		free(list.items);
		if (!status)
			status = library_list_clients(peer, last, &list);
	}
	return status;
}
