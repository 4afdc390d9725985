/* dmafs job start and stop. */
#include "tools/job/job.h"

#include "fabric/base/bytes.h"
#include "tools/commands.h"
#include "tools/common/daemon.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* It does not look at the path, where there may be a dead mount, or nothing yet. */
static int make_absolute(const char *typed, char path[PATH_MAX], struct error *error)
{
	char here[PATH_MAX] = "", whole[2 * PATH_MAX], *rest, *end = path;

	if (*typed != '/' && !getcwd(here, sizeof(here)))
		return fail(error, -errno, "cannot find the working directory: %m");
	if (snprintf(whole, sizeof(whole), "%s/%s", here, typed) >= PATH_MAX)
		return fail(error, -ENAMETOOLONG, "%.80s... is too long", typed);
	stpcpy(path, "/");
	for (const char *name = strtok_r(whole, "/", &rest); name;
	     name = strtok_r(NULL, "/", &rest))
		if (strcmp(name, ".") != 0)
			end = stpcpy(stpcpy(end, "/"), name);
	return 0;
}

/* Takes the record that has most, since a start may have failed half way. */
static int find_record(struct job *job, struct error *error)
{
	json_t *answers, *record;
	const char *node;
	int status =
		step_run(job, &(struct step){ ROLE_REPORT, .doing = "run dmafs" }, &answers, error);

	json_object_foreach(answers, node, record) {
		if (json_object_size(record) > json_object_size(job->record)) {
			json_decref(job->record);
			job->record = json_incref(record);
		}
	}
	json_decref(answers);
	return status;
}

static int make_record(struct job *job, const struct config *config, struct error *error)
{
	const struct fabric_settings *fabric = &config->fabric;
	char key[HEX_SIZE(32)], lanes[24] = "auto";
	uint8_t secret[32];

	if (!config->server.pool)
		return fail(error, EXIT_WRONG_CALL,
		            "--pool SIZE is missing: how much of each node's memory the volume may "
		            "take");
	if (random_fill(secret, sizeof(secret)))
		return fail(error, -EIO, "cannot get random bytes for a key: %m");
	hex_encode(key, secret, sizeof(secret));
	if (fabric->lanes)
		snprintf(lanes, sizeof(lanes), "%" PRIu64, fabric->lanes);
	json_decref(job->record);
	job->record =
		json_pack("{sssosIsIsb}", "key", key, "options",
	                  json_sprintf("provider=%s,timeout=%" PRIu64 "ms,lanes=%s%s%s",
	                               fabric->provider, fabric->timeout / MILLISECOND, lanes,
	                               fabric->domain ? ",domain=" : "", fabric->domain ?: ""),
	                  "pool", (json_int_t)config->server.pool, "copies",
	                  (json_int_t)MAX(config->server.copies, 1), "mounted", !config->no_mount);
	return job->record ? 0 : fail(error, -ENOMEM, "out of memory");
}

/* Gives the daemons' addresses by node, and how many it has had to start. `news` is for the log. */
static int start_daemons(const struct job *job, struct step step, const char *news,
                         json_t **addresses, struct error *error)
{
	int status, started = 0;
	const char *node;
	json_t *answer;

	step.stays = true;
	status = step_run(job, &step, addresses, error);
	json_object_foreach(*addresses, node, answer) {
		started += !json_is_object(answer);
		if (json_is_object(answer))
			json_object_set(*addresses, node, json_object_get(answer, "running"));
		else if (news)
			log_print(&program_log, LOG_WARNING, "%s: %s", node, news);
	}
	return status ?: started;
}

/* This also gives every node the record as it is now. */
static int start_mounts(const struct job *job, bool again, struct error *error)
{
	bool mounted = json_is_true(json_object_get(job->record, "mounted"));
	json_t *mounts;
	int status =
		start_daemons(job, (struct step){ ROLE_MOUNT, .doing = "mount" },
	                      again && mounted ? "its mount is replaced" : NULL, &mounts, error);

	json_decref(mounts);
	return MIN(status, 0);
}

static int start_all(struct job *job, bool again, struct error *error)
{
	bool loses = again && record_copies(job->record) == 1;
	const char *first = *job->nodes.items;
	json_t *members, *head = NULL;
	int status = start_daemons(job, (struct step){ ROLE_MEMBER, .doing = "start a member" },
	                           loses   ? "its member is replaced, and what lay on that is lost"
	                           : again ? "its member is replaced"
	                                   : NULL,
	                           &members, error);

	if (status >= 0) {
		json_object_set(job->record, "members", members);
		status = start_daemons(job,
		                       (struct step){ ROLE_HEAD, "start the head", .node = first },
		                       loses   ? "the head is replaced, and all files are lost"
		                       : again ? "the head is replaced"
		                               : NULL,
		                       &head, error);
	}
	if (status > 0 && loses)
		json_object_del(job->record, "staged");
	if (status >= 0) {
		json_object_set(job->record, "head", json_object_get(head, first));
		status = head_await_all(job, error) ?: start_mounts(job, again, error) ?: head_await_repair(job, error);
	}
	json_decref(members);
	json_decref(head);
	return status;
}

