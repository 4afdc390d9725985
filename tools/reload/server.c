/* What a reload does to a peer. A buffer whose settings have changed stays, with its contents. */
#include "tools/reload/reload.h"

#include "fabric/server/keep.h"
#include "fabric/server/server.h"
#include "tools/common/daemon.h"
#include "tools/common/head.h"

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
static int retain(const struct buffer_settings *old, struct buffer_settings *next,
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

static int add_buffers(struct server *server, const struct config *running, struct config *next,
                       struct error *error)
{
	for (size_t i = 0; i < next->buffer_count; i++) {
		struct buffer_settings *buffer = &next->buffers[i];
		const struct buffer_settings *old = find(running, buffer->name);
		int status = old ? retain(old, buffer, error)
		                 : declared_add(server_declared(server), buffer, error);

		if (status) {
			withdraw_new(server, running, next, i);
			return status;
		}
	}
	return 0;
}

static void finish_buffers(struct server *server, const struct config *running,
                           const struct config *next)
{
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
}

/* Leaves `*moved` NULL unless `path` names another directory than that of `keep`. */
static int open_new_keep(const struct keep *keep, const char *old_path, const char *path,
                         struct keep **moved, struct error *error)
{
	if (!path || same_text(old_path, path) || (keep && keep_is_at(keep, path)))
		return 0;
	return keep_open(path, &program_log, moved, error) ?: keep_begin(*moved, error);
}

static void replace_keep(struct keep **keep, struct keep *moved, const char *path)
{
	if (moved)
		log_print(&program_log, LOG_INFO, "the pool will be saved in %s", path);
	else if (*keep && !path)
		log_print(&program_log, LOG_NOTICE, "the pool will not be saved");
	else
		return;
	keep_close(*keep);
	*keep = moved;
}

static int reload_head(struct server *server, const struct config *next, struct error *error)
{
	if (!server_volume(server) || !next->volume)
		return fail(error, -EINVAL,
		            "only a restart makes a peer a volume's head, or a head a peer");
	return head_set_members(server, next->volume, error);
}

int reload_server(const struct reload *reload, struct server *server, struct keep **keep,
                  struct config *next, struct error *error)
{
	const struct config *running = reload_running(reload);
	struct keep *moved = NULL;
	int status;

	if (server_volume(server) || next->volume)
		return reload_head(server, next, error);
	status = add_buffers(server, running, next, error);
	if (status)
		return status;
	/* Each step but the last can be undone unseen, since the loop does not run. */
	status = open_new_keep(*keep, running->keep, next->keep, &moved, error)
	                 ?: server_resize_pool(server, next->server.pool, error);
	if (status) {
		if (moved)
			keep_cancel(moved);
		keep_close(moved);
		withdraw_new(server, running, next, next->buffer_count);
		return status;
	}
	replace_keep(keep, moved, next->keep);
	finish_buffers(server, running, next);
	return 0;
}
