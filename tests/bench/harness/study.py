"""What the three mailing-list studies have in common: options, result files and alternatives."""

import argparse
import importlib.util
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from harness import disks, progress, readers, records, workspace
from harness.commands import PROJECT, Failure, Unavailable
from harness.disks import LARGE_READAHEAD_KB, LOCAL, MIB, MODELS, Place
from harness.postgres import IO_METHODS, Postgres, Query, Settings
from harness.sampling import Contender, Runs, Sample, Spread
from harness.workspace import Workspace

PLAIN, SHIM, ORACLE = "no shim", "foreread", "oracle"
READAHEAD = f"{LARGE_READAHEAD_KB // 1024} MiB readahead"


def at_depth(depth: int, shim: bool = False) -> str:
    """The series of one effective_io_concurrency."""
    return f"eic {depth}" + (f" + {SHIM}" if shim else "")


def with_io_method(method: str) -> str:
    return f"PostgreSQL 18, {method}"


@dataclass(frozen=True)
class Point:
    """A row of a study's CSV file: one series at one `x` of one test.

    `cost` is, for a setting with the shim, its time over that setting's without, run by run.
    """

    test: str
    x: float
    series: str
    ms: float
    low_ms: float | None
    high_ms: float | None
    device_bytes: int
    runs: int
    note: str = ""
    cost: float | None = None


def points(test: str, x: float, results: Mapping[str, Runs], note: str = "") -> list[Point]:
    """Of the oracles, only the faster is kept."""
    named = {{"plain": PLAIN, "shim": SHIM}.get(name, name): runs for name, runs in results.items()
             if name not in readers.ORACLES}
    if len(named) < len(results):
        named[ORACLE] = readers.fastest(results)

    def point(name: str, runs: Runs) -> Point:
        time = Spread.of(runs.times)
        alone = Point(test, x, name, time.median, time.low, time.high, runs.device_bytes,
                      len(runs.samples), note)
        setting = name.removesuffix(f" + {SHIM}")
        if setting == name or setting not in named:
            return alone
        return replace(alone, cost=runs.over(named[setting]).median)

    return [point(name, runs) for name, runs in named.items()]


def show(title: str, found: Sequence[Point]) -> None:
    progress.say(f"{title}:")
    for point in found:
        progress.say(f"  {point.series:26}{point.ms:9,.1f} ms{point.device_bytes / MIB:9,.1f} MiB")


def larger_readahead(place: Place, disk: str, plain: Contender) -> dict[str, Contender]:
    def tuned() -> Sample:
        with place.large_readahead():
            return plain()

    applies = place.modelled and MODELS[disk].readahead_kb < LARGE_READAHEAD_KB
    return {READAHEAD: tuned} if applies else {}


@dataclass(frozen=True)
class NewerPostgres:
    """PostgreSQL 18 at its defaults under each io_method that works here, if it is installed."""

    servers: Mapping[str, tuple[Postgres, Place, Settings]]

    @staticmethod
    def holding(bench: Workspace, cluster: Callable[[Postgres], Path]) -> "NewerPostgres":
        servers: dict[str, tuple[Postgres, Place, Settings]] = {}
        for method in IO_METHODS:
            try:
                postgres = Postgres.with_io_methods(bench)
                place = bench.place(cluster(postgres), bench.options.disk)
                with postgres.server(place, None, {"io_method": method}):
                    servers[with_io_method(method)] = (postgres, place, {"io_method": method})
            except Unavailable as reason:
                progress.say(f"Left out io_method = {method}: {reason}")
        return NewerPostgres(servers)

    def contenders(self, query: Query, **hooks: Callable[..., Sample]) -> dict[str, Contender]:
        return {name: partial(postgres.cold_query, place, query, None, settings, **hooks)
                for name, (postgres, place, settings) in self.servers.items()}


@dataclass(frozen=True)
class Output:
    """Names a study's files, and words the caption that each chart carries."""

    folder: Path
    study: str
    disk: str

    def file(self, ending: str) -> Path:
        return self.folder / f"{self.study}-{self.disk}{ending}"

    @property
    def caption(self) -> str:
        facts = records.read(self.file("-setup.csv"), records.Fact)
        return "".join(f"{fact.value}\n" for fact in facts if fact.name == "Data") + \
            f"On {disks.describe(self.disk)}"


def parser(description: str | None, scale: str) -> argparse.ArgumentParser:
    options = workspace.parser(description)
    add = options.add_argument
    add("--disk", choices=[LOCAL, *MODELS], default=LOCAL,
        help="a modelled disk, which needs root (default: the disk under --dir)")
    add("--out", type=workspace.absolute, default=PROJECT / "build/results",
        help="where the CSV files and charts go (default: build/results)")
    add("--quick", action="store_true", help="a small run, in under a minute")
    add("--scale", type=workspace.positive,
        help=f"the data's size, where 1 is the original's (default: {scale})")
    add("--redraw", action="store_true", help="only draw the charts again, from the CSV files")
    return options


def conduct(name: str, options: argparse.Namespace, describe: Callable[[Workspace], str],
            measure: Callable[[Workspace], Iterator[Point]],
            present: Callable[[list[Point], Output], None]) -> int:
    if not importlib.util.find_spec("matplotlib"):
        raise Failure(f"{sys.executable} has no matplotlib; `make bench-packages` installs it")
    output = Output(options.out, name, options.disk)
    if not options.redraw:
        options.out.mkdir(parents=True, exist_ok=True)
        if options.disk != LOCAL:
            disks.need_loop_devices()
        with workspace.opened(options) as bench:
            setup = [records.Fact("Data", describe(bench)), *records.machine(bench.home)]
            progress.say(f"{setup[0].value}, on {disks.describe(options.disk)}")
            found = list(measure(bench))
        records.write(output.file(".csv"), Point, found)
        records.write(output.file("-setup.csv"), records.Fact, setup)
    if not (found := records.read(output.file(".csv"), Point)):
        raise Failure(f"{output.file('.csv')} holds no results")
    progress.show("drawing the charts")
    present(found, output)
    progress.say(f"Results and charts: {output.file('*')}")
    return 0
