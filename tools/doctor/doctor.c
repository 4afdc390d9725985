/* dmafs doctor */
#include "tools/doctor/doctor.h"

#include "fabric/base/text.h"
#include "fabric/control/key.h"

#include <errno.h>
#include <stdarg.h>

void doctor_report(struct doctor *doctor, const char *check, enum verdict verdict,
                   const char *remedy, const char *format, ...)
{
	static const char *const words[] = { "ok", "warn", "FAIL", "skip", "info" };
	char text[2 * sizeof(struct error)], escaped[ESCAPED_SIZE(sizeof(text))];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	printf("%-4s  %-11s  %s\n", words[verdict], check,
	       text_escape(escaped, sizeof(escaped), text));
	if (remedy)
		printf("%-17s  remedy: %s\n", "", remedy);
	fflush(stdout);
	doctor->failures += verdict == VERDICT_FAIL;
	doctor->warnings = (struct error){ "" };
}

static void keep_warning(void *context, int level, const char *line)
{
	struct error *warnings = context;

	if (level <= LOG_WARNING)
		error_format(warnings, "%s%s%s", warnings->text, *warnings->text ? "; " : "", line);
}

static bool check_key(struct doctor *doctor)
{
	const struct config *config = doctor->config;
	const char *path = config->peer.key_file ? config->peer.key_file : config->fabric.key_file;
	struct error error;
	struct key key;
	int status = key_load(&key, path, &error);

	if (!status && config->full)
		doctor_report(doctor, "key", VERDICT_OK, NULL, "it is well formed and private");
	else if (!status)
		doctor_report(doctor, "key", VERDICT_OK, NULL, "%s, with the identity %.8s",
		              key.path, key.identity);
	else if (status == -ENOENT && !path && !config->peer.name)
		doctor_report(doctor, "key", VERDICT_WARN,
		              "a peer needs nothing, because dmafs serve makes this key", "%s",
		              error.text);
	else
		doctor_report(doctor, "key", VERDICT_FAIL,
		              "both sides need the same key, in a file that only its user can read",
		              "%s", error.text);
	return !status;
}

int command_doctor(const struct config *config, struct error *error)
{
	struct doctor doctor = { .config = config };
	bool can_connect, reached = false;
	int status;

	if (config->full)
		describe_machine(&doctor);
	status = daemon_init(&doctor.daemon, error);
	if (status)
		return status;
	doctor.daemon.loop.log = (struct log){ keep_warning, &doctor.warnings };
	check_kernel(&doctor, check_fuse(&doctor));
	can_connect = check_fabric(&doctor);
	can_connect &= check_key(&doctor);
	if (config->peer.name && can_connect)
		reached = check_peer(&doctor);
	else
		doctor_report(&doctor, "connection", VERDICT_SKIP, NULL, "%s",
		              config->peer.name ? "mend the above first"
		                                : "dmafs doctor PEER checks it");
	if (config->full && reached)
		check_in_full(&doctor);
	else if (config->full)
		doctor_report(&doctor, "full", VERDICT_SKIP, NULL,
		              "rights, fencing, data and speed need a working transfer");
	daemon_destroy(&doctor.daemon);

	if (doctor.daemon.told_to_stop)
		return fail(error, -EINTR, "stopped by a signal");
	if (doctor.failures)
		return fail(error, -EIO, "%u %s failed", doctor.failures,
		            doctor.failures == 1 ? "check" : "checks");
	return 0;
}
