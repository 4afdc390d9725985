"""The two ways to a pool, a mount and libdmafs, behind one interface. Any thread may use them."""

import ctypes
import os
import threading
from contextlib import suppress
from ctypes import byref, c_size_t, c_uint64, c_void_p

LARGEST_TRANSFER = 4 << 20


class Descriptor:
    """It closes when its last user lets go, so no thread can close it under another."""

    number = -1

    def __init__(self, path, flags, mode=0):
        self.number = os.open(path, flags | os.O_NOFOLLOW, mode)
        self.path = f"/proc/self/fd/{self.number}"
        self._offset_lock = threading.Lock()

    def __del__(self):
        with suppress(OSError):
            os.close(self.number)

    def listing(self):
        with self._offset_lock:
            return os.listdir(self.number)

    def read(self, size, offset):
        return os.pread(self.number, size, offset)

    def write(self, data, offset):
        return os.pwrite(self.number, data, offset)

    def truncate(self, size):
        os.ftruncate(self.number, size)


class Mount:
    """Paths start at a descriptor, so they never lead into the bare mountpoint of a killed mount."""

    def __init__(self, folder, released):
        self.name = folder
        self.released = released
        self._tops = [Descriptor(folder, os.O_PATH)]

    def recover(self):
        """Moves to a new mount, if there is one. The former descriptors may still be in use."""
        with suppress(OSError):
            try:
                os.statvfs(self._tops[-1].path)
            except OSError:
                self._tops.append(Descriptor(self.name, os.O_PATH))

    def path(self, name):
        return f"{self._tops[-1].path}/{name}"

    def open(self, name, flags, mode=0):
        return Descriptor(self.path(name), flags, mode)


class Library:
    name = "the library"

    def __init__(self, path, options, address):
        self._library = ctypes.CDLL(path)
        self._client, self._peer = c_void_p(), c_void_p()
        self.lock = threading.Lock()  # Guards the memory.
        self.memory = ctypes.create_string_buffer(LARGEST_TRANSFER)
        self.call("client_start", options.encode(), byref(self._client))
        self.call("connect", self._client, address.encode(), byref(self._peer))
        self.call("register", self._client, self.memory, c_size_t(LARGEST_TRANSFER))

    def call(self, function, *arguments):
        if status := getattr(self._library, f"dmafs_{function}")(*arguments):
            raise OSError(-status, f"dmafs_{function}: {os.strerror(-status)}")

    def recover(self):
        """The library reconnects by itself."""

    def open(self, name, flags, mode=0):
        file = c_void_p()
        self.call("open", self._peer, name.encode(), flags, mode, byref(file))
        return LibraryFile(self, file)


class LibraryFile:
    def __init__(self, library, file):
        self._library = library
        self._file = file

    def __del__(self):
        with suppress(OSError):
            self._library.call("close", self._file)

    def _transfer(self, function, size, offset):
        iovec, done = (c_size_t * 2)(ctypes.addressof(self._library.memory), size), c_size_t()
        self._library.call(function, self._file, iovec, c_size_t(1), c_uint64(offset), byref(done))
        return done.value

    def read(self, size, offset):
        with self._library.lock:
            return self._library.memory[:self._transfer("read", size, offset)]

    def write(self, data, offset):
        with self._library.lock:
            ctypes.memmove(self._library.memory, data, len(data))
            return self._transfer("write", len(data), offset)

    def truncate(self, size):
        self._library.call("file_set_length", self._file, c_uint64(size))

    def length(self):
        length = c_uint64()
        self._library.call("file_get_length", self._file, byref(length))
        return length.value
