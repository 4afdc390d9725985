/* The facts about this machine that a maintainer needs to read a report. */
#define FUSE_USE_VERSION 35

#include "tools/doctor/doctor.h"

#include <fuse_lowlevel.h>
#include <glob.h>
#include <gnu/libc-version.h>
#include <inttypes.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#define CARDS "/sys/class/infiniband/"

/* Appends ", LABEL VALUE", where VALUE follows `prefix` on a line of the file, if any does. */
static void add_value(struct error *text, const char *label, const char *folder, const char *name,
                      const char *prefix)
{
	char path[PATH_MAX], line[256];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", folder, name);
	file = fopen(path, "re");
	if (!file)
		return;
	while (fgets(line, sizeof(line), file)) {
		line[strcspn(line, "\n")] = '\0';
		if (*line && !strncmp(line, prefix, strlen(prefix))) {
			error_format(text, "%s, %s %s", text->text, label, line + strlen(prefix));
			break;
		}
	}
	fclose(file);
}

static void describe_versions(struct doctor *doctor)
{
	struct utsname system = { 0 };
	struct error text;

	doctor_report(doctor, "versions", VERDICT_INFO, NULL, "dmafs %s, glibc %s, libfuse %s, %s",
	              DMAFS_VERSION, gnu_get_libc_version(), fuse_pkgversion(),
	              OpenSSL_version(OPENSSL_VERSION));
	uname(&system);
	error_format(&text, "Linux %s on %s, %ld processors", system.release, system.machine,
	             sysconf(_SC_NPROCESSORS_ONLN));
	add_value(&text, "distribution", "/etc", "os-release", "PRETTY_NAME=");
	doctor_report(doctor, "system", VERDICT_INFO, NULL, "%s", text.text);
}

static struct error limit_text(rlim_t limit, uint64_t unit)
{
	struct error text = { "unlimited" };

	if (limit != RLIM_INFINITY)
		error_format(&text, "%" PRIu64, (uint64_t)limit / unit);
	return text;
}

static void describe_limit(struct doctor *doctor, int resource, const char *name, uint64_t unit)
{
	struct rlimit limit;

	if (!getrlimit(resource, &limit))
		doctor_report(doctor, "rlimits", VERDICT_INFO, NULL, "%s: soft %s, hard %s", name,
		              limit_text(limit.rlim_cur, unit).text,
		              limit_text(limit.rlim_max, unit).text);
}

/* Some providers take a job's key from a variable, as psm3 does from FI_PSM3_UUID. */
static bool may_hold_key(const char *variable)
{
	static const char *const words[] = { "KEY", "UUID", "VNI", "AUTH", "SECRET", "TOKEN" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (memmem(variable, strcspn(variable, "="), words[i], strlen(words[i])))
			return true;
	return false;
}

static void describe_variables(struct doctor *doctor)
{
	bool any = false;

	for (char **variable = environ; *variable; variable++) {
		if (strncmp(*variable, "FI_", strlen("FI_")) != 0)
			continue;
		any = true;
		if (may_hold_key(*variable))
			doctor_report(doctor, "variables", VERDICT_INFO, NULL,
			              "%.*s is set, and its value is left out",
			              (int)strcspn(*variable, "="), *variable);
		else
			doctor_report(doctor, "variables", VERDICT_INFO, NULL, "%s", *variable);
	}
	if (!any)
		doctor_report(doctor, "variables", VERDICT_INFO, NULL, "no FI_* variable is set");
}

static void describe_ports(struct doctor *doctor)
{
	glob_t ports = { 0 };

	glob(CARDS "*/ports/*", 0, NULL, &ports);
	for (size_t i = 0; i < ports.gl_pathc; i++) {
		const char *port = ports.gl_pathv[i], *card = port + strlen(CARDS);
		struct error text;

		error_format(&text, "%.*s port %s", (int)strcspn(card, "/"), card, basename(port));
		add_value(&text, "state", port, "state", "");
		add_value(&text, "link", port, "link_layer", "");
		add_value(&text, "rate", port, "rate", "");
		add_value(&text, "driver", port, "../../device/uevent", "DRIVER=");
		add_value(&text, "PCI id", port, "../../device/uevent", "PCI_ID=");
		add_value(&text, "board", port, "../../board_id", "");
		add_value(&text, "firmware", port, "../../fw_ver", "");
		doctor_report(doctor, "cards", VERDICT_INFO, NULL, "%s", text.text);
	}
	globfree(&ports);
}

void describe_machine(struct doctor *doctor)
{
	describe_versions(doctor);
	describe_limit(doctor, RLIMIT_MEMLOCK, "memlock in KiB", KIB);
	describe_limit(doctor, RLIMIT_NOFILE, "open files", 1);
	describe_limit(doctor, RLIMIT_AS, "address space in KiB", KIB);
	describe_variables(doctor);
	describe_ports(doctor);
}
