"""What the shim costs a process in memory and start-up time, and how that grows.

A `ten-times` case is the time of one read, after over before a tenfold rise.
"""

import os
import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import partial

from cases import files
from cases.case import NO_HARM, Bar, Case, Result, scaled
from harness import readers
from harness.commands import Failure, Shim, environment, run, tool
from harness.disks import LOCAL, Place
from harness.sampling import Effort, Sample, Spread, interleave
from harness.workspace import Workspace

STRIDE = 20


@dataclass(frozen=True)
class Scans:
    threads: int = 1
    fds_per_thread: int = 1
    reads_per_fd: int = 100

    def cold(self, bench: Workspace, place: Place, shim: Shim | None) -> Sample:
        """Its time is that of one read."""
        sized = replace(self, reads_per_fd=scaled(bench, self.reads_per_fd))
        sample = readers.cold(place, partial(
            readers.self_timed,
            [tool("scans"), place.folder / readers.DATA, *astuple(sized), STRIDE], shim))
        checksum, resident = str(sample.answer).split()
        reads = sized.threads * sized.fds_per_thread * sized.reads_per_fd
        return Sample(sample.ms / reads, 0, checksum, {"resident": float(resident)})


def resident_memory(scans: Scans, bench: Workspace, title: str) -> Result:
    place = files.big_file(bench, LOCAL)
    results = interleave(title, readers.pair(bench, partial(scans.cold, bench, place)),
                         bench.effort(place, Effort(5)))
    plain = results["plain"].extra("resident")
    added = [sample.extras["resident"] - plain for sample in results["shim"].samples]
    return Result.of(Spread.of(added), "KiB more", Bar(1024), len(added))


def start_up(bench: Workspace, title: str) -> Result:
    def start(variables: dict[str, str]) -> Sample:
        began = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn("/bin/true", ["true"], variables), 0)
        if status:
            raise Failure(f"/bin/true ended with status {status}")
        return Sample((time.perf_counter() - began) * 1000, 0, "")

    run("/bin/true", shim=bench.shim)
    results = interleave(title, {"plain": partial(start, environment()),
                                 "shim": partial(start, environment(bench.shim))},
                         Effort(bench.options.repeats or 500))
    added = [ours - theirs for ours, theirs in zip(results["shim"].times, results["plain"].times)]
    return Result.of(Spread.of(added), "ms more", Bar(0.3), len(added))


def ten_times(small: Scans, large: Scans, bench: Workspace, title: str) -> Result:
    """Time per read under the shim. Each size's answer is checked against a run without it."""
    place = files.big_file(bench, "cloud")

    def checked(scans: Scans) -> Sample:
        sample = scans.cold(bench, place, bench.shim)
        if sample.answer != expected[scans]:
            raise Failure(f"WRONG RESULT in {title}")
        return replace(sample, answer=None)

    expected = {scans: scans.cold(bench, files.big_file(bench, LOCAL), None).answer
                for scans in (small, large)}
    results = interleave(title, {"1x": partial(checked, small), "10x": partial(checked, large)},
                         bench.effort(place, Effort(3)))
    return Result.of(results["10x"].over(results["1x"]), "x time a read", Bar(NO_HARM.most),
                     len(results["10x"].samples))


def cases() -> Iterator[Case]:
    yield Case("footprint/start-up", start_up)
    yield Case("footprint/memory", partial(resident_memory, Scans(reads_per_fd=1000)))
    yield Case("footprint/memory-20-threads-100-fds", partial(resident_memory, Scans(20, 5, 30)))
    for name, small, large in [("file-size", Scans(1, 1, 300), Scans(1, 1, 3000)),
                               ("fds", Scans(1, 3, 100), Scans(1, 30, 100)),
                               ("threads", Scans(2, 1, 150), Scans(20, 1, 150))]:
        yield Case(f"footprint/ten-times-{name}", partial(ten_times, small, large))
