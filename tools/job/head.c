/* Reaching the volume's head with no mount. */
#include "tools/job/job.h"

#include "fabric/base/address.h"
#include "fabric/base/options.h"
#include "tools/common/daemon.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A replaced member has to be noticed, and that of a replaced head to time out. */
#define JOINING_TIME (30 * SECOND)
#define LOOK_US 50000
#define LINE_INTERVAL (10 * SECOND)

/* The leader may be on a login node, so the key comes from the record. */
int head_connect(struct link *link, const json_t *record, struct dmafs_peer **peer,
                 struct error *error)
{
	static const struct option_group groups[] = { { fabric_options, 0 }, { 0 } };
	int fd = memfd_create("dmafs-key", MFD_CLOEXEC), status = 0;
	struct fabric_settings fabric = { 0 };
	char key_file[32];
	struct peer_settings head = { (char *)record_text(record, "head"), .key_file = key_file };

	snprintf(key_file, sizeof(key_file), "/proc/self/fd/%d", fd);
	if (fd < 0 || dprintf(fd, "%s\n", record_text(record, "key")) < 0 || fchmod(fd, S_IRUSR))
		status = fail(error, -errno, "cannot keep the key in memory: %m");
	else if (!head.name)
		status = fail(error, -EHOSTDOWN, "the volume has no head");
	if (!status)
		status = options_init(groups, &fabric, error)
		                 ?: options_parse(groups, &fabric, record_text(record, "options"),
		                                  error);
	if (!status)
		status = address_parse(head.name, &head.address, error)
		                 ?: link_connect(link, &fabric, &head, peer, error);
	options_free(groups, &fabric);
	if (fd >= 0)
		close(fd);
	return status;
}

static const char *node_at(const struct job *job, const char *address)
{
	const char *node;
	json_t *value;

	json_object_foreach(json_object_get(job->record, "members"), node, value)
		if (!strcmp(json_string_value(value), address))
			return node;
	return NULL;
}

/* Gives -EAGAIN if one has not joined, whose node the job still has. */
static int check_members(const struct job *job, struct dmafs_peer *head, struct error *error)
{
	struct member_list list = { .count = 1 };
	int status = 0;

	for (uint64_t after = 0; list.count && !status; free(list.items)) {
		status = library_list_members(head, after, &list);
		if (status)
			error_format(error, "%s", dmafs_last_error());
		for (size_t i = 0; i < list.count && !status; after = list.items[i++].number)
			if ((list.items[i].state == MEMBER_JOINING ||
			     list.items[i].state == MEMBER_AWAY) &&
			    node_at(job, list.items[i].address))
				status = fail(
					error, -EAGAIN, "the head cannot use the member on %s: %s",
					node_at(job, list.items[i].address), list.items[i].problem);
	}
	return status;
}

int head_await_all(const struct job *job, struct error *error)
{
	uint64_t deadline = clock_now() + JOINING_TIME;
	struct link link = { 0 };
	struct dmafs_peer *head;
	int status = head_connect(&link, job->record, &head, error);

	while (!status && (status = check_members(job, head, error)) == -EAGAIN &&
	       clock_now() < deadline)
		status = usleep(LOOK_US);
	link_close(&link);
	return status;
}

int head_await_repair(const struct job *job, struct error *error)
{
	uint64_t moved_at = clock_now(), said_at = moved_at, repaired = 0;
	struct space space = { .repair = REPAIR_RUNNING };
	struct link link = { 0 };
	struct dmafs_peer *head;
	int status;

	if (record_copies(job->record) == 1)
		return 0;
	status = head_connect(&link, job->record, &head, error);
	while (!status && clock_now() < moved_at + JOINING_TIME) {
		status = library_space(head, &space);
		if (status)
			error_format(error, "%s", dmafs_last_error());
		if (space.repair != REPAIR_RUNNING)
			break;
		moved_at = space.repaired == repaired ? moved_at : clock_now();
		repaired = space.repaired;
		if (clock_now() > said_at + LINE_INTERVAL) {
			said_at = clock_now();
			log_print(&program_log, LOG_INFO, "%" PRIu64 " MiB are left to repair",
			          space.to_repair / MIB);
		}
		usleep(LOOK_US);
	}
	if (!status && space.repair != REPAIR_NONE)
		log_print(&program_log, LOG_WARNING, "%" PRIu64 " MiB have only one copy: %s",
		          howmany(space.to_repair, MIB),
		          space.repair == REPAIR_NO_ROOM ? "there is no room for another"
		                                         : "repair has stalled");
	link_close(&link);
	return status;
}
