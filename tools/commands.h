/*
 * The commands of the dmafs program. Each returns 0, or sets `error` and returns a negative errno,
 * or EXIT_WRONG_CALL if it finds an operand malformed.
 */
#pragma once

#include "config/config.h"

#define EXIT_WRONG_CALL 2

/* What main() is when the program is run as mount.dmafs. Returns one of mount(8)'s statuses. */
int mount_helper_main(int argc, char **argv);

int command_bench(const struct config *config, struct error *error);
int command_cp(const struct config *config, struct error *error);
int command_mount(const struct config *config, struct error *error);
int command_unmount(const struct config *config, struct error *error);
int command_job(const struct config *config, struct error *error);
int command_info(const struct config *config, struct error *error);
int command_top(const struct config *config, struct error *error);
int command_doctor(const struct config *config, struct error *error);
int command_run(const struct config *config, struct error *error);
int command_serve(const struct config *config, struct error *error);
int command_wait(const struct config *config, struct error *error);
