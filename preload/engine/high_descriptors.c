/*
 * Each descriptor that the engine or its libraries may keep is moved up, out of the way of the
 * numbers that a program counts on. It is closed on exec, and the shim knows of it.
 */
#include "preload/real.h"

#include "preload/engine/internal.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

/* Found ahead, since dlsym() waits while the program runs a constructor, which may be calling us.
 */
/* clang-format off */
#define NEXT_FUNCTIONS(X)                                       \
	X(closedir) X(socket) X(socketpair) X(accept4) X(pipe2) \
	X(epoll_create1) X(eventfd) X(timerfd_create) X(memfd_create)
/* clang-format on */
#define NEXT(name) (next.name ? next.name : (find_next(), next.name))

static struct {
	NEXT_FUNCTIONS(REAL_MEMBER)
} next;

__attribute__((constructor)) static void find_next(void)
{
#define FIND(name) next.name = (typeof(next.name))dlsym(RTLD_NEXT, #name);
	NEXT_FUNCTIONS(FIND)
}

/* The starts of two structs of libibverbs, whose descriptors the kernel makes. */
struct verbs_context {
	void *device, *operations[32];
	int command_fd, event_fd;
};

struct verbs_channel {
	struct verbs_context *context;
	int fd;
};

struct verbs_context *ibv_open_device(void *device);
struct verbs_channel *ibv_create_comp_channel(struct verbs_context *context);

int close(int fd)
{
	if (fd >= 0 && fd < OWNED_DESCRIPTORS_MAX)
		host->own(fd, false);
	return (int)syscall(SYS_close, fd);
}

/* Takes a failure too. */
static int raise_up(int low)
{
	int fd = low < 0 ? low : fcntl(low, F_DUPFD_CLOEXEC, host->descriptor_floor);

	if (low < 0)
		return low;
	close(low);
	if (fd >= 0 && fd < OWNED_DESCRIPTORS_MAX) {
		host->own(fd, true);
		return fd;
	}
	close(fd);
	errno = EMFILE;
	return -1;
}

static int raise_both(int status, int fds[2])
{
	if (status)
		return status;
	fds[0] = raise_up(fds[0]);
	fds[1] = raise_up(fds[1]);
	if (fds[0] >= 0 && fds[1] >= 0)
		return 0;
	close(MAX(fds[0], fds[1]));
	errno = EMFILE;
	return -1;
}

int open(const char *path, int flags, ...)
{
	mode_t mode = 0;
	va_list list;

	va_start(list, flags);
	if (flags & O_CREAT)
		mode = va_arg(list, mode_t);
	va_end(list);
	return raise_up(openat(AT_FDCWD, path, flags | O_CLOEXEC, mode));
}

ALIAS(open64, open);

DIR *opendir(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECTORY);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);

	if (fd >= 0 && !directory)
		close(fd);
	return directory;
}

int closedir(DIR *directory)
{
	if (dirfd(directory) < OWNED_DESCRIPTORS_MAX)
		host->own(dirfd(directory), false);
	return NEXT(closedir)(directory);
}

int socket(int family, int type, int protocol)
{
	return raise_up(NEXT(socket)(family, type | SOCK_CLOEXEC, protocol));
}

int socketpair(int family, int type, int protocol, int fds[2])
{
	return raise_both(NEXT(socketpair)(family, type | SOCK_CLOEXEC, protocol, fds), fds);
}

int accept4(int fd, __SOCKADDR_ARG address, socklen_t *size, int flags)
{
	return raise_up(NEXT(accept4)(fd, address, size, flags | SOCK_CLOEXEC));
}

int accept(int fd, __SOCKADDR_ARG address, socklen_t *size)
{
	return accept4(fd, address, size, 0);
}

int pipe2(int fds[2], int flags)
{
	return raise_both(NEXT(pipe2)(fds, flags | O_CLOEXEC), fds);
}

int pipe(int fds[2])
{
	return pipe2(fds, 0);
}

int epoll_create1(int flags)
{
	return raise_up(NEXT(epoll_create1)(flags | EPOLL_CLOEXEC));
}

int epoll_create(int size UNUSED)
{
	return epoll_create1(0);
}

int eventfd(unsigned count, int flags)
{
	return raise_up(NEXT(eventfd)(count, flags | EFD_CLOEXEC));
}

int timerfd_create(clockid_t clock, int flags)
{
	return raise_up(NEXT(timerfd_create)(clock, flags | TFD_CLOEXEC));
}

/* A library that was loaded from one does not need it, so it counts as ours only if we say so. */
int memfd_create(const char *name, unsigned flags)
{
	int fd = raise_up(NEXT(memfd_create)(name, flags | MFD_CLOEXEC));

	if (fd >= 0)
		host->own(fd, false);
	return fd;
}

/* It is not among the engine's own libraries, so RTLD_NEXT would not find it. */
static void *find_verbs(const char *name)
{
	return dlsym(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD), name);
}

struct verbs_context *ibv_open_device(void *device)
{
	struct verbs_context *context =
		((typeof(ibv_open_device) *)find_verbs("ibv_open_device"))(device);

	if (context)
		context->event_fd = raise_up(context->event_fd);
	return context;
}

struct verbs_channel *ibv_create_comp_channel(struct verbs_context *context)
{
	struct verbs_channel *channel =
		((typeof(ibv_create_comp_channel) *)find_verbs("ibv_create_comp_channel"))(context);

	if (channel)
		channel->fd = raise_up(channel->fd);
	return channel;
}
