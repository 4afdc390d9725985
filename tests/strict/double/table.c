/* Address vectors. */
#include "tests/strict/double/double.h"

#include <stdlib.h>
#include <string.h>

void table_introduce(const struct table *table)
{
	if (!table->domain->model->knows_initiator || !table->endpoint || !table->endpoint->enabled)
		return;
	for (size_t i = 0; i < table->count; i++)
		record_acquaintance(&table->endpoint->address, &table->entries[i].address);
}

static int insert(struct fid_av *fid, const void *name, size_t count, fi_addr_t *index,
                  uint64_t flags, void *context UNUSED)
{
	struct table *table = (struct table *)fid;
	struct sockaddr_in socket = { .sin_family = AF_INET };
	struct entry entry;

	require(count == 1 && !flags, "only the plain insertion of one address is modelled");
	memcpy(&entry.address, name, sizeof(entry.address));
	socket.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	socket.sin_port = entry.address.port;
	if (entry.address.family != AF_INET ||
	    entry.address.host.s_addr != socket.sin_addr.s_addr ||
	    fi_av_insert(table->tcp, &socket, 1, &entry.tcp, 0, NULL) != 1)
		return 0;

	table->entries = reallocarray(table->entries, table->count + 1, sizeof(entry));
	require(table->entries, "out of memory");
	if (index)
		*index = table->count;
	table->entries[table->count++] = entry;
	table_introduce(table);
	return 1;
}

static int close_table(struct fid *fid)
{
	struct table *table = (struct table *)fid;

	object_close(&table->object);
	fi_close(&table->tcp->fid);
	free(table->entries);
	free(table);
	return 0;
}

int table_open(struct fid_domain *fid, struct fi_av_attr *attributes, struct fid_av **opened,
               void *context)
{
	static struct fi_ops base = { .size = sizeof(base), .close = close_table };
	static struct fi_ops_av ops = { .size = sizeof(ops), .insert = insert };
	struct table *table = allocate(sizeof(*table));
	int status;

	table->fid = (struct fid_av){ { FI_CLASS_AV, context, &base }, &ops };
	table->domain = (struct domain *)fid;
	status = fi_av_open(table->domain->tcp, attributes, &table->tcp, NULL);
	if (status) {
		free(table);
		return status;
	}
	object_open(&table->object, "address vector", &table->domain->object);
	*opened = &table->fid;
	return 0;
}
