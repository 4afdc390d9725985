/* One command's settings, gathered from its INI file and its command line. */
#pragma once

#include "fabric/base/error.h"
#include "fabric/base/settings.h"
#include "fs/settings.h"

#include <stdio.h>

/* In the order in which --help lists them. */
enum command {
	COMMAND_SERVE,
	COMMAND_MOUNT,
	COMMAND_UNMOUNT,
	COMMAND_JOB,
	COMMAND_RUN,
	COMMAND_CP,
	COMMAND_WAIT,
	COMMAND_INFO,
	COMMAND_TOP,
	COMMAND_BENCH,
	COMMAND_DOCTOR,
	COMMAND_KEYGEN,
	COMMAND_COUNT,
};

struct command_row {
	const char *name;
	const char *operands;
	const char *last_operand; /* what is missing without config.path; NULL if nothing is */
	const char *summary, *description;
};

extern const struct command_row command_rows[COMMAND_COUNT];

/* Owns every string and array in it. */
struct config {
	struct fabric_settings fabric;
	struct mount_settings mount;
	struct server_settings server;
	struct peer_settings *peers;
	size_t peer_count;
	struct buffer_settings *buffers;
	size_t buffer_count;
	/* The PEER of info, bench or doctor, from config_find_peer(). Without one, no name. */
	struct peer_settings peer;
	char *path;   /* the last operand as it was typed, or NULL */
	char *source; /* of cp. Of job, the action */
	/* Borrowed from config_load()'s caller, so that the same call can be made again. */
	int argc;
	char **argv;
	char **program;   /* of run, with its arguments: the rest of argv */
	const char *file; /* the value of -c, or NULL */
	char *ready_file; /* or NULL */
	char *volume;     /* a host list of its members, or NULL */
	char *keep;       /* the directory of the saved pool, or NULL */
	uint64_t after;   /* of wait, if has_after */
	bool has_after;
	bool json;
	bool full;         /* of doctor */
	bool stats, eager; /* of run */
	bool recursive;    /* of cp */
	bool no_mount;     /* of job, as are the next two */
	const char *stage_in, *stage_out;
	bool foreground;
	/* Or NULL. Serve calls it with its address once that works, and mount with its path. */
	void (*announce)(const char *where);
	bool help; /* --help was given, and nothing else is filled in */
};

/*
 * Reads the arguments that follow the command's name (argv[0] is that name) and the INI file
 * that they name. Returns 0, -EINVAL for a wrong call or a bad file, or another negative errno
 * if the file cannot be read. Either way, config_free() releases `config`.
 */
int config_load(struct config *config, enum command command, int argc, char **argv,
                struct error *error);
void config_free(struct config *config);

/*
 * Looks `typed` up among the file's [peer NAME] sections, and else reads it as HOST[:PORT]. `peer`
 * borrows its strings from `config` and from `typed`. Returns 0 or -EINVAL.
 */
int config_find_peer(const struct config *config, const char *typed, struct peer_settings *peer,
                     struct error *error);

/* Prints the command's usage, flags and options, from the rows that parse them. */
void config_print_help(FILE *out, enum command command);
