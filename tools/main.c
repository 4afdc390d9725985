#include "fabric/control/key.h"
#include "tools/commands.h"
#include "tools/daemon.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define EXIT_WRONG_CALL 2

static int command_keygen(const struct config *config, struct error *error)
{
	return key_create(config->path, error);
}

static const struct row {
	const char *name, *summary;
	enum command command;
	int (*run)(const struct config *config, struct error *error);
} commands[] = {
	{ "serve", "expose this machine's memory", COMMAND_SERVE, command_serve },
	{ "mount", "mount peers' memory as files", COMMAND_MOUNT, command_mount },
	{ "unmount", "unmount it", COMMAND_UNMOUNT, command_unmount },
	{ "keygen", "make a key file", COMMAND_KEYGEN, command_keygen },
};

static void print_help(FILE *out)
{
	fputs("Usage: dmafs COMMAND [ARGUMENT...]\n"
	      "Mounts other machines' memory as files, over RDMA or TCP.\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].summary);
	fputs("\ndmafs COMMAND --help describes a command, and dmafs --version gives the "
	      "version.\n",
	      out);
}

static int run(const struct row *row, int argc, char **argv)
{
	int exit_status = EXIT_FAILURE;
	struct config config;
	struct error error;
	int status = config_load(&config, row->command, argc, argv, &error);

	if (status == -EINVAL)
		exit_status = EXIT_WRONG_CALL;
	else if (!status && config.help)
		config_print_help(stdout, row->command);
	else if (!status)
		status = row->run(&config, &error);
	if (status)
		log_print(&program_log, LOG_ERR, "%s", error.text);
	config_free(&config);
	return status ? exit_status : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return EXIT_WRONG_CALL;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) {
		print_help(stdout);
		return EXIT_SUCCESS;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("dmafs " DMAFS_VERSION);
		return EXIT_SUCCESS;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(argv[1], commands[i].name))
			return run(&commands[i], argc - 1, argv + 1);
	log_print(&program_log, LOG_ERR, "unknown command '%s': dmafs --help lists them", argv[1]);
	return EXIT_WRONG_CALL;
}
