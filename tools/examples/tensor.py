#!/usr/bin/env python3
"""Exposes a numpy array as the file "weights", and prints its sum whenever a writer closes it.

    ./tensor.py listen=127.0.0.1:7433 &
    dmafs mount job=127.0.0.1 /mnt/mem
    python3 -c 'import numpy; print(numpy.fromfile("/mnt/mem/job/weights", numpy.float32))'
"""
import select
import signal
import sys
from ctypes import CDLL, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p

import numpy

DMAFS_WRITABLE = 0x1
DMAFS_EVENT_CLOSED = 0x4

dmafs = CDLL("libdmafs.so.0")
dmafs.dmafs_last_error.restype = c_char_p
dmafs.dmafs_server_address.restype = c_char_p
dmafs.dmafs_expose.argtypes = [c_void_p, c_char_p, c_void_p, c_size_t, c_uint, c_void_p]


def check(status: int) -> None:
    if status:
        sys.exit(dmafs.dmafs_last_error().decode(errors="replace"))


def main() -> None:
    weights = numpy.arange(1000, dtype=numpy.float32)
    server, buffer, fd, events = c_void_p(), c_void_p(), c_int(), c_uint()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    check(dmafs.dmafs_server_start(",".join(sys.argv[1:]).encode(), byref(server)))
    try:
        # The array must be contiguous, and must live until the server has stopped.
        check(dmafs.dmafs_expose(server, b"weights", weights.ctypes.data, weights.nbytes,
                                 DMAFS_WRITABLE, None))
        check(dmafs.dmafs_server_event_fd(server, byref(fd)))
        print(dmafs.dmafs_server_address(server).decode(), flush=True)
        while select.select([fd.value], [], []):
            check(dmafs.dmafs_server_next_event(server, byref(buffer), byref(events)))
            if events.value & DMAFS_EVENT_CLOSED:
                print("sum:", weights.sum(), flush=True)
    except KeyboardInterrupt:
        pass
    finally:
        dmafs.dmafs_server_stop(server)


if __name__ == "__main__":
    main()
