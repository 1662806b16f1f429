"""Cgroups of our own that limit memory or reads, under version 1 or 2."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from harness.commands import IS_ROOT, Unavailable

ROOT = Path("/sys/fs/cgroup")


def parent_for(version_1: str, version_2: str) -> tuple[Path, bool]:
    """Takes a controller's two names. Returns where to make a group, and whether that is version 1.

    It is as near below the caller's own cgroup as the kernel allows, so that its limits still hold.
    """
    groups = dict(line.split(":", 2)[1:]
                  for line in Path("/proc/self/cgroup").read_text().splitlines())
    if version_1 in groups:
        return ROOT / version_1 / groups[version_1].lstrip("/"), True
    own = ROOT / groups.get("", "").lstrip("/")
    for group in own, *own.parents:
        delegated = group / "cgroup.subtree_control"
        if delegated.exists() and version_2 in delegated.read_text().split():
            return group, False
    raise Unavailable(f"no cgroup offers the {version_2} controller")


def launcher(members: Path) -> list[str]:
    """Words that run the command after them within the limit, as root or the server's user."""
    if IS_ROOT:
        shutil.chown(members, "nobody")
    return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(members)]


@contextlib.contextmanager
def new_group(parent: Path) -> Iterator[Path]:
    group = parent / f"foreread-bench-{os.getpid()}"
    try:
        group.mkdir()
    except OSError as error:
        raise Unavailable(f"cannot make a cgroup: {error}") from error
    try:
        yield group
    finally:
        group.rmdir()


@contextlib.contextmanager
def memory_limit(size: int) -> Iterator[Path]:
    """Yields the file to which a process's number is written, to put it within the limit."""
    parent, is_version_1 = parent_for("memory", "memory")
    with new_group(parent) as group:
        (group / ("memory.limit_in_bytes" if is_version_1 else "memory.max")).write_text(str(size))
        yield group / "cgroup.procs"


@contextlib.contextmanager
def read_limit(device: Path) -> Iterator[tuple[Path, Callable[[int], object]]]:
    """Yields that file too, and a function that sets the reads a second. With 0 there is no limit."""
    parent, is_version_1 = parent_for("blkio", "io")
    number = (device / "dev").read_text().strip()
    with new_group(parent) as group:
        def limit(reads: int) -> None:
            if is_version_1:
                (group / "blkio.throttle.read_iops_device").write_text(f"{number} {reads}")
            else:
                (group / "io.max").write_text(f"{number} riops={reads or 'max'}")

        yield group / "cgroup.procs", limit
