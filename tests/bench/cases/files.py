"""The core patterns, read by a small C program, against a reader that knows the future.

`scattered`, `thin-ascending` and `short-runs` cannot be foretold: they show that it does no harm.
"""

import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from cases.case import NO_HARM, NO_HARM_LOCAL, Bar, Case, Result, scaled
from harness import cache, patterns, readers
from harness.commands import Shim, tool
from harness.disks import LOCAL, Place
from harness.patterns import every, thinned
from harness.sampling import Effort, Sample, interleave
from harness.workspace import Workspace

FILE_BLOCKS = 131072

# Each takes the blocks to range over, and a seed.
Shape = Callable[[int, int], list[int]]
SHAPES: dict[str, Shape] = {
    "every-block": lambda span, _: every(1, span),
    "every-third": lambda span, _: every(3, span // 3),
    "random-third": lambda span, seed: thinned(range(span), 1 / 3, seed),
    "random-tenth": lambda span, seed: thinned(range(span), 0.1, seed),
    "random-2pct": lambda span, seed: thinned(range(span), 0.02, seed),
    "stride-50": lambda span, _: every(50, span // 50),
    "stride-with-holes": lambda span, seed: thinned(every(50, span // 50), 0.8, seed),
    "bands": lambda span, _: patterns.bands(104.3, 4.17, span),
    "backward": lambda span, _: every(-1, span, span - 1),
    "three-streams": lambda span, _: patterns.interleaved(
        every(40, span // 100), every(-25, span // 100, span * 66 // 100),
        every(33, span // 100, span * 67 // 100)),
    "scattered": lambda span, seed: patterns.scattered(span // 400 + 1, span, seed),
    "thin-ascending": lambda span, seed: sorted(patterns.scattered(span // 400 + 1, span, seed)),
    "short-runs": lambda span, seed: [
        block for start in random.Random(seed).sample(range(span - 120), span // 2000 + 1)
        for block in every(20, 6, start)],
}


def big_file(bench: Workspace, disk: str) -> Place:
    return bench.place(readers.random_file(bench, scaled(bench, FILE_BLOCKS)), disk)


def blocks_of(bench: Workspace, shape: str, span: int) -> list[int]:
    return SHAPES[shape](scaled(bench, span), bench.options.seed)


def against_oracle(disk: str, shape: str, span: int, bar: Bar,
                   bench: Workspace, title: str) -> Result:
    """The oracle is the fastest of the exact reader, the range reader and no shim."""
    place, blocks = big_file(bench, disk), blocks_of(bench, shape, span)
    contenders = readers.oracles(place, blocks, same_answer=True) | readers.cold_pair(
        bench, place, partial(readers.replay, place.folder / readers.DATA, blocks, "seek"))
    if place.modelled and not bench.options.plain:
        del contenders["plain"]
    results = interleave(title, contenders, bench.effort(place))
    return Result.against("oracle", results["shim"],
                          readers.fastest(results, (*readers.ORACLES, "plain")), bar,
                          results.get("plain"), results["exact"].device_bytes)


def compare(bench: Workspace, title: str, place: Place, blocks: list[int], bar: Bar,
            crowd: int = 1) -> Result:
    def read(shim: Shim | None) -> Sample:
        return readers.replay(place.folder / readers.DATA, blocks, "pread", shim, crowd)

    return Result.against_plain(
        interleave(title, readers.cold_pair(bench, place, read), bench.effort(place)), bar)


def against_plain(disk: str, shape: str, span: int, bar: Bar, bench: Workspace, title: str,
                  crowd: int = 1) -> Result:
    return compare(bench, title, big_file(bench, disk), blocks_of(bench, shape, span), bar, crowd)


def by_ring(disk: str, shape: str, span: int, bar: Bar, bench: Workspace, title: str) -> Result:
    """The io_uring back end, which waits for a kernel worker once for each batch of hints."""
    place, blocks = big_file(bench, disk), blocks_of(bench, shape, span)

    def read(shim: Shim | None) -> Sample:
        return readers.replay(place.folder / readers.DATA, blocks, "pread",
                              shim and shim.having(FOREREAD_BACKEND="io_uring"))

    return Result.against_plain(
        interleave(title, readers.cold_pair(bench, place, read), bench.effort(place)), bar)


def cached(shape: str, span: int, bench: Workspace, title: str) -> Result:
    """What the hook adds to a pread of 8 KiB that hits the page cache."""
    place, blocks = big_file(bench, LOCAL), blocks_of(bench, shape, span)
    file = place.folder / readers.DATA
    cache.warm(file)
    results = interleave(title, readers.pair(bench, partial(readers.replay, file, blocks,
                                                            "overhead")),
                         bench.effort(place, Effort(5)))
    return Result.of(results["shim"].over(results["plain"]), "x no shim", Bar(1.03),
                     len(results["shim"].samples))


def small_files(count: int, turns: int, bench: Workspace, title: str) -> Result:
    """Cold reads that go round many files, with a state file. Nothing foretells them."""
    count, size = scaled(bench, count), 2 * turns * readers.BLOCK

    def fill(folder: Path) -> None:
        for number in range(count):
            (folder / str(number)).write_bytes(random.Random(number).randbytes(size))

    place = bench.place(bench.dataset(f"small-{count}-{size}", count * size, fill), LOCAL)

    def read(shim: Shim | None) -> Sample:
        sharing = shim and shim.having(FOREREAD_STATE=str(bench.new_folder() / "state"))
        cache.evict(*place.folder.iterdir())
        return readers.counted(place, partial(
            readers.self_timed, [tool("rounds"), place.folder, count, turns], sharing))

    return Result.against_plain(
        interleave(title, readers.pair(bench, read), bench.effort(place, Effort(9))),
        Bar(1.05, 1.05))


def cases() -> Iterator[Case]:
    whole = FILE_BLOCKS
    table: list[tuple[Callable[..., Result], str, str, int, Bar]] = [
        (against_oracle, "cloud", "every-block", 30000, Bar(1.25, 1.15)),
        (against_oracle, "cloud", "every-third", 30000, Bar(1.25, 3.4)),
        (against_oracle, "cloud", "random-third", 30000, Bar(1.25, 3.4)),
        (against_oracle, "cloud", "random-tenth", 30000, Bar(2.4, 11.5)),
        (against_oracle, "cloud", "stride-50", whole, Bar(1.25, 1.15)),
        (against_oracle, "cloud", "stride-with-holes", whole, Bar(1.6, 1.5)),
        (against_oracle, "cloud", "bands", whole, Bar(1.5, 1.5)),
        (against_oracle, "cloud", "backward", 20000, Bar(1.25, 1.15)),
        (against_oracle, "cloud", "three-streams", whole, Bar(1.4, 1.2)),
        (against_plain, "cloud", "scattered", whole, NO_HARM),
        (against_plain, "cloud", "thin-ascending", whole, NO_HARM),
        (against_plain, "cloud", "short-runs", whole, Bar(1.06, 1.5)),
        (against_plain, "array", "every-third", 2400, Bar(0.06, 4.5)),
        (against_plain, "array", "every-block", 12000, Bar(1.1, 1.15)),
        (against_plain, "array", "random-third", 12000, Bar(1.1, 1.15)),
        (against_oracle, LOCAL, "every-third", 30000, Bar(1.3, 3.4)),
        (against_oracle, LOCAL, "stride-50", whole, Bar(1.3, 1.15)),
        (against_plain, LOCAL, "every-block", 40000, NO_HARM_LOCAL),
        (against_plain, LOCAL, "random-third", 40000, NO_HARM_LOCAL),
        (against_plain, LOCAL, "random-2pct", whole, NO_HARM_LOCAL),
    ]
    for kind, disk, shape, span, bar in table:
        yield Case(f"file/{disk}/{shape}", partial(kind, disk, shape, span, bar))
    for disk, most in ("cloud", 0.1), (LOCAL, 0.75):
        yield Case(f"file/{disk}/stride-50-io_uring",
                   partial(by_ring, disk, "stride-50", whole, Bar(most, 1.15)))
    yield Case("file/local/4000-small-files", partial(small_files, 4000, 4))
    yield Case("file/local/10000-small-files", partial(small_files, 10000, 2))
    yield Case("file/cached/every-third", partial(cached, "every-third", 1500))
    yield Case("file/cached/scattered", partial(cached, "scattered", whole))
