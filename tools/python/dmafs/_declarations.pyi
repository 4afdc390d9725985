# setup.py writes this module from dmafs.h.
from typing import Any

ffi: Any
