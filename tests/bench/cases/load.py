"""The shim in company: crowds, tight memory, a rate cap and other file systems.

On the local disk, another file system lies on a loop device over a file, with direct I/O.
"""

import re
from collections.abc import Iterator
from functools import partial

from cases import files
from cases.case import Bar, Case, Result, scaled
from harness import cgroup, readers
from harness.commands import Shim, need_programs, tool
from harness.disks import LOCAL, MIB
from harness.readers import DATA
from harness.sampling import Effort, Sample, Spread, interleave
from harness.workspace import Workspace

RATE = 32 * MIB
PAGE = 4096


def tight_memory(bench: Workspace, title: str) -> Result:
    """The window is twice the memory limit, so a shim that kept to it would evict its own pages."""
    place = files.big_file(bench, "cloud")
    blocks = files.blocks_of(bench, "random-tenth", 15000)

    def limited(shim: Shim | None) -> Sample:
        with cgroup.memory_limit(16 * MIB) as members:
            within = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', members]
            return readers.self_timed([*within, tool("replay"), place.folder / DATA, "pread", 1],
                                      shim and shim.having(FOREREAD_WINDOW="32M"), blocks)

    return Result.against_plain(
        interleave(title, readers.cold_pair(bench, place, limited), bench.effort(place)),
        Bar(0.15, 11))


def rate_cap(bench: Workspace, title: str) -> Result:
    """Counts the distinct bytes that strace sees hinted: the readers' own misses are not capped."""
    need_programs("strace")
    place = files.big_file(bench, "cloud")
    blocks = files.blocks_of(bench, "every-third", 24000)
    trace = bench.new_folder() / "trace"
    variables = bench.shim.having(FOREREAD_RATE=str(RATE)).variables()

    def capped() -> Sample:
        sample = readers.self_timed(
            ["strace", "-fqq", "--seccomp-bpf", "-etrace=/fadvise64", "-o", trace,
             *(f"-E{name}={value}" for name, value in variables.items()),
             tool("replay"), place.folder / DATA, "pread", 8], None, blocks)
        pages = {page for offset, length in re.findall(r"\(\d+, (\d+), (\d+), ", trace.read_text())
                 for page in range(int(offset) // PAGE, -(-(int(offset) + int(length)) // PAGE))}
        return Sample(sample.ms, 0, sample.answer, {"rate": len(pages) * PAGE / sample.ms * 1000})

    runs = interleave(title, {"shim": partial(readers.cold, place, capped)},
                      bench.effort(place, Effort(repeats=3, seconds=3)))["shim"]
    rates = Spread.of([sample.extras["rate"] / RATE for sample in runs.samples])
    return Result.of(rates, "x the cap", Bar(most=1.1, least=0.9), len(runs.samples))


def on_file_system(file_system: str, disk: str, shape: str, bench: Workspace, title: str) -> Result:
    place = bench.place(readers.random_file(bench, scaled(bench, 10000)), disk, file_system)
    span = 1200 if (disk, shape) == ("cloud", "every-third") else 10000
    return files.compare(bench, title, place, files.blocks_of(bench, shape, span),
                         Bar(1.0 if disk == "cloud" else 1.1))


def cases() -> Iterator[Case]:
    for disk, crowd, span, bar in [("capped", 8, 60000, Bar(1.15, 2.0)),
                                   ("cloud", 4, 32000, Bar(0.35, 11.5)),
                                   ("cloud", 32, 130000, Bar(1.15, 5.0))]:
        yield Case(f"load/{disk}/crowd-of-{crowd}",
                   partial(files.against_plain, disk, "random-tenth", span, bar, crowd=crowd))
    yield Case("load/cloud/16-MiB-cgroup", tight_memory)
    yield Case("load/cloud/rate-cap", rate_cap)
    for file_system in "xfs", "btrfs", "overlay":
        for disk in "cloud", LOCAL:
            for shape in "every-third", "random-third":
                yield Case(f"fs/{disk}/{file_system}/{shape}",
                           partial(on_file_system, file_system, disk, shape))
