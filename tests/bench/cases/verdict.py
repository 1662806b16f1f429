"""Holds observe mode's upper bound, and what stats reports as saved, against the clock.

The measured gain may not exceed the bound, nor the report the measured gain, by more than 25% of
that gain and 5% of the run with no shim. Where the run is twice as fast, what is reported must be at
least half the gain. A result is the worst of the three, as a multiple of what is allowed.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from cases import files, programs, queries, scout, trees, warm
from cases.case import Case, Result, scaled
from harness import readers, records
from harness.commands import Shim, built, run
from harness.disks import LOCAL
from harness.postgres import Postgres, Query
from harness.readers import DATA
from harness.sampling import Effort, Sample, interleave
from harness.workspace import Workspace

Work = Callable[[str, Workspace, Shim | None], Sample]
FIGURES = ("estimated_savable_seconds", "estimated_saved_seconds")


@dataclass(frozen=True)
class Verdict:
    work: str
    plain_ms: float
    measured_ms: float
    savable_ms: float
    reported_ms: float

    def excess(self, estimate_ms: float) -> float:
        return (estimate_ms - self.measured_ms) / (abs(self.measured_ms) / 4 + self.plain_ms / 20)

    def errors(self) -> tuple[float, float]:
        """The first is the error of the bound, and the second is that of the report."""
        twice_as_fast = self.measured_ms >= self.plain_ms / 2
        shortfall = 2 * (1 - self.reported_ms / self.measured_ms) if twice_as_fast else 0
        return -self.excess(self.savable_ms), max(self.excess(self.reported_ms), shortfall)


def with_figures(work: Work, disk: str, bench: Workspace, mode: str) -> Sample:
    state = bench.new_state()
    sample = work(disk, bench, bench.shim.having(FOREREAD_STATE=str(state), FOREREAD_MODE=mode))
    totals = json.loads(run(built("foreread"), "stats", "--json", "--state", state))["totals"]
    return replace(sample, extras={name: totals[name] for name in FIGURES})


def judge(work: Work, disk: str, bench: Workspace, title: str) -> Result:
    runs = interleave(title, {"plain": partial(work, disk, bench, None),
                              "observe": partial(with_figures, work, disk, bench, "observe"),
                              "on": partial(with_figures, work, disk, bench, "on")},
                      Effort(bench.options.repeats or 11) if disk == LOCAL
                      else Effort(bench.options.repeats or 3, 1.0))
    plain, observe, on = runs["plain"], runs["observe"], runs["on"]
    verdict = Verdict(title.removeprefix("verdict/"), plain.ms, plain.ms - on.ms,
                      1000 * observe.extra("estimated_savable_seconds"),
                      1000 * on.extra("estimated_saved_seconds"))
    table = bench.options.out / "verdict.csv"
    known = {row.work: row for row in records.read(table, Verdict)} | {verdict.work: verdict}
    order = (f"{each}/{name}" for each, names in WORK_ON.items() for name in names)
    records.write(table, Verdict, (known[name] for name in order if name in known))
    return Result(max(*verdict.errors(), 0), None, None, "x allowed error", most=1,
                  runs=len(on.samples))


def replayed(blocks: Callable[[Workspace], list[int]], disk: str, bench: Workspace,
             shim: Shim | None) -> Sample:
    place = files.big_file(bench, disk)
    return readers.cold(place, partial(readers.replay, place.folder / DATA, blocks(bench), "pread",
                                       shim))


def shaped(shape: str, span: int) -> Work:
    return partial(replayed, lambda bench: files.blocks_of(bench, shape, span))


def program(subject: programs.Program, disk: str, bench: Workspace, shim: Shim | None) -> Sample:
    place = bench.place(subject.dataset(bench), disk)
    return readers.cold(place, partial(subject.read, bench, place.folder / DATA, shim))


def dd_loop(disk: str, bench: Workspace, shim: Shim | None) -> Sample:
    place = files.big_file(bench, disk)
    return readers.cold(place, partial(
        readers.timed,
        ["bash", "-c", readers.DD_LOOP, "loop", place.folder / DATA, scaled(bench, 900)], shim))


def scanned(scan: queries.Scan, disk: str, bench: Workspace, shim: Shim | None) -> Sample:
    postgres = scan.installation(bench)
    return postgres.cold_query(bench.place(scan.dataset(bench, postgres), disk), scan.query,
                               shim, scan.server, scan.warm_up)


def query(text: Query, **options: object) -> Work:
    return partial(scanned, queries.Scan(text, **options))  # type: ignore[arg-type]


def scouted(text: Query) -> Work:
    work = query(text, dataset=scout.cluster)
    return lambda disk, bench, shim: work(disk, bench, shim and scout.scouting(shim, "on"))


def on_18(method: str) -> Work:
    return query(queries.ranged("bitmapscan", 40), server={"io_method": method},
                 installation=Postgres.with_io_methods)


WORK: dict[str, Work] = {
    "sequential": shaped("every-block", 30000),
    "backward": shaped("backward", 1000),
    "stride": shaped("stride-50", 40000),
    "bands": shaped("bands", 30000),
    "sparse-tenth": shaped("random-tenth", 10000),
    "sparse-third": shaped("random-third", 10000),
    "loop-of-dd": dd_loop,
    "warming": partial(replayed, lambda bench: warm.lookups(bench, 2000, 0, warm.REGION_BLOCKS)),
    "sqlite-lookups": partial(program, programs.Program(
        "", 0, trees.events,
        programs.command(*trees.SQLITE, "FILE", trees.lookups(3000, trees.EVENTS)))),
    "scattered": shaped("scattered", files.FILE_BLOCKS),
    "sqlite-scan": partial(program, trees.SQLITE_SCAN),
    "index-scan": query(queries.INDEX_SCAN),
    "bitmap-scan": query(queries.THIN_BITMAP),
    "bitmap-scan-eic-16": query(
        queries.ranged("bitmapscan", 40).having(effective_io_concurrency=16)),
    "point-lookups": query(queries.LOOKUPS),
    "aged-index": query(trees.LEAVES, dataset=trees.aged_cluster),
    "rows-by-uuid": query(trees.BY_TOKEN, dataset=trees.aged_cluster),
    "key-range": query(trees.KEY_RANGE, dataset=trees.updated_cluster),
    "key-list": query(trees.key_list("indexscan", trees.KEYS), dataset=trees.aged_cluster),
    "bitmap-scan-18-sync": on_18("sync"),
    "bitmap-scan-18-worker": on_18("worker"),
    "scouted-join": scouted(scout.JOIN),
    "scouted-cascade": scouted(scout.CASCADE),
    "scouted-update": scouted(scout.PROBES["update"].query),
}
ON_EACH_DISK = ("sequential", "stride", "scattered", "sqlite-scan", "index-scan", "bitmap-scan",
                "point-lookups", "aged-index", "rows-by-uuid", "key-range", "key-list")
WORK_ON = {"cloud": tuple(WORK), "volume": (*ON_EACH_DISK, "scouted-join", "scouted-cascade"),
           LOCAL: ON_EACH_DISK}


def cases() -> Iterator[Case]:
    for disk, names in WORK_ON.items():
        for name in names:
            yield Case(f"verdict/{disk}/{name}", partial(judge, WORK[name], disk))
