#include "tools/common/head.h"

#include "config/hostlist.h"
#include "fabric/base/address.h"

#include <errno.h>

#define LOOK_INTERVAL (5 * MILLISECOND)

struct awaiting {
	struct volume *volume;
	uint64_t deadline;
	struct timer timer;
};

int head_add_members(struct volume *volume, const char *list, struct error *error)
{
	struct hostlist members;
	struct address address;
	int status = hostlist_expand(&members, list, error);

	for (size_t i = 0; i < members.count && !status; i++)
		status = address_parse(members.items[i], &address, error)
		                 ?: volume_add_member(volume, &address, error);
	hostlist_free(&members);
	return status;
}

static void look(void *context)
{
	struct awaiting *awaiting = context;
	struct space space;

	volume_count_members(awaiting->volume, &space);
	if (space.members_up == space.members || clock_now() > awaiting->deadline)
		loop_stop(awaiting->timer.loop);
	else
		timer_start(&awaiting->timer, LOOK_INTERVAL);
}

int head_await_members(struct volume *volume, struct loop *loop, uint64_t time, struct error *error)
{
	struct awaiting awaiting = { volume, .deadline = clock_now() + time };
	struct member_entry entry;
	bool any = false;

	timer_init(&awaiting.timer, loop, look, &awaiting);
	timer_start(&awaiting.timer, 0);
	loop_run(loop);
	timer_stop(&awaiting.timer);
	for (uint64_t number = 1; volume_describe(volume, number, &entry); number++) {
		any |= entry.state == MEMBER_UP;
		if (entry.state == MEMBER_JOINING)
			log_print(&loop->log, LOG_WARNING, "member %s has not joined: %s",
			          entry.address, entry.problem);
	}
	return any ? 0 : fail(error, -EHOSTDOWN, "no member has joined the volume");
}
