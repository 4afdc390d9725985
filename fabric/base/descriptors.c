#include "fabric/base/descriptors.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

uint64_t descriptors_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) ? UINT64_MAX : limit.rlim_cur;
}

int descriptors_check(unsigned count, struct error *error)
{
	int fds[DESCRIPTORS_CHECK_MAX], cause = 0;
	unsigned opened = 0;

	while (opened < MIN(count, DESCRIPTORS_CHECK_MAX) && !cause) {
		fds[opened] = eventfd(0, EFD_CLOEXEC);
		if (fds[opened] < 0)
			cause = errno;
		else
			opened++;
	}
	while (opened)
		close(fds[--opened]);
	if (cause == EMFILE)
		return fail(error, -EMFILE,
		            "is out of file descriptors: raise its limit (ulimit -n), now %" PRIu64,
		            descriptors_limit());
	if (cause == ENFILE)
		return fail(error, -ENFILE,
		            "is out of file descriptors: raise its host's limit (fs.file-max)");
	return 0;
}
