#include "tests/lib/interpreter.h"

#include "fabric/base/quantity.h"

#include <signal.h>
#include <stdarg.h>
#include <unistd.h>

#define WORDS 7
#define LAST_LINE "end\n"

static char result[INTERPRETER_RESULT_SIZE];
static const struct interpreter_call *table;
static int fifo_fd;

int interpreter_say(const char *format, ...)
{
	size_t used = strlen(result);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(result + used, sizeof(result) - used, format, arguments);
	va_end(arguments);
	return 0;
}

int interpreter_say_runs(const char *bytes, size_t size)
{
	if (!size)
		return interpreter_say("nothing");
	for (size_t run; size && strlen(result) < sizeof(result) - 1; bytes += run, size -= run) {
		run = count_run(bytes, size, *bytes);
		interpreter_say("%zu %.*s%s", run, *bytes ? 1 : 4, *bytes ? bytes : "zero",
		                run < size ? ", " : "");
	}
	return 0;
}

size_t interpreter_size(const char *word)
{
	struct error error;
	uint64_t size;

	if (size_parse(word, &size, &error))
		errx(2, "%s", error.text);
	return size;
}

/* glibc has strerrorname_np() only from 2.32. */
static const char *error_name(int code)
{
#define NAME(code) [code] = #code
	static const char *const names[] = {
		NAME(EACCES),       NAME(EADDRINUSE),   NAME(EAGAIN),       NAME(EALREADY),
		NAME(EBADF),        NAME(EBUSY),        NAME(ECANCELED),    NAME(ECONNABORTED),
		NAME(ECONNRESET),   NAME(EPIPE),        NAME(ECONNREFUSED), NAME(EDEADLK),
		NAME(EEXIST),       NAME(EFAULT),       NAME(EFBIG),        NAME(EHOSTDOWN),
		NAME(EHOSTUNREACH), NAME(EINTR),        NAME(EINVAL),       NAME(EIO),
		NAME(EISDIR),       NAME(EKEYREJECTED), NAME(ELIBACC),      NAME(ELOOP),
		NAME(EMFILE),       NAME(ENAMETOOLONG), NAME(ENFILE),       NAME(ENOBUFS),
		NAME(ENODATA),      NAME(ENODEV),       NAME(ENOENT),       NAME(ENOLCK),
		NAME(ENOMEM),       NAME(ENOSPC),       NAME(ENOTCONN),     NAME(ENOTDIR),
		NAME(ENOTEMPTY),    NAME(ENOTTY),       NAME(EOPNOTSUPP),   NAME(EPERM),
		NAME(EPROTO),       NAME(ERANGE),       NAME(EROFS),        NAME(ESHUTDOWN),
		NAME(ESTALE),       NAME(ETIMEDOUT),    NAME(EUSERS),
	};
#undef NAME

	return (size_t)code < ARRAY_SIZE(names) && names[code] ? names[code] : strerror(code);
}

const char *interpreter_try(interpreter_handler *run, const char *const *words)
{
	int status;

	*result = '\0';
	status = run(words);
	if (status || !*result)
		interpreter_say("%s", status ? error_name(-status) : "ok");
	return result;
}

void interpreter_obey(interpreter_handler *run, char *line)
{
	const char *words[WORDS];

	line[strcspn(line, "\n")] = '\0';
	dprintf(STDOUT_FILENO, "%s", line);
	for (size_t i = 0; i < WORDS; i++)
		words[i] = strsep(&line, " ") ?: "";
	dprintf(STDOUT_FILENO, ": %s\n", interpreter_try(run, words));
}

/* All that belongs to the program and that the library must leave alone, as text to free. */
static char *describe_host(void)
{
	sigset_t blocked, pending;
	stack_t stack;
	size_t size;
	char *text;
	FILE *out = open_memstream(&text, &size);

	MUST(out && !pthread_sigmask(SIG_BLOCK, NULL, &blocked) && !sigpending(&pending) &&
	     !sigaltstack(NULL, &stack));
	fprintf(out, "stack %p\n", stack.ss_sp);
	for (int number = 1; number <= SIGSYS; number++) {
		struct sigaction action;

		MUST(!sigaction(number, NULL, &action));
		fprintf(out, "signal %d: %p %d %d\n", number, (void *)action.sa_handler,
		        sigismember(&blocked, number), sigismember(&pending, number));
	}
	for (char **variable = environ; *variable; variable++)
		fprintf(out, "%s\n", *variable);
	MUST(!fclose(out));
	return text;
}

static void check_host(const char *before)
{
	char *after = describe_host();
	size_t same = 0;

	while (before[same] && before[same] == after[same])
		same++;
	if (before[same] != after[same]) {
		while (same && after[same - 1] != '\n')
			same--;
		errx(1, "the library has changed the program, at: %.80s", after + same);
	}
	free(after);
}

static void on_log(void *context, int level, const char *line)
{
	fprintf(context, "%d %s\n", level, line);
	fflush(context);
}

static void on_terminate(int number UNUSED)
{
	if (write(fifo_fd, LAST_LINE, sizeof(LAST_LINE) - 1) < 0)
		_exit(1);
}

static int run_from_table(const char *const *words)
{
	for (const struct interpreter_call *call = table; call->name; call++)
		if (!strcmp(call->name, words[0]))
			return call->run(words + 1);
	if (strcmp(words[0], "why") != 0)
		errx(2, "unknown call: %s", words[0]);
	return interpreter_say("%s", dmafs_last_error());
}

void interpreter_run(const char *fifo, const struct interpreter_call *calls)
{
	FILE *input = fopen(fifo, "r+e"), *said;
	char line[PATH_MAX], *host;

	snprintf(line, sizeof(line), "%s.said", fifo);
	said = fopen(line, "ae");
	MUST(input && said);
	table = calls;
	fifo_fd = fileno(input);
	signal(SIGTERM, on_terminate);
	host = describe_host();
	dmafs_set_log(on_log, said);

	while (fgets(line, sizeof(line), input) && strcmp(line, LAST_LINE) != 0) {
		interpreter_obey(run_from_table, line);
		check_host(host);
	}
	dmafs_set_log(NULL, NULL);
	fclose(said);
	free(host);
}
