"""Shows a program's memory as files, and reads and writes that of other machines.

docs/python.md is the manual.
"""

from ._file import File
from ._library import VERSION as __version__
from ._peer import Peer, Space, connect
from ._server import Buffer, Event, Server

__all__ = ["Buffer", "Event", "File", "Peer", "Server", "Space", "__version__", "connect"]
