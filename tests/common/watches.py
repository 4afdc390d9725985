"""inotify, and making the kernel forget what a watch does not hold."""

import ctypes
import os
import select

from calls import DEADLINE

IN_MODIFY, IN_CREATE = 0x2, 0x100
_MS_NOSUID, _MS_NODEV, _MS_REMOUNT = 2, 4, 32
_libc = ctypes.CDLL(None)


def watch(path, mask):
    events = _libc.inotify_init1(0)
    assert _libc.inotify_add_watch(events, os.fsencode(path), mask) > 0
    return events


def next_event(events):
    """Waits for news, and returns the name in it."""
    assert select.select([events], [], [], DEADLINE)[0], "no news came"
    return os.read(events, 4096)[16:].rstrip(b"\0").decode()


def forget_names(mount):
    """Drops the kernel's names as a shortage of memory does, and has a/other-* take their memory."""
    flags = _MS_REMOUNT | _MS_NOSUID | _MS_NODEV
    assert _libc.mount(None, os.fsencode(mount), None, flags, None) == 0
    for index in range(1, 21):
        os.stat(f"{mount}/a/other-{index}")
