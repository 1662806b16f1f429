"""Putting our own files out of and into the page cache, and checking that it worked."""

import ctypes
import mmap
import os
import time
from pathlib import Path

from harness.commands import Failure

EVICTION_TRIES = 20

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def resident_bytes(file: Path) -> int:
    size = file.stat().st_size
    if size == 0:
        return 0
    pages = ctypes.create_string_buffer(-(-size // mmap.PAGESIZE))
    with file.open("rb") as handle:
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, handle.fileno(), 0)
    failed = _libc.mincore(address, size, pages)
    _libc.munmap(address, size)
    if failed:
        raise Failure(f"cannot tell whether {file} is cached")
    return (len(pages) - pages.raw.count(0)) * mmap.PAGESIZE


def evict(*files: Path) -> None:
    """Pages that are dirty or still being read resist, so this insists, and checks."""
    for file in files:
        for attempt in range(EVICTION_TRIES):
            with file.open("rb") as handle:
                if attempt:
                    os.fsync(handle.fileno())
                os.posix_fadvise(handle.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            if resident_bytes(file) == 0:
                break
            time.sleep(0.005 * attempt)
        else:
            raise Failure(f"{file} stays in memory, so no run would be cold: "
                          "name a folder on a real disk with --dir")


def warm(*files: Path) -> None:
    buffer = bytearray(1 << 20)
    for file in files:
        with file.open("rb", buffering=0) as handle:
            while handle.readinto(buffer):
                pass
