/* The parts of dmafs cp. Functions that return int give 0, or a negative errno with `error` set. */
#pragma once

#include "tools/common/link.h"
#include "tools/common/progress.h"

#include <limits.h>
#include <sys/stat.h>

/* The source or the destination. */
struct end {
	char name[PATH_MAX];           /* for messages, and a local end's path */
	const char *path;              /* within `name`. NULL for a standard stream */
	char host[300];                /* empty if it is local */
	struct peer_settings settings; /* of a remote end, as are the next two */
	struct dmafs_peer *peer;
	struct dmafs_file *file;
	int descriptor;     /* of a local end, or -1 */
	struct stat opened; /* what a local end was like then */
	uint64_t size;      /* a source's bytes to come, or a destination's old length */
	mode_t mode;        /* of a source */
	bool created;       /* a destination that did not exist */
};

/* `stream` is the descriptor that - stands for. Gives EXIT_WRONG_CALL for a malformed operand. */
int end_parse(struct end *end, const struct config *config, const char *operand, int stream,
              struct error *error);
bool end_is_directory(const struct end *end);
/* Adds the source's last name to a destination that is a directory. */
int end_enter_directory(struct end *target, const struct end *source, struct error *error);
int end_open_source(struct end *source, struct error *error);
/* Creates it if need be, and changes nothing of one that exists. */
int end_open_target(struct end *target, mode_t mode, struct error *error);
/* Learns whether an open destination must keep its length. Changes nothing. */
int end_is_fixed(struct end *target, bool *fixed, struct error *error);
/* Removes a destination that this copy created. */
void end_discard(const struct end *target);
/* Cuts the destination's old tail off, and closes it. */
int end_finish(struct end *target, uint64_t length, struct error *error);
/* Explains `status` and returns it. For a remote end it must come from the latest call. */
int end_fail(const struct end *end, int status, const char *verb, struct error *error);

/* Whether `status` says that a destination cannot take so many bytes. */
bool is_lack_of_room(int status);
/* Sets room aside for the source's bytes, or refuses. The destination keeps its content. */
int room_reserve(struct end *target, const struct end *source, struct error *error);

/* Takes what can be had without a second wait. `*count` is 0 only at the end. */
int local_read(struct end *source, char *memory, size_t size, size_t *count, struct error *error);
int local_write(struct end *target, const char *memory, size_t size, struct error *error);

/* Copies the whole source, but stops a local one after `limit` bytes. */
int pipeline_run(struct link *link, struct end *source, struct end *target, uint64_t limit,
                 uint64_t *copied, struct error *error);

/* Copies a directory and all in it. The destination has its final name. */
int copy_tree(struct link *link, const struct end *source, const struct end *target,
              struct error *error);
