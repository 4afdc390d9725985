#include "tools/common/head.h"

#include "config/hostlist.h"
#include "fabric/base/address.h"
#include "fabric/volume/volume.h"

#include <errno.h>
#include <stdlib.h>

static int use_list(struct server *server, const char *list, bool starts, struct error *error)
{
	struct hostlist members;
	int status = hostlist_expand(&members, list, error);
	struct address *addresses = status ? NULL : calloc(members.count, sizeof(*addresses));

	if (!status && !addresses)
		status = fail(error, -ENOMEM, "out of memory");
	for (size_t i = 0; i < members.count && !status; i++)
		status = address_parse(members.items[i], &addresses[i], error);
	if (!status && starts)
		status = server_take_over(server, addresses, members.count, error);
	if (!status)
		status = volume_set_members(server_volume(server), addresses, members.count, error);
	free(addresses);
	hostlist_free(&members);
	return status;
}

int head_start(struct server *server, const char *list, struct error *error)
{
	return use_list(server, list, true, error);
}

int head_set_members(struct server *server, const char *list, struct error *error)
{
	return use_list(server, list, false, error);
}
