/* dmafs unmount */
#include "tools/commands.h"
#include "tools/common/mount_table.h"

int command_unmount(const struct config *config, struct error *error)
{
	return mount_table_unmount(config->path, false, error);
}
