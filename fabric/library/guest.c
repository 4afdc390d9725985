#include "fabric/library/guest.h"

#include "fabric/base/text.h"
#include "fabric/include/dmafs.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

static pthread_mutex_t log_guard = PTHREAD_MUTEX_INITIALIZER;
static struct log programs_log;
static __thread struct error last_error;

static void pass_line(void *context UNUSED, int level, const char *line)
{
	pthread_mutex_lock(&log_guard);
	if (programs_log.sink)
		programs_log.sink(programs_log.context, level, line);
	pthread_mutex_unlock(&log_guard);
}

const struct log guest_log = { pass_line, NULL };

void dmafs_set_log(void (*callback)(void *context, int level, const char *line), void *context)
{
	pthread_mutex_lock(&log_guard);
	programs_log = (struct log){ callback, context };
	pthread_mutex_unlock(&log_guard);
}

const char *dmafs_version(void)
{
	return DMAFS_VERSION;
}

const char *dmafs_last_error(void)
{
	return last_error.text;
}

int guest_report(int status, const struct error *error)
{
	if (status)
		text_escape(last_error.text, sizeof(last_error.text), error->text);
	return status;
}

int guest_fail(int status, const char *format, ...)
{
	struct error error;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error.text, sizeof(error.text), format, arguments);
	va_end(arguments);
	return guest_report(status, &error);
}

int guest_options(const struct option_group *groups, void *settings, const char *list)
{
	struct error error;
	int status = options_init(groups, settings, &error);

	if (!status && list)
		status = options_parse(groups, settings, list, &error);
	return guest_report(status, &error);
}
