#include "fabric/library/report.h"

#include "fabric/base/text.h"
#include "fabric/include/dmafs.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct log program_log;
static __thread struct error last_error;

static void pass_line(void *context UNUSED, int level, const char *line)
{
	pthread_mutex_lock(&log_mutex);
	if (program_log.sink)
		program_log.sink(program_log.context, level, line);
	pthread_mutex_unlock(&log_mutex);
}

const struct log library_log = { pass_line, NULL };

void library_log_hold(void)
{
	pthread_mutex_lock(&log_mutex);
}

void library_log_release(void)
{
	pthread_mutex_unlock(&log_mutex);
}

void dmafs_set_log(void (*callback)(void *context, int level, const char *line), void *context)
{
	pthread_mutex_lock(&log_mutex);
	program_log = (struct log){ callback, context };
	pthread_mutex_unlock(&log_mutex);
}

const char *dmafs_version(void)
{
	return DMAFS_VERSION;
}

const char *dmafs_last_error(void)
{
	return last_error.text;
}

int report_status(int status, const struct error *error)
{
	if (status)
		text_escape(last_error.text, sizeof(last_error.text), error->text);
	return status;
}

int report_failure(int status, const char *format, ...)
{
	struct error error;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error.text, sizeof(error.text), format, arguments);
	va_end(arguments);
	return report_status(status, &error);
}

int read_options(const struct option_group *groups, void *settings, const char *list)
{
	struct error error;
	int status = options_init(groups, settings, &error);

	if (!status && list)
		status = options_parse(groups, settings, list, &error);
	return report_status(status, &error);
}
