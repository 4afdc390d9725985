/* The commands of the dmafs program. Each returns 0, or a negative errno with `error` set. */
#pragma once

#include "config/config.h"

int command_mount(const struct config *config, struct error *error);
int command_unmount(const struct config *config, struct error *error);
int command_serve(const struct config *config, struct error *error);
