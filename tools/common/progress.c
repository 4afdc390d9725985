#include "tools/common/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define BAR_MIN 10
#define BAR_MAX 40
#define DEFAULT_COLUMNS 80

void progress_start(struct progress *progress, uint64_t total, bool wanted)
{
	uint64_t now = clock_now();
	const char *terminal = getenv("TERM");

	*progress = (struct progress){ .total = total, .started = now, .drawn_at = now };
	progress->wanted =
		wanted && isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb"));
}

/* One short of the edge, where some terminals wrap. */
static int usable_columns(void)
{
	struct winsize size;

	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) || !size.ws_col)
		size.ws_col = DEFAULT_COLUMNS;
	return size.ws_col - 1;
}

static void draw(struct progress *progress, uint64_t done, bool finished)
{
	double elapsed = (double)(clock_now() - progress->started) / SECOND;
	double mebibytes = (double)done / MIB;
	double rate = (double)done / elapsed / 1e6;
	char figures[128], bar[BAR_MAX + sizeof("[] ")] = "", line[256];
	int columns = usable_columns();

	if (progress->total == SIZE_UNKNOWN || done > progress->total || !progress->total) {
		snprintf(figures, sizeof(figures), "%.1f MiB  %.0f MB/s  %.0f s", mebibytes, rate,
		         elapsed);
	} else {
		double part = (double)done / (double)progress->total;
		double total = (double)progress->total / MIB;
		bool forecasts = !finished && done;
		/* Fixed widths, so that the bar keeps its own. */
		int width = columns - 3 -
		            snprintf(figures, sizeof(figures),
		                     "%3d%%  %*.1f of %.1f MiB  %5.0f MB/s  %4.0f s%-5s",
		                     (int)(part * 100), snprintf(NULL, 0, "%.1f", total), mebibytes,
		                     total, rate, forecasts ? elapsed / part - elapsed : elapsed,
		                     forecasts ? " left" : "");

		width = MIN(width, BAR_MAX);
		if (width >= BAR_MIN) {
			snprintf(bar, sizeof(bar), "[%*s] ", width, "");
			memset(bar + 1, '#', (size_t)(part * width));
		}
	}
	snprintf(line, sizeof(line), "%s%s", bar, figures);
	fprintf(stderr, "\r%.*s\033[K%s", columns, line, finished ? "\n" : "");
	progress->drawn = true;
}

/* A job in the background leaves the prompt alone. */
static bool is_in_background(void)
{
	pid_t foreground = tcgetpgrp(STDERR_FILENO);

	return foreground > 0 && foreground != getpgrp();
}

void progress_update(struct progress *progress, uint64_t done)
{
	if (!progress->wanted ||
	    clock_now() - progress->drawn_at < PROGRESS_PERIOD_MS * MILLISECOND)
		return;
	progress->drawn_at = clock_now();
	if (!is_in_background())
		draw(progress, done, false);
}

void progress_finish(struct progress *progress, uint64_t done)
{
	if (progress->drawn && !is_in_background())
		draw(progress, done, true);
}
