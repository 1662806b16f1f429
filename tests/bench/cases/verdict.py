"""Holds what observe mode promises, and what stats reports as saved, against the clock and the disk.

A result is the worst of the four errors, as a multiple of what is allowed: 25% of the measured
difference, or 5% of the run with no shim where that is more.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from cases import files, programs, queries, trees, warm
from cases.case import Case, Result, scaled
from harness import readers, records
from harness.commands import Shim, built, run
from harness.disks import MIB
from harness.postgres import Postgres, Query
from harness.readers import DATA
from harness.sampling import Effort, Sample, interleave
from harness.workspace import Workspace

Work = Callable[[Workspace, Shim | None], Sample]
FIGURES = ("estimated_savable_seconds", "estimated_saved_seconds", "estimated_net_extra_bytes",
           "estimated_net_wasted_bytes")


@dataclass(frozen=True)
class Verdict:
    work: str
    plain_ms: float
    measured_ms: float
    promised_ms: float
    reported_ms: float
    plain_mib: float
    measured_mib: float
    promised_mib: float
    reported_mib: float

    def errors(self) -> list[float]:
        def error(estimate: float, measured: float, whole: float) -> float:
            return abs(estimate - measured) / max(0.25 * abs(measured), 0.05 * whole)

        return [error(self.promised_ms, self.measured_ms, self.plain_ms),
                error(self.reported_ms, self.measured_ms, self.plain_ms),
                error(self.promised_mib, self.measured_mib, self.plain_mib),
                error(self.reported_mib, self.measured_mib, self.plain_mib)]


def with_figures(work: Work, bench: Workspace, mode: str) -> Sample:
    folder = bench.new_folder()
    folder.chmod(0o1777)
    state = folder / "state"
    sample = work(bench, bench.shim.having(FOREREAD_STATE=str(state), FOREREAD_MODE=mode))
    totals = json.loads(run(built("foreread"), "stats", "--json", "--state", state))["totals"]
    return replace(sample, extras={name: totals[name] for name in FIGURES})


def judge(work: Work, bench: Workspace, title: str) -> Result:
    runs = interleave(title, {"plain": partial(work, bench, None),
                              "observe": partial(with_figures, work, bench, "observe"),
                              "on": partial(with_figures, work, bench, "on")},
                      Effort(bench.options.repeats or 3, 1.0))
    plain, observe, on = runs["plain"], runs["observe"], runs["on"]
    verdict = Verdict(
        title.split("/")[-1], plain.ms, plain.ms - on.ms,
        1000 * observe.extra("estimated_savable_seconds"),
        1000 * on.extra("estimated_saved_seconds"),
        plain.device_bytes / MIB, max(on.device_bytes - plain.device_bytes, 0) / MIB,
        observe.extra("estimated_net_extra_bytes") / MIB,
        on.extra("estimated_net_wasted_bytes") / MIB)
    table = bench.options.out / "verdict.csv"
    known = {row.work: row for row in records.read(table, Verdict)} | {verdict.work: verdict}
    records.write(table, Verdict, (known[name] for name in WORK if name in known))
    return Result(max(verdict.errors()), None, None, "x allowed error", most=1,
                  runs=len(on.samples))


def replayed(blocks: Callable[[Workspace], list[int]], bench: Workspace,
             shim: Shim | None) -> Sample:
    place = files.big_file(bench, "cloud")
    return readers.cold(place, partial(readers.replay, place.folder / DATA, blocks(bench), "pread",
                                       shim))


def shaped(shape: str, span: int) -> Work:
    return partial(replayed, lambda bench: files.blocks_of(bench, shape, span))


def program(subject: programs.Program, bench: Workspace, shim: Shim | None) -> Sample:
    place = bench.place(subject.dataset(bench), "cloud")
    return readers.cold(place, partial(subject.read, bench, place.folder / DATA, shim))


def dd_loop(bench: Workspace, shim: Shim | None) -> Sample:
    place = files.big_file(bench, "cloud")
    return readers.cold(place, partial(
        readers.timed,
        ["bash", "-c", readers.DD_LOOP, "loop", place.folder / DATA, scaled(bench, 900)], shim))


def scanned(scan: queries.Scan, bench: Workspace, shim: Shim | None) -> Sample:
    postgres = scan.installation(bench)
    return postgres.cold_query(bench.place(scan.dataset(bench, postgres), "cloud"), scan.query,
                               shim, scan.server, scan.warm_up)


def query(text: Query, **options: object) -> Work:
    return partial(scanned, queries.Scan(text, **options))  # type: ignore[arg-type]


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
    "sqlite-scan": partial(program, programs.Program(
        "", 0, trees.events,
        programs.command(*trees.SQLITE, "FILE", "SELECT sum(length(hex(pad))) FROM events"))),
    "index-scan": query(queries.INDEX_SCAN),
    "bitmap-scan": query(queries.THIN_BITMAP),
    "bitmap-scan-eic-16": query(
        queries.ranged("bitmapscan", 40).having(effective_io_concurrency=16)),
    "point-lookups": query(queries.LOOKUPS),
    "aged-index": query(trees.LEAVES, dataset=trees.aged_cluster),
    "key-list": query(trees.key_list("indexscan", trees.KEYS), dataset=trees.aged_cluster),
    "bitmap-scan-18-sync": on_18("sync"),
    "bitmap-scan-18-worker": on_18("worker"),
}


def cases() -> Iterator[Case]:
    for name, work in WORK.items():
        yield Case(f"verdict/cloud/{name}", partial(judge, work))
