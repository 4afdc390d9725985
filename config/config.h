/* One command's settings, gathered from its INI file and its command line. */
#pragma once

#include "fabric/base/error.h"
#include "fabric/base/settings.h"
#include "fs/settings.h"

#include <stdio.h>

enum command {
	COMMAND_MOUNT,
	COMMAND_UNMOUNT,
	COMMAND_SERVE,
	COMMAND_KEYGEN,
};

/* Owns every string and array in it. */
struct config {
	struct fabric_settings fabric;
	struct mount_settings mount;
	struct server_settings server;
	struct peer_settings *peers;
	size_t peer_count;
	struct buffer_settings *buffers;
	size_t buffer_count;
	char *path;       /* the MOUNTPOINT of mount and unmount, or the FILE of keygen */
	char *ready_file; /* or NULL */
	bool foreground;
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

/* Prints the command's usage, flags and options, from the rows that parse them. */
void config_print_help(FILE *out, enum command command);
