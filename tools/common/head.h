/* What `dmafs serve --volume` does as it starts, and again on a reload. `list` is a host list. */
#pragma once

#include "fabric/server/server.h"

/* As server_take_over(), and then as the next. */
int head_start(struct server *server, const char *list, struct error *error);
/* As volume_set_members(). */
int head_set_members(struct server *server, const char *list, struct error *error);
