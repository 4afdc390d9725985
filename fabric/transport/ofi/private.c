/*
 * A private copy of libfabric, for a program that is not ours.
 *
 * libfabric reads its settings from the environment, once, into variables that all its users in a
 * process share. We need settings of our own, and may change neither the environment nor what MPI
 * gets. So we load the site's file a second time, from memory, with these edits:
 *
 * - It has no name and prefers its own symbols, so it and the original never stand for each other.
 * - Its getenv() is ofi_getenv(), and its setenv() leaves libfabric's variables alone.
 *
 * Providers that it loads from files of their own are copied too. All other libraries are shared.
 */
#include "fabric/transport/ofi/ofi.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROVIDER_SUFFIX "-fi.so"

/* The copy of libfabric itself, or NULL. */
static void *core;

static void *open_for_copy(const char *name, int flags);

/* cxi sets variables for memory on GPUs as it starts, which would reach MPI's libfabric too. */
static int set_for_copy(const char *name, const char *value, int replace)
{
	return strncmp(name, "FI_", 3) != 0 ? setenv(name, value, replace) : 0;
}

/* What a copy gets for a symbol that it imports, or NULL for whatever the loader finds. */
static void *substitute(const char *name)
{
	if (!strcmp(name, "getenv"))
		return ofi_getenv;
	if (!strcmp(name, "setenv"))
		return set_for_copy;
	if (!strcmp(name, "dlopen"))
		return open_for_copy;
	return core && !strncmp(name, "fi_", 3) ? dlsym(core, name) : NULL;
}

/* The loader takes a local, absolute symbol at its value (since glibc 2.28). */
static void edit_symbols(ElfW(Sym) * symbols, size_t count, const char *names)
{
	for (ElfW(Sym) *symbol = symbols; symbol < symbols + count; symbol++) {
		void *ours = symbol->st_shndx ? NULL : substitute(names + symbol->st_name);

		if (ours) {
			symbol->st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
			symbol->st_shndx = SHN_ABS;
			symbol->st_value = (uintptr_t)ours;
		}
	}
}

static void edit_dynamic(ElfW(Dyn) * entry)
{
	for (; entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == DT_SONAME)
			entry->d_tag = DT_SYMBOLIC;
}

/* The loader has accepted this file already, so it is well formed. */
static int edit(int fd, size_t size)
{
	char *image = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	const ElfW(Ehdr) *header = (void *)image;
	const ElfW(Shdr) * sections;
	int status;

	if (image == MAP_FAILED)
		return -errno;
	status = header->e_shnum ? 0 : -ENOEXEC;
	sections = (void *)(image + header->e_shoff);
	for (size_t i = 0; i < header->e_shnum; i++) {
		void *contents = image + sections[i].sh_offset;

		if (sections[i].sh_type == SHT_DYNAMIC)
			edit_dynamic(contents);
		if (sections[i].sh_type == SHT_DYNSYM)
			edit_symbols(contents, sections[i].sh_size / sizeof(ElfW(Sym)),
			             image + sections[sections[i].sh_link].sh_offset);
	}
	munmap(image, size);
	return status;
}

static int fill(int copy, int original)
{
	struct rlimit limit;
	struct stat file;

	if (fstat(original, &file) || getrlimit(RLIMIT_FSIZE, &limit))
		return -errno;
	/* Passing the limit would raise SIGXFSZ. */
	if ((rlim_t)file.st_size > limit.rlim_cur)
		return -EFBIG;
	for (off_t done = 0; done < file.st_size;) {
		ssize_t size = sendfile(copy, original, &done, (size_t)(file.st_size - done));

		if (size <= 0)
			return size ? -errno : -EIO;
	}
	return edit(copy, (size_t)file.st_size);
}

/* Returns the descriptor of an edited copy of the file, or a negative errno. */
static int make_copy(const char *path)
{
	int original = open(path, O_RDONLY | O_CLOEXEC);
	int copy = original < 0 ? -1 : memfd_create(basename(path), MFD_CLOEXEC);
	int status = copy < 0 ? -errno : fill(copy, original);

	if (original >= 0)
		close(original);
	if (status && copy >= 0)
		close(copy);
	return status ?: copy;
}

/* The descriptor stays open, because the loader would take its number for this library's name. */
static int load_copy(void *original, void **loaded, struct error *error)
{
	char process[PATH_MAX], path[PATH_MAX + 32];
	const struct link_map *map;
	int fd;

	/* To a debugger, /proc/self would mean itself. */
	if (dlinfo(original, RTLD_DI_LINKMAP, (void *)&map) || !realpath("/proc/self", process))
		return fail(error, -errno, "cannot find /proc/self: %m");
	fd = make_copy(map->l_name);
	if (fd < 0)
		return fail(error, fd, "cannot copy %s into memory: %s", map->l_name,
		            strerror(-fd));
	snprintf(path, sizeof(path), "%s/fd/%d", process, fd);
	*loaded = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (*loaded)
		return 0;
	close(fd);
	return fail(error, -ELIBACC, "cannot load a copy of %s: %s", map->l_name, dlerror());
}

/* The dlopen() of a copy. A provider that cannot be copied is left out, since MPI may be using it.
 */
static void *open_for_copy(const char *name, int flags)
{
	void *original = dlopen(name, flags), *copy = NULL;
	struct error ignored;

	if (!original || !name || !strstr(name, PROVIDER_SUFFIX))
		return original;
	load_copy(original, &copy, &ignored);
	dlclose(original);
	return copy;
}

int ofi_load_private(void *original, void **copy, struct error *error)
{
	int status = core ? 0 : load_copy(original, &core, error);

	*copy = core;
	return status;
}
