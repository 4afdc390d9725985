/*
 * What an older kernel lacks, and what that costs. Distributions add features to old versions, so
 * the kernel is asked for each one, and its version number decides nothing.
 */
#define FUSE_USE_VERSION 35

#include "fabric/base/thread.h"
#include "tools/doctor/doctor.h"

#include <errno.h>
#include <fuse_lowlevel.h>
#include <limits.h>
#include <linux/fuse.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Older headers lack these. */
#define INIT_MAX_PAGES (UINT64_C(1) << 22)
#define INIT_EXTENDED (UINT64_C(1) << 30)
#define INIT_DIRECT_IO_MMAP (UINT64_C(1) << 36)
#define ADVICE_POPULATE_WRITE 23
/* Parallel direct writes have no flag in INIT, but came with this version of the protocol. */
#define MINOR_PARALLEL_WRITES 38

#define INIT_WAIT_MS 5000

/* The start of the kernel's first request to a new mount. */
struct init_request {
	struct fuse_in_header header;
	uint32_t major, minor, max_readahead, flags, flags2;
};

static int read_init(int fd, struct init_request *init)
{
	char request[FUSE_MIN_READ_BUFFER] = { 0 };

	if (poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, INIT_WAIT_MS) != 1 ||
	    read(fd, request, sizeof(request)) < 0)
		return -EIO;
	memcpy(init, request, sizeof(*init));
	return init->header.opcode == FUSE_INIT ? 0 : -EIO;
}

static int mount_briefly(const char *path, struct init_request *init)
{
	static const struct fuse_lowlevel_ops none;
	struct fuse_args arguments = FUSE_ARGS_INIT(1, (char *[]){ program_invocation_short_name });
	struct fuse_session *session = fuse_session_new(&arguments, &none, sizeof(none), NULL);
	int status = -EIO;

	fuse_opt_free_args(&arguments);
	if (!session)
		return status;
	if (!fuse_session_mount(session, path)) {
		status = read_init(fuse_session_fd(session), init);
		fuse_session_unmount(session);
	}
	fuse_session_destroy(session);
	return status;
}

/* The kernel tells what its FUSE can do only to a mount, so this makes one on a new directory. */
static int ask_fuse(struct init_request *init, struct error *error)
{
	const char *parent = getenv("TMPDIR") ?: P_tmpdir;
	sigset_t mask = signals_block();
	char path[PATH_MAX];
	int status;

	snprintf(path, sizeof(path), "%s/dmafs-doctor-XXXXXX", parent);
	if (mkdtemp(path)) {
		status = mount_briefly(path, init);
		error_format(error, "a trial mount in %s fails", parent);
		rmdir(path);
	} else {
		status = fail(error, -errno, "cannot make a directory in %s: %m", parent);
	}
	signals_restore(&mask);
	return status;
}

/* Returns `present`. */
static bool need(struct doctor *doctor, bool present, const char *remedy, const char *cost)
{
	if (!present)
		doctor_report(doctor, "kernel", VERDICT_WARN, remedy, "%s", cost);
	return present;
}

static bool check_fuse_features(struct doctor *doctor)
{
	struct init_request init = { 0 };
	struct error error;
	uint64_t flags;
	bool complete;

	if (ask_fuse(&init, &error)) {
		doctor_report(doctor, "kernel", VERDICT_WARN,
		              "set TMPDIR to a local directory; if that does not help, no mount "
		              "will work",
		              "what its FUSE can do is unknown: %s", error.text);
		return false;
	}
	flags = init.flags | (init.flags & INIT_EXTENDED ? (uint64_t)init.flags2 << 32 : 0);
	if (doctor->config->full)
		doctor_report(doctor, "kernel", VERDICT_INFO, NULL,
		              "FUSE protocol %u.%u, flags 0x%llx", init.major, init.minor,
		              (unsigned long long)flags);
	complete = need(doctor, flags & INIT_MAX_PAGES,
	                "use Linux 4.20 or later, or dmafs cp for large files",
	                "FUSE requests have 128 KiB at most, so large reads and writes are slower");
	complete &= need(doctor, init.minor >= MINOR_PARALLEL_WRITES,
	                 "use Linux 6.2 or later, or give each writer a file of its own",
	                 "FUSE does not announce parallel direct writes, so a mount's writes to "
	                 "one file may take turns");
	complete &= need(doctor, flags & INIT_DIRECT_IO_MMAP,
	                 "use Linux 6.6 or later, or copy what you need to map into a pool",
	                 "FUSE cannot map uncached files, so with cache=auto only a pool's files "
	                 "can be mapped shared");
	return complete;
}

/* The kernel checks the advice before it sees that the range is empty. */
static bool can_populate(void)
{
	return !madvise(NULL, 0, ADVICE_POPULATE_WRITE);
}

void check_kernel(struct doctor *doctor, bool can_mount)
{
	bool complete =
		need(doctor, can_populate(), "use Linux 5.14 or later on peers that have a pool",
	             "it lacks MADV_POPULATE_WRITE, so a peer here does not touch pool pages "
	             "ahead, and first writes over tcp are slower");

	complete &=
		need(doctor, access("/sys/fs/cgroup/memory/memory.limit_in_bytes", F_OK),
	             "use cgroup v2, or keep buffers and the pool within the job's memory limit",
	             "memory limits are those of cgroup v1, so a peer here that takes too much is "
	             "killed later, and not refused at its start");
	if (!can_mount)
		doctor_report(doctor, "kernel", VERDICT_SKIP, NULL,
		              "what its FUSE can do shows only in a mount");
	else if (check_fuse_features(doctor) && complete)
		doctor_report(doctor, "kernel", VERDICT_OK, NULL,
		              "it has every feature that dmafs uses");
}
