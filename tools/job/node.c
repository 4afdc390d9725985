/* The tasks of a job. Each daemon is `dmafs serve` or `dmafs mount`, run in this process. */
#include "tools/job/job.h"

#include "fabric/base/address.h"
#include "tools/commands.h"
#include "tools/common/mount_table.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define END_TIME (20 * SECOND)
#define END_LOOK_US 10000

/* A process is one task. */
static struct {
	const char *role, *mountpoint;
	json_t *record;
	struct state state;
	int log;
	bool announced;
} task;

/* Others reach a daemon by the name of its host, as they would an MPI rank. */
static json_t *address_for_others(const char *listening)
{
	char host[HOST_NAME_MAX + 1] = "";

	if (!is_in_slurm() || *listening == '/')
		return json_string(*listening == '/' ? "" : listening);
	gethostname(host, sizeof(host));
	return json_sprintf("%s%s", host, strrchr(listening, ':'));
}

/* From here on nobody reads what we print. */
static void announce(const char *where)
{
	json_t *address = address_for_others(where);
	struct error ignored;

	state_write(&task.state, task.role, address, &ignored);
	say_ready(address);
	task.announced = true;
	dup2(task.log, STDOUT_FILENO);
	dup2(task.log, STDERR_FILENO);
}

static int run_command(enum command command, const char *first, const char *second,
                       struct error *error)
{
	char *options = NULL;
	struct config config;
	int status;

	if (asprintf(&options, "%s,key_file=%s", record_text(task.record, "options"),
	             task.state.key) < 0)
		return fail(error, -ENOMEM, "out of memory");
	status = config_load(
		&config, command, 6,
		(char **)(const char *[]){ "job", "-o", options,
	                                   command == COMMAND_MOUNT ? "-fopeer_root" : "-o", first,
	                                   second, NULL },
		error);
	config.announce = announce;
	if (!status)
		status = (command == COMMAND_MOUNT ? command_mount : command_serve)(&config, error);
	config_free(&config);
	free(options);
	return status;
}

/* One that replaces another on its node takes its port, where the rest are looking for it. */
static int serve(const char *former, unsigned copies, const char *flag, struct error *error)
{
	json_t *here = address_for_others("127.0.0.1:");
	bool stays = former && here &&
	             !strncmp(former, json_string_value(here), json_string_length(here));
	char options[64];

	json_decref(here);
	snprintf(options, sizeof(options), "copies=%u,listen=%s%s", copies,
	         is_in_slurm() ? "0.0.0.0" : "127.0.0.1", stays ? strrchr(former, ':') : ":0");
	return run_command(COMMAND_SERVE, options, flag, error);
}

static int be_member(struct error *error)
{
	char pool[64];

	snprintf(pool, sizeof(pool), "--pool=%lld",
	         json_integer_value(json_object_get(task.record, "pool")));
	return serve(record_text(json_object_get(task.record, "members"), this_node()), 1, pool,
	             error);
}

static int be_head(struct error *error)
{
	const char *node, *joint = "--volume=";
	char *flag = NULL;
	json_t *address;
	size_t size;
	FILE *list = open_memstream(&flag, &size);
	int status;

	if (!list)
		return fail(error, -ENOMEM, "out of memory");
	json_object_foreach(json_object_get(task.record, "members"), node, address) {
		fprintf(list, "%s%s", joint, json_string_value(address));
		joint = ",";
	}
	status = fclose(list) ? fail(error, -ENOMEM, "out of memory")
	                      : serve(record_text(task.record, "head"), record_copies(task.record),
	                              flag, error);
	free(flag);
	return status;
}

static bool is_mounted(void)
{
	char path[PATH_MAX];
	struct error ignored;

	return !mount_table_find(task.mountpoint, path, &ignored);
}

/* No daemon of ours is running, so one that answers there is somebody else's. */
static int remove_dead_mount(struct error *error)
{
	struct statx root;

	if (!is_mounted())
		return 0;
	if (!statx(AT_FDCWD, task.mountpoint, AT_STATX_FORCE_SYNC, STATX_TYPE, &root) ||
	    errno != ENOTCONN)
		return fail(error, -EBUSY, "%s is another mount of dmafs", task.mountpoint);
	return mount_table_unmount(task.mountpoint, true, error);
}

static int be_mount(struct error *error)
{
	char peer[sizeof(struct address_text) + sizeof("scratch=")];
	int status;

	snprintf(peer, sizeof(peer), "scratch=%s", record_text(task.record, "head"));
	status = run_command(COMMAND_MOUNT, peer, task.mountpoint, error);
	if (status && access("/dev/fuse", R_OK | W_OK))
		error_format(error, "this user may not mount, because of /dev/fuse: %m");
	if (status == -EIO)
		error_format(error, "%s; --no-mount gives a volume for the library and dmafs cp",
		             error->text);
	return status;
}