static int stage_in(struct job *job, const char *source, struct error *error)
{
	int status;

	if (json_object_get(job->record, "staged")) {
		log_print(&program_log, LOG_NOTICE, "%s is not copied again", source);
		return 0;
	}
	status = staging_lead(job, source, false, error);
	json_object_set_new(job->record, "staged", json_true());
	return status ?: start_mounts(job, true, error);
}

static int end_all(const struct job *job, struct error *error)
{
	json_t *answers;
	int status = step_run(job, &(struct step){ ROLE_END, .doing = "end the volume" }, &answers,
	                      error);

	json_decref(answers);
	return status;
}

/* A volume that was there before may hold results, and is never ended for a failure. */
static int start(struct job *job, const struct config *config, struct error *error)
{
	bool again = json_object_size(job->record);
	char source[PATH_MAX];
	struct error cleaning;
	int status = again ? 0 : make_record(job, config, error);

	if (again && config->server.copies > record_copies(job->record))
		status = fail(error, EXIT_WRONG_CALL,
		              "the volume that is running has --copies %u: stop it first",
		              record_copies(job->record));
	if (!status && config->stage_in && !realpath(config->stage_in, source))
		status = fail(error, -errno, "cannot find %s: %m", config->stage_in);
	if (status)
		return status;
	status = start_all(job, again, error);
	if (!status && config->stage_in)
		status = stage_in(job, source, error);
	if (status && !again && end_all(job, &cleaning))
		log_print(&program_log, LOG_WARNING, "%s", cleaning.text);
	if (!status && !json_is_true(json_object_get(job->record, "mounted")))
		puts(record_text(job->record, "head"));
	return status;
}

static int make_destination(const char *typed, char path[PATH_MAX], struct error *error)
{
	if ((mkdir(typed, ACCESSPERMS) && errno != EEXIST) || !realpath(typed, path))
		return fail(error, -errno, "cannot make %s: %m", typed);
	return 0;
}

static int stop(const struct job *job, const struct config *config, struct error *error)
{
	bool running = json_object_size(job->record);
	char target[PATH_MAX];
	int status;

	if (running && config->stage_out) {
		status = make_destination(config->stage_out, target, error)
		                 ?: staging_lead(job, target, true, error);
		if (status)
			return fail(error, status, "%s; the volume goes on running", error->text);
	}
	status = running || !config->stage_out ? end_all(job, error) : 0;
	return status || running ? status
	                         : fail(error, -ENOENT, "no volume of this job is running at %s",
	                                job->mountpoint);
}

static int check_call(const struct config *config, bool starts, struct error *error)
{
	if (starts ? config->stage_out != NULL
	           : config->stage_in || config->no_mount || config->server.pool ||
	                     config->server.copies > 1)
		return fail(error, EXIT_WRONG_CALL,
		            "--pool, --copies, --in and --no-mount are for start, and --out is for "
		            "stop");
	if (config->fabric.key_file)
		return fail(error, EXIT_WRONG_CALL,
		            "a job has a key of its own, and takes no key_file");
	if (is_in_slurm() && !getenv("SLURM_JOB_NODELIST"))
		return fail(error, -EINVAL, "SLURM_JOB_ID is set, but SLURM_JOB_NODELIST is not");
	return 0;
}

int command_job(const struct config *config, struct error *error)
{
	bool starts = !strcmp(config->source, "start");
	struct job job = { .record = NULL };
	int status;

	if (!starts && strcmp(config->source, "stop") != 0)
		return node_run(config->source, config->path, error);
	/* The steps inherit this, and so outlive the pipe that we hear them through. */
	signal(SIGPIPE, SIG_IGN);
	job.record = json_object();
	status = check_call(config, starts, error)
	                 ?: make_absolute(config->path, job.mountpoint, error);
	if (!status)
		status = find_nodes(&job, error);
	if (!status)
		status = find_record(&job, error);
	if (!status)
		status = starts ? start(&job, config, error) : stop(&job, config, error);
	json_decref(job.record);
	hostlist_free(&job.nodes);
	return status;
}
