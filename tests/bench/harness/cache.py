"""Putting our own files out of and into the page cache, and checking that it worked."""

import contextlib
import ctypes
import mmap
import os
import time
from collections.abc import Iterator
from pathlib import Path

from harness.commands import Failure

EVICTION_TRIES = 20
HINT_BYTES = 128 * 1024  # the kernel cuts a hint short at the size of its readahead

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p]
_libc.munmap.argtypes = _libc.mlock.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


@contextlib.contextmanager
def _mapped(file: Path, size: int) -> Iterator[int]:
    with file.open("rb") as handle:
        address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, handle.fileno(), 0)
    try:
        yield address
    finally:
        _libc.munmap(address, size)


def resident_bytes(file: Path) -> int:
    size = file.stat().st_size
    if size == 0:
        return 0
    pages = ctypes.create_string_buffer(-(-size // mmap.PAGESIZE))
    with _mapped(file, size) as address:
        if _libc.mincore(address, size, pages):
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


@contextlib.contextmanager
def held(*files: Path) -> Iterator[None]:
    """Locks the files into the page cache, for a long run that counts on finding them there.

    To read them once is not enough. Some virtual machines page out what has lain idle for a minute,
    however much memory is free. The kernel also unlocks a large folio when it splits one to compact
    memory, so the files are fetched anew by hints, which bring in single pages.
    """
    evict(*files)
    with contextlib.ExitStack() as undo:
        for file in files:
            size = file.stat().st_size
            with file.open("rb") as handle:
                for offset in range(0, size, HINT_BYTES):
                    os.posix_fadvise(handle.fileno(), offset, HINT_BYTES, os.POSIX_FADV_WILLNEED)
            if _libc.mlock(undo.enter_context(_mapped(file, size)), size):
                raise Failure(f"cannot lock {file} into memory: "
                              f"{os.strerror(ctypes.get_errno())}. Raise `ulimit -l`")
        yield
