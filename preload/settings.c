#include "preload/real.h"

#include "preload/hints.h"
#include "preload/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct settings settings;
struct hint hints[HINT_COUNT];
int64_t hint_threshold = HINT_WARM;

/* If `dmafs run` has gone, the path may lead anywhere. Only a memfd can have these seals. */
static struct stats *map_stats(const char *path)
{
	struct stats *stats = MAP_FAILED;
	struct stat file;
	int fd = stat(path, &file) || !S_ISREG(file.st_mode) || file.st_nlink ||
	                         file.st_size != sizeof(*stats)
	                 ? -1
	                 : open(path, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return NULL;
	if (fcntl(fd, F_GET_SEALS) == (F_SEAL_SHRINK | F_SEAL_GROW))
		stats = mmap(NULL, sizeof(*stats), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	REAL(close)(fd);
	return stats == MAP_FAILED ? NULL : stats;
}

__attribute__((constructor)) static void read_settings(void)
{
	const char *path = secure_getenv(STATS_VARIABLE);
	int saved = errno;

	settings.eager = secure_getenv(EAGER_VARIABLE);
	settings.stats = path ? map_stats(path) : NULL;
	if (settings.eager || settings.stats)
		hint_threshold = INT64_MIN;
	errno = saved;
}

void stats_explain(enum route route, const char *detail)
{
	struct route_stats *counts = settings.stats ? &settings.stats->routes[route] : NULL;

	if (counts && !atomic_flag_test_and_set(&counts->explained))
		memcpy(counts->detail, detail, strnlen(detail, sizeof(counts->detail) - 1));
}
