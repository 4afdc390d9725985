#include "fabric/control/key.h"
#include "tools/commands.h"
#include "tools/common/daemon.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static int command_keygen(const struct config *config, struct error *error)
{
	return key_create(config->path, error);
}

/* clang-format off */
static int (*const commands[COMMAND_COUNT])(const struct config *config, struct error *error) = {
	[COMMAND_SERVE] = command_serve,
	[COMMAND_MOUNT] = command_mount,
	[COMMAND_UNMOUNT] = command_unmount,
	[COMMAND_JOB] = command_job,
	[COMMAND_RUN] = command_run,
	[COMMAND_CP] = command_cp,
	[COMMAND_INFO] = command_info,
	[COMMAND_TOP] = command_top,
	[COMMAND_BENCH] = command_bench,
	[COMMAND_DOCTOR] = command_doctor,
	[COMMAND_WAIT] = command_wait,
	[COMMAND_KEYGEN] = command_keygen,
};
/* clang-format on */

static void print_help(FILE *out)
{
	fputs("Usage: dmafs COMMAND [ARGUMENT...]\n"
	      "Mounts other machines' memory as files, over RDMA or TCP.\n\n",
	      out);
	for (enum command command = 0; command < COMMAND_COUNT; command++)
		fprintf(out, "  %-9s %s\n", command_rows[command].name,
		        command_rows[command].summary);
	fputs("\ndmafs COMMAND --help describes a command, and dmafs --version gives the "
	      "version.\n",
	      out);
}

static int run(enum command command, int argc, char **argv)
{
	int exit_status = EXIT_FAILURE;
	struct config config;
	struct error error;
	int status = config_load(&config, command, argc, argv, &error);

	if (status == -EINVAL)
		exit_status = EXIT_WRONG_CALL;
	else if (!status && config.help)
		config_print_help(stdout, command);
	else if (!status)
		status = commands[command](&config, &error);
	if (!status && (fflush(stdout) || ferror(stdout)))
		status = fail(&error, -EIO, "cannot write to standard output: %m");
	if (status == EXIT_WRONG_CALL)
		exit_status = EXIT_WRONG_CALL;
	if (status)
		log_print(&program_log, LOG_ERR, "%s", error.text);
	config_free(&config);
	return status ? exit_status : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (!strcmp(program_invocation_short_name, "mount.dmafs") ||
	    !strcmp(program_invocation_short_name, "mount.fuse.dmafs"))
		return mount_helper_main(argc, argv);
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
	for (enum command command = 0; command < COMMAND_COUNT; command++)
		if (!strcmp(argv[1], command_rows[command].name))
			return run(command, argc - 1, argv + 1);
	log_print(&program_log, LOG_ERR, "unknown command '%s': dmafs --help lists them", argv[1]);
	return EXIT_WRONG_CALL;
}
