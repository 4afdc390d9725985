/*
 * A private copy of libfabric.
 *
 * libfabric reads its settings from the environment, once, into variables that all its users in a
 * process share. We need settings of our own, and in a program that is not ours may change
 * neither the environment nor what MPI gets. So we load the site's file from memory, with these
 * edits:
 *
 * - It has no name and prefers its own symbols, so it and the original never stand for each other.
 * - Its getenv() is ofi_getenv(), and its setenv() leaves libfabric's variables alone.
 * - It does not read the kernel's symbols, which takes 0.1 s, to learn if it can reach a GPU.
 * - A lean copy goes without some libraries: see lean.c. The dmafs program uses that one too.
 *
 * Providers that it loads from files of their own are copied too. All other libraries are shared.
 */
#include "fabric/transport/ofi/ofi.h"

#include "fabric/base/module.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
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

static FILE *open_stream_for_copy(const char *path, const char *mode)
{
	return fopen(strcmp(path, "/proc/kallsyms") != 0 ? path : "/dev/null", mode);
}

/* What a copy gets for a symbol that it imports, or NULL for whatever the loader finds. */
static void *substitute(const char *name, bool lean)
{
	if (!strcmp(name, "getenv"))
		return ofi_getenv;
	if (!strcmp(name, "setenv"))
		return set_for_copy;
	if (!strcmp(name, "dlopen"))
		return open_for_copy;
	if (!strcmp(name, "fopen"))
		return open_stream_for_copy;
	if (lean && ofi_slow_library_stub(name))
		return ofi_slow_library_stub(name);
	return core && !strncmp(name, "fi_", 3) ? dlsym(core, name) : NULL;
}

/* The loader takes a local, absolute symbol at its value (since glibc 2.28). */
static void edit_symbols(ElfW(Sym) * symbols, size_t count, const char *names, bool lean)
{
	for (ElfW(Sym) *symbol = symbols; symbol < symbols + count; symbol++) {
		void *ours = symbol->st_shndx ? NULL : substitute(names + symbol->st_name, lean);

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

/* libc is to stand for a slow library, so it must be excused from having that one's versions. */
static void excuse_versions(char *at, size_t count, const char *names)
{
	for (; count--; at += ((ElfW(Verneed) *)at)->vn_next) {
		const ElfW(Verneed) *library = (void *)at;
		char *version = at + library->vn_aux;

		for (size_t i = 0;
		     i < library->vn_cnt && ofi_is_slow_library(names + library->vn_file); i++) {
			((ElfW(Vernaux) *)version)->vna_flags |= VER_FLG_WEAK;
			version += ((ElfW(Vernaux) *)version)->vna_next;
		}
	}
}

/* Returns whether it had any. The table of versions names them by the same strings. */
static bool drop_slow_libraries(const ElfW(Dyn) * entry, char *names)
{
	bool dropped = false;

	for (; entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == DT_NEEDED && ofi_is_slow_library(names + entry->d_un.d_val)) {
			memcpy(names + entry->d_un.d_val, LIBC_SO, sizeof(LIBC_SO));
			dropped = true;
		}
	}
	return dropped;
}

/* This tells a library from a file that is cut short, or is something else. */
static bool has_sections(const ElfW(Ehdr) * header, size_t size)
{
	return size >= sizeof(*header) && !memcmp(header->e_ident, ELFMAG, SELFMAG) &&
	       header->e_shentsize == sizeof(ElfW(Shdr)) && header->e_shnum &&
	       header->e_shoff < size &&
	       header->e_shnum * sizeof(ElfW(Shdr)) <= size - header->e_shoff;
}

static int edit_image(char *image, bool lean)
{
	const ElfW(Ehdr) *header = (void *)image;
	const ElfW(Shdr) *sections = (void *)(image + header->e_shoff);
	const ElfW(Shdr) *dynamic = NULL;

	for (const ElfW(Shdr) *section = sections; section < sections + header->e_shnum;
	     section++) {
		void *contents = image + section->sh_offset;

		if (section->sh_type == SHT_DYNAMIC)
			dynamic = section;
		if (section->sh_type == SHT_DYNSYM)
			edit_symbols(contents, section->sh_size / sizeof(ElfW(Sym)),
			             image + sections[section->sh_link].sh_offset, lean);
		if (section->sh_type == SHT_GNU_verneed && lean)
			excuse_versions(contents, section->sh_info,
			                image + sections[section->sh_link].sh_offset);
	}
	if (!dynamic)
		return -ENOEXEC;
	edit_dynamic((void *)(image + dynamic->sh_offset));
	return !lean || drop_slow_libraries((void *)(image + dynamic->sh_offset),
	                                    image + sections[dynamic->sh_link].sh_offset)
	               ? 0
	               : -ENOENT;
}

static int edit(int fd, size_t size, bool lean)
{
	char *image = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	int status;

	if (image == MAP_FAILED)
		return -errno;
	status = has_sections((void *)image, size) ? edit_image(image, lean) : -ENOEXEC;
	munmap(image, size);
	return status;
}

static int fill(int copy, int original, bool lean)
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
	return edit(copy, (size_t)file.st_size, lean);
}

/* Returns the descriptor of an edited copy of the file, or a negative errno. */
static int make_copy(const char *path, bool lean)
{
	int original = open(path, O_RDONLY | O_CLOEXEC);
	int copy = original < 0 ? -1 : memfd_create(basename(path), MFD_CLOEXEC);
	int status = copy < 0 ? -errno : fill(copy, original, lean);

	if (original >= 0)
		close(original);
	if (status && copy >= 0)
		close(copy);
	return status ?: copy;
}

/* The descriptor stays open, because the loader would take its number for this library's name. */
static int load_file(const char *file, bool lean, void **loaded, struct error *error)
{
	char process[PATH_MAX], path[PATH_MAX + 32];
	int fd;

	/* To a debugger, /proc/self would mean itself. */
	if (!realpath("/proc/self", process))
		return fail(error, -errno, "cannot find /proc/self: %m");
	fd = make_copy(file, lean);
	if (fd < 0)
		return fail(error, fd, "cannot copy %s into memory: %s", file, strerror(-fd));
	snprintf(path, sizeof(path), "%s/fd/%d", process, fd);
	*loaded = module_open(path, RTLD_LOCAL);
	if (*loaded)
		return 0;
	close(fd);
	return fail(error, -ELIBACC, "cannot load a copy of %s: %s", file, dlerror());
}

static int load_copy(void *original, void **loaded, struct error *error)
{
	const struct link_map *map;

	if (dlinfo(original, RTLD_DI_LINKMAP, (void *)&map))
		return fail(error, -ELIBACC, "cannot find a library's file: %s", dlerror());
	return load_file(map->l_name, false, loaded, error);
}

void *ofi_load_lean_copy(const char *path)
{
	struct error ignored;

	if (!core)
		load_file(path, true, &core, &ignored);
	return core;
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

void ofi_forget_private(void)
{
	core = NULL;
}
