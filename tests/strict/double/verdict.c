/* Ending a process that breaks a rule, and the rules on the lives of objects. */
#include "tests/strict/double/double.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_uint open_count;

/* The harness reads `failures`, so the test fails even if it expected this process to. */
void violation(const char *format, ...)
{
	const char *folder = getenv("CHECK_STATE");
	char text[256], path[PATH_MAX];
	va_list arguments;
	FILE *failures;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fprintf(stderr, "strict: %s\n", text);

	snprintf(path, sizeof(path), "%s/failures", folder ? folder : "");
	failures = folder ? fopen(path, "ae") : NULL;
	if (failures) {
		fprintf(failures, "strict: %s\n", text);
		fclose(failures);
	}
	_exit(VIOLATION_STATUS);
}

void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	require(memory, "out of memory");
	return memory;
}

bool is_broken(const char *part)
{
	const char *broken = getenv("STRICT_BROKEN");
	char mended[PATH_MAX];

	if (!broken || strcmp(broken, part) != 0)
		return false;
	snprintf(mended, sizeof(mended), "%s/mended", getenv("CHECK_STATE"));
	return access(mended, F_OK);
}

void object_open(struct object *object, const char *kind, struct object *parent)
{
	object->kind = kind;
	if (parent)
		object_use(object, parent);
	open_count++;
}

void object_use(struct object *object, struct object *used)
{
	require(object->used_count < ARRAY_SIZE(object->used), "the %s is bound too often",
	        object->kind);
	object->used[object->used_count++] = used;
	used->users++;
}

void object_close(struct object *object)
{
	require(!object->users, "the %s is closed while it is in use", object->kind);
	while (object->used_count)
		object->used[--object->used_count]->users--;
	open_count--;
}

__attribute__((destructor)) static void check_all_closed(void)
{
	require(!open_count, "objects left open at exit: %u", open_count);
}
