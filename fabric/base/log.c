#include "fabric/base/log.h"

#include "fabric/base/text.h"

#include <stdarg.h>
#include <stdio.h>

void log_print(const struct log *log, int level, const char *format, ...)
{
	char raw[2048], line[ESCAPED_SIZE(sizeof(raw))];
	va_list arguments;

	if (!log->sink)
		return;
	va_start(arguments, format);
	vsnprintf(raw, sizeof(raw), format, arguments);
	va_end(arguments);
	log->sink(log->context, level, text_escape(line, sizeof(line), raw));
}
