#include "config/loader.h"

#include <stdlib.h>

static int load(struct loader *loader, int argc, char **argv, struct error *error)
{
	struct mount_settings *mount = &loader->config.mount;
	int result = flags_load(loader, PASS_HELP, argc, argv, error);

	if (loader->config.help)
		return result;
	mount->uid = mount->gid = ID_UNSET;
	for (const struct section_kind *kind = section_kinds; kind->name && !result; kind++)
		result = options_init(kind->groups, loader, error);
	if (!result)
		result = flags_load(loader, PASS_FILE, argc, argv, error);
	if (!result)
		result = flags_load(loader, PASS_REST, argc, argv, error);
	if (!result)
		result = kernel_flags_join(&loader->kernel_flags, &mount->kernel_flags, error);
	return result ? result : command_complete(loader, error);
}

/* The rows know which fields are strings, and they count their offsets from a loader. */
static void free_options(struct loader *loader)
{
	for (const struct section_kind *kind = section_kinds; kind->name; kind++)
		options_free(kind->groups, loader);
}

int config_load(struct config *config, enum command command, int argc, char **argv,
                struct error *error)
{
	struct loader loader = { .command = command, .config = { .argc = argc, .argv = argv } };
	int result = load(&loader, argc, argv, error);

	*config = loader.config;
	loader.config = (struct config){ 0 };
	free_options(&loader);
	claims_free(&loader.peer_names);
	claims_free(&loader.buffer_names);
	return result;
}

void config_free(struct config *config)
{
	free_options(&(struct loader){ .config = *config });
	for (size_t i = 0; i < config->peer_count; i++) {
		free(config->peers[i].name);
		free(config->peers[i].key_file);
		free(config->peers[i].region);
	}
	for (size_t i = 0; i < config->buffer_count; i++) {
		free(config->buffers[i].name);
		free(config->buffers[i].file);
	}
	free(config->peers);
	free(config->buffers);
	free(config->mount.kernel_flags);
	free(config->path);
	free(config->source);
	*config = (struct config){ 0 };
}
