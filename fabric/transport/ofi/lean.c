/*
 * Loading libfabric without what makes it slow to start. Distributions link it to two libraries for
 * Intel's old cards, each of which times the processor's clock for 0.1 s as it loads. A private
 * copy can leave them out, if we find the file without the loader, which would load them.
 */
#include "fabric/transport/ofi/ofi.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOADER_CACHE "/etc/ld.so.cache"
#define CARDS "/dev/{ipath,hfi1}*"
#define PSM_INTERNAL_ERROR 8

static int fail_always(void)
{
	return PSM_INTERNAL_ERROR;
}

static const char *explain_always(void)
{
	return "this machine has no such card";
}

bool ofi_is_slow_library(const char *name)
{
	return !strcmp(name, "libpsm_infinipath.so.1") || !strcmp(name, "libpsm2.so.2");
}

void *ofi_slow_library_stub(const char *symbol)
{
	if (strncmp(symbol, "psm_", 4) != 0 && strncmp(symbol, "psm2_", 5) != 0)
		return NULL;
	return strstr(symbol, "_error_get_string") ? (void *)explain_always : (void *)fail_always;
}

/* Returns false if `found` has another file already. */
static bool consider(const char *path, char found[PATH_MAX])
{
	char resolved[PATH_MAX];

	if (!realpath(path, resolved))
		return true;
	if (!*found)
		memcpy(found, resolved, strlen(resolved) + 1);
	return !strcmp(found, resolved);
}

/* The first of the loader's folders that has it. */
static bool search_folders(const char *name, char found[PATH_MAX])
{
	Dl_serinfo size, *folders = NULL;
	char path[PATH_MAX];
	Dl_info ignored;
	void *self;
	bool listed = dladdr1(search_folders, &ignored, &self, RTLD_DL_LINKMAP) &&
	              !dlinfo(self, RTLD_DI_SERINFOSIZE, &size) &&
	              (folders = malloc(size.dls_size)) &&
	              !dlinfo(self, RTLD_DI_SERINFOSIZE, folders) &&
	              !dlinfo(self, RTLD_DI_SERINFO, folders);

	for (const Dl_serpath *folder = listed ? folders->dls_serpath : NULL;
	     listed && folder < folders->dls_serpath + folders->dls_cnt && !*found; folder++) {
		snprintf(path, sizeof(path), "%s/%s", folder->dls_name, name);
		consider(path, found);
	}
	free(folders);
	return listed;
}

/* Its paths are plain strings, in every format that it has had. */
static bool cache_agrees(const char *name, char found[PATH_MAX])
{
	FILE *cache = fopen(LOADER_CACHE, "re");
	bool agrees = cache || errno == ENOENT;
	char *text = NULL;
	size_t room = 0;

	while (cache && agrees && getdelim(&text, &room, '\0', cache) > 0)
		if (*text == '/' && !strcmp(basename(text), name))
			agrees = consider(text, found);
	free(text);
	if (cache)
		fclose(cache);
	return agrees;
}

/* The loader does not say where among its folders the cache comes, so the two have to agree. */
void *ofi_load_lean(const char *name)
{
	char path[PATH_MAX] = "";
	glob_t cards;

	if (!glob(CARDS, GLOB_BRACE, NULL, &cards)) {
		globfree(&cards);
		return NULL;
	}
	if (!search_folders(name, path) || !cache_agrees(name, path) || !*path)
		return NULL;
	return ofi_load_lean_copy(path);
}
