/* What a reload does to a peer. A buffer whose settings have changed stays, with its contents. */
#include "tools/reload/reload.h"

#include "fabric/server/server.h"
#include "tools/common/daemon.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static struct buffer_settings *find(const struct config *config, const char *name)
{
	for (size_t i = 0; i < config->buffer_count; i++)
		if (!strcmp(config->buffers[i].name, name))
			return &config->buffers[i];
	return NULL;
}

/* Undoes the declarations of the first `count` of `next`. */
static void withdraw_new(struct server *server, const struct config *running,
                         const struct config *next, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!find(running, next->buffers[i].name))
			declared_withdraw(
				declared_find(server_declared(server), next->buffers[i].name));
}

/* Puts what runs in place of what the file says, for the next reload to compare with. */
static int keep(const struct buffer_settings *old, struct buffer_settings *next,
                struct error *error)
{
	if (old->size == next->size && old->writable == next->writable &&
	    same_text(old->file, next->file))
		return 0;
	log_print(&program_log, LOG_WARNING,
	          "buffer %s has changed, which needs a restart, or one reload without it and "
	          "another with it: it stays as it was",
	          old->name);
	free(next->file);
	next->file = old->file ? strdup(old->file) : NULL;
	next->size = old->size;
	next->writable = old->writable;
	return old->file && !next->file ? fail(error, -ENOMEM, "out of memory") : 0;
}

int reload_buffers(const struct reload *reload, struct server *server, struct config *next,
                   struct error *error)
{
	const struct config *running = reload_running(reload);

	/* Only this can fail, and it can be undone unseen, since the loop does not run. */
	for (size_t i = 0; i < next->buffer_count; i++) {
		struct buffer_settings *buffer = &next->buffers[i];
		const struct buffer_settings *old = find(running, buffer->name);
		int status = old ? keep(old, buffer, error)
		                 : declared_add(server_declared(server), buffer, error);

		if (status) {
			withdraw_new(server, running, next, i);
			return status;
		}
	}
	for (size_t i = 0; i < running->buffer_count; i++) {
		const struct buffer_settings *buffer = &running->buffers[i];

		if (find(next, buffer->name))
			continue;
		declared_withdraw(declared_find(server_declared(server), buffer->name));
		log_print(&program_log, LOG_NOTICE, "buffer %s is withdrawn%s", buffer->name,
		          buffer->file ? "" : ", and its contents are gone");
	}
	for (size_t i = 0; i < next->buffer_count; i++)
		if (!find(running, next->buffers[i].name))
			log_print(&program_log, LOG_INFO, "buffer %s is added",
			          next->buffers[i].name);
	return 0;
}