/* With no mount, the directory shows where the key is. */
static int show_key(struct error *error)
{
	char link[PATH_MAX + sizeof("/key")];

	snprintf(link, sizeof(link), "%s/key", task.mountpoint);
	if (symlink(task.state.key, link) && errno != EEXIST)
		return fail(error, -errno, "cannot make %s: %m", link);
	say_ready(json_string(""));
	return 0;
}

/* Returns with `log` set if the daemon is ours to run, and else has answered for it. */
static int claim(struct error *error)
{
	bool mounts = !strcmp(task.role, ROLE_MOUNT);
	int status = state_keep_record(&task.state, task.record, error);

	if (!status && state_holder(&task.state, task.role)) {
		say_ready(json_pack("{so?}", "running", state_read(&task.state, task.role)));
		return 0;
	}
	if (!status && mounts)
		status = remove_dead_mount(error)
		                 ?: state_make_mountpoint(&task.state, task.mountpoint, error);
	if (status)
		return status;
	if (mounts && !json_is_true(json_object_get(task.record, "mounted")))
		return show_key(error);
	task.log = state_claim(&task.state, task.role, error);
	return MIN(task.log, 0);
}

static int run_daemon(int (*be)(struct error *error), struct error *error)
{
	int status = state_open(&task.state, task.mountpoint, true, error);
	struct error ignored;

	if (status)
		return status;
	status = claim(error);
	if (task.log > 0) {
		close(task.state.fd);
		status = be(error);
		/* We may be ended a second time, and the key has to go. */
		signal(SIGTERM, SIG_IGN);
		if (state_open(&task.state, task.mountpoint, false, &ignored))
			return status;
		fcntl(task.log, F_OFD_SETLK, &(struct flock){ .l_type = F_UNLCK });
	}
	state_close(&task.state, task.mountpoint);
	return status;
}

static int report(struct error *error)
{
	int status = state_open(&task.state, task.mountpoint, false, error);
	json_t *record = NULL;

	if (status && status != -ENOENT)
		return status;
	if (!status && state_has_daemon(&task.state))
		record = state_read(&task.state, "record");
	say_ready(record ?: json_null());
	if (!status)
		close(task.state.fd);
	return 0;
}

/* Each daemon takes the directory's lock as it ends, so we have that only for a moment. */
static void end_daemon(const char *role)
{
	uint64_t deadline = clock_now() + END_TIME;
	struct error ignored;

	for (bool told = false; !state_open(&task.state, task.mountpoint, false, &ignored);
	     told = true) {
		pid_t holder = state_holder(&task.state, role);

		if (holder && (!told || clock_now() > deadline)) {
			kill(holder, told ? SIGKILL : SIGTERM);
			kill(holder, SIGCONT);
		}
		close(task.state.fd);
		if (!holder || clock_now() > deadline + END_TIME)
			return;
		usleep(END_LOOK_US);
	}
}

static int end(struct error *error)
{
	struct error ignored;
	int status;

	end_daemon(ROLE_MOUNT);
	remove_dead_mount(&ignored);
	end_daemon(ROLE_HEAD);
	end_daemon(ROLE_MEMBER);
	status = state_open(&task.state, task.mountpoint, false, error);
	if (!status)
		state_close(&task.state, task.mountpoint);
	if (status && status != -ENOENT)
		return status;
	say_ready(json_boolean(!status));
	return 0;
}

static int copy(struct error *error)
{
	return staging_work(task.record, task.mountpoint, error);
}

int node_run(const char *role, const char *mountpoint, struct error *error)
{
	static const struct {
		const char *name;
		int (*run)(struct error *error);
		bool is_daemon;
	} roles[] = {
		{ ROLE_MEMBER, be_member, true }, { ROLE_HEAD, be_head, true },
		{ ROLE_MOUNT, be_mount, true },   { ROLE_REPORT, report, false },
		{ ROLE_COPY, copy, false },       { ROLE_END, end, false },
	};
	size_t index = 0;
	int status;

	while (index < ARRAY_SIZE(roles) && strcmp(roles[index].name, role) != 0)
		index++;
	if (index == ARRAY_SIZE(roles))
		return fail(error, EXIT_WRONG_CALL, "\"%.80s\" is neither start nor stop", role);
	task.role = role;
	task.mountpoint = mountpoint;
	task.record = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL);
	if (!task.record)
		status = fail(error, -EINVAL, "%s is only for dmafs job itself", role);
	else
		status = roles[index].is_daemon ? run_daemon(roles[index].run, error)
		                                : roles[index].run(error);
	if (status && !task.announced)
		say_failed(error->text);
	json_decref(task.record);
	return status;
}
