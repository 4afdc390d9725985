/* The functions that the shim stands in front of. It comes first in each file that defines one. */
#pragma once

/* These would rename them. */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE

#include <grp.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

_Static_assert(sizeof(off_t) == sizeof(off64_t), "each name with 64 is taken for an alias");

#define EXPORTED __attribute__((visibility("default")))
#define ALIAS(other, name) EXPORTED extern typeof(name) other __attribute__((alias(#name)))

/* An older libc lacks these. */
int close_range(unsigned first, unsigned last, int flags);
void closefrom(int first);

/* clang-format off */
#define REAL_FUNCTIONS(X)                                                 \
	X(read) X(pread) X(readv) X(preadv) X(preadv2)                    \
	X(write) X(pwrite) X(writev) X(pwritev) X(pwritev2)               \
	X(sendfile) X(copy_file_range)                                    \
	X(close) X(dup2) X(dup3) X(close_range) X(closefrom) X(fclose)    \
	X(setuid) X(seteuid) X(setreuid) X(setresuid)                     \
	X(setgid) X(setegid) X(setregid) X(setresgid)                     \
	X(setgroups) X(initgroups) X(unshare) X(setns) X(syscall)
/* clang-format on */

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it is a member's name */
#define REAL_MEMBER(name) typeof(name) *name;
extern struct real {
	REAL_FUNCTIONS(REAL_MEMBER)
} real;

void real_resolve(void);

/* Another library's constructor may call us before ours has run. */
#define REAL(name) (__builtin_expect(!real.name, 0) ? (real_resolve(), real.name) : real.name)
