/* Reading a daemon's INI file again, with the command line that it was started with. */
#pragma once

#include "config/config.h"

struct client;
struct fs;
struct keep;
struct server;

struct reload {
	enum command command;
	const struct config *first;
	const char *mountpoint; /* as realpath() gives it, or NULL */
	/* Moves to the peers or buffers of `next`. If it fails, it has changed nothing. */
	int (*apply)(struct reload *reload, struct config *next, struct error *error);
	struct config latest; /* of the last reload that succeeded; zeroed until then */
};

static inline const struct config *reload_running(const struct reload *reload)
{
	return reload->latest.file ? &reload->latest : reload->first;
}

/* Takes a struct reload, and logs what came of it. */
void reload_run(void *context);
void reload_destroy(struct reload *reload);

/* For `apply` to call before it opens `path`, which then means what it meant at the start. */
int reload_reach(const struct reload *reload, const char *path, struct error *error);

/* Whether two settings, which may be NULL, are the same. */
bool same_text(const char *one, const char *other);

/* The two kinds of `apply`. Each leaves in `next` what then runs. */
int reload_peers(const struct reload *reload, struct fs *fs, struct client *client,
                 const struct config *next, struct error *error);
/* `*keep` is NULL while the pool is not to be saved. */
int reload_server(const struct reload *reload, struct server *server, struct keep **keep,
                  struct config *next, struct error *error);
