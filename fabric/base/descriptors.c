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

void descriptors_advise(int status, const char *whose, struct error *error)
{
	error_format(error, "%s out of file descriptors: raise %s", error->text, whose);
	if (status == -EMFILE)
		error_format(error, "%s limit (ulimit -n), now %" PRIu64, error->text,
		             descriptors_limit());
	else
		error_format(error, "%s host's limit (fs.file-max)", error->text);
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
	if (cause != EMFILE && cause != ENFILE)
		return 0;
	error_format(error, "is");
	descriptors_advise(-cause, "its", error);
	return -cause;
}
