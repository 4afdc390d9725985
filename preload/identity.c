/*
 * Changes of a process's users and namespaces. With threads that the program does not know of, some
 * of them fail, and others make libc abort. The engine also has to earn the key again afterwards.
 */
#include "preload/real.h"

#include "preload/keeper.h"

#define WRAP(name, parameters, ...)                                                                \
	EXPORTED int name parameters                                                               \
	{                                                                                          \
		keeper_stop();                                                                     \
		return REAL(name)(__VA_ARGS__);                                                    \
	}

/* clang-format off */
WRAP(setuid, (uid_t user), user)
WRAP(seteuid, (uid_t effective), effective)
WRAP(setreuid, (uid_t user, uid_t effective), user, effective)
WRAP(setresuid, (uid_t user, uid_t effective, uid_t saved), user, effective, saved)
WRAP(setgid, (gid_t group), group)
WRAP(setegid, (gid_t effective), effective)
WRAP(setregid, (gid_t group, gid_t effective), group, effective)
WRAP(setresgid, (gid_t group, gid_t effective, gid_t saved), group, effective, saved)
WRAP(setgroups, (size_t count, const gid_t *groups), count, groups)
WRAP(initgroups, (const char *user, gid_t group), user, group)
WRAP(unshare, (int flags), flags)
WRAP(setns, (int fd, int type), fd, type)
