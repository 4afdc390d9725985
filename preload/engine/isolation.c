/*
 * What the engine's namespace still shares with the program: threads, signals and the environment.
 * The engine comes first there, so its libraries call these functions and not their libc's.
 */
#include "preload/engine/internal.h"

#include <dlfcn.h>
#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <unistd.h>

struct launch {
	void *(*run)(void *argument);
	void *argument;
};

/* A thread's tables of characters are set only in the libc that started it. */
void isolate_thread(void)
{
	uselocale(LC_GLOBAL_LOCALE);
}

/* It starts from what the program was started with, which no other thread can be changing. */
bool isolate_environment(void)
{
	/* What is meant for the program's MPI would not suit us. */
	static const char *const dropped[] = { "FI_PROVIDER", "FI_HOOK", "FI_LOG_LEVEL",
		                               "FI_MR_CACHE_MAX_COUNT", "FI_UNIVERSE_SIZE" };
	FILE *file = fopen("/proc/self/environ", "re");
	char *entry = NULL;

	if (!file) {
		host->explain(ROUTE_NO_FABRIC, "cannot read /proc/self/environ");
		return false;
	}
	environ = NULL;
	for (size_t room = 0; getdelim(&entry, &room, '\0', file) > 0; entry = NULL, room = 0)
		putenv(entry);
	free(entry);
	fclose(file);
	for (size_t i = 0; i < ARRAY_SIZE(dropped); i++)
		unsetenv(dropped[i]);
	setenv("FI_MR_CACHE_MONITOR", "disabled", true);
	transport_prepare_environment(USE_ORDINARY);
	return true;
}

static void *launch(void *argument)
{
	struct launch given = *(struct launch *)argument;

	isolate_thread();
	free(argument);
	return given.run(given.argument);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                   void *argument)
{
	struct launch *wanted = malloc(sizeof(*wanted));
	int status;

	if (!wanted)
		return EAGAIN;
	*wanted = (struct launch){ run, argument };
	status = host->create(thread, attributes, launch, wanted);
	if (status)
		free(wanted);
	return status;
}

int pthread_join(pthread_t thread, void **result)
{
	return host->join(thread, result);
}

int pthread_detach(pthread_t thread)
{
	return host->detach(thread);
}

int pthread_key_create(pthread_key_t *key, void (*destroy)(void *))
{
	return host->key_create(key, destroy);
}

int pthread_key_delete(pthread_key_t key)
{
	return host->key_delete(key);
}

void *pthread_getspecific(pthread_key_t key)
{
	return host->getspecific(key);
}

int pthread_setspecific(pthread_key_t key, const void *value)
{
	return host->setspecific(key, value);
}

/* Some of libfabric's providers take over the fatal signals as they load. */
int sigaction(int number UNUSED, const struct sigaction *action UNUSED, struct sigaction *old)
{
	if (old)
		*old = (struct sigaction){ .sa_handler = SIG_DFL };
	return 0;
}

sighandler_t signal(int number UNUSED, sighandler_t handler UNUSED)
{
	return SIG_DFL;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_dlopen(const char *name, int flags);
void *__wrap_dlopen(const char *name, int flags);

/* glibc has no RTLD_GLOBAL outside the program's namespace. */
void *__wrap_dlopen(const char *name, int flags)
{
	return __real_dlopen(name, flags & ~RTLD_GLOBAL);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
