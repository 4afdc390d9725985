#include "fabric/server/guests.h"

#include "fabric/base/hash.h"

#include <errno.h>

#define INVITATIONS_MAX 4096 /* of one connection */

struct invitation {
	uint64_t pass;
	struct caller *host;
	struct caller *guest;           /* or NULL */
	struct invitation *prev, *next; /* of the host */
	UT_hash_handle hh;
};

static struct invitation *find(const struct callers *all, uint64_t pass)
{
	struct invitation *invitation;

	HASH_FIND(hh, all->invitations, &pass, sizeof(pass), invitation);
	return invitation;
}

static void withdraw(struct invitation *invitation)
{
	struct caller *host = invitation->host;

	if (invitation->guest)
		invitation->guest->cut_off(invitation->guest);
	HASH_DEL(host->all->invitations, invitation);
	DL_DELETE(host->invitations, invitation);
	host->invitation_count--;
	free(invitation);
}

int serve_invite(struct task *task, const struct invite_request *request,
                 struct invite_reply *reply UNUSED)
{
	struct caller *host = task->caller;
	struct invitation *invitation;

	if (host->client->guest || !request->pass || find(host->all, request->pass))
		return -EINVAL;
	if (host->invitation_count == INVITATIONS_MAX)
		return -ENFILE;
	invitation = malloc(sizeof(*invitation));
	if (!invitation)
		return -ENOMEM;
	*invitation = (struct invitation){ request->pass, .host = host };
	if (!hash_add(hh, host->all->invitations, &invitation->pass, sizeof(uint64_t),
	              invitation)) {
		free(invitation);
		return -ENOMEM;
	}
	DL_APPEND(host->invitations, invitation);
	host->invitation_count++;
	return 0;
}

int serve_dismiss(struct task *task, const struct dismiss_request *request,
                  struct dismiss_reply *reply UNUSED)
{
	struct invitation *invitation = find(task->caller->all, request->pass);

	if (invitation && invitation->host == task->caller)
		withdraw(invitation);
	return task_await_fences(task);
}

bool guest_admit(struct caller *caller, uint64_t pass)
{
	struct invitation *invitation = find(caller->all, pass);

	if (!invitation || invitation->guest)
		return false;
	invitation->guest = caller;
	caller->invited_by = invitation;
	return true;
}

void guests_dismiss_all(struct caller *host)
{
	while (host->invitations)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		withdraw(host->invitations);
}

void guest_leave(struct caller *caller)
{
	if (caller->invited_by)
		caller->invited_by->guest = NULL;
	caller->invited_by = NULL;
}

const struct caller *guest_host(const struct caller *caller)
{
	return caller->invited_by ? caller->invited_by->host : NULL;
}
