"""The parts that come from the three studies, with their authors' figures."""

import statistics
from collections.abc import Iterator, Sequence

from harness import disks, records, shortfalls
from harness.charts import number
from harness.disks import MIB
from harness.postgres import IO_METHODS
from harness.shortfalls import Check
from harness.study import ORACLE, PLAIN, READAHEAD, SHIM, Output, Point, at_depth, with_io_method
from manual.page import Part, Sources, paragraphs, table

MAIN_DISK = "cloud"
JANES_SECONDS = {"every block": 38.3, "every third": 534.7, "random third": 83.1}
STARK_MS = {"no prefetch": (6070, 3542, 2526), "300 pages ahead": (3946, 3453, 492)}
CLEARLY_FASTER = 0.9


class Findings:
    """One study on one disk."""

    def __init__(self, sources: Sources, study: str, disk: str = MAIN_DISK) -> None:
        self.sources, self.output = sources, Output(sources.results, study, disk)
        self.points = records.read(self.output.file(".csv"), Point)
        self.series = list(dict.fromkeys(point.series for point in self.points))
        self.caption = self.output.caption.replace("\nOn ", ", on ") + "."

    def find(self, test: str, series: str, x: float | None = None) -> Point | None:
        return next((point for point in self.points if (point.test, point.series) == (test, series)
                     and x in (None, point.x)), None)

    def ms(self, test: str, series: str, x: float | None = None) -> str:
        point = self.find(test, series, x)
        return number(point.ms) if point else ""

    def mib(self, test: str, series: str) -> str:
        point = self.find(test, series)
        return f"{point.device_bytes / MIB:.2f}" if point else ""

    def charts(self, **texts: str) -> list[str]:
        return [self.sources.image(self.output.file(f"-{name.replace('_', '-')}.svg").name, text)
                for name, text in texts.items()]


def janes(sources: Sources) -> str:
    runs = {disk: found for disk in (*disks.MODELS, disks.LOCAL)
            if (found := Findings(sources, "janes", disk)).points}
    if MAIN_DISK not in runs:
        return ""

    def row(name: str, times: Sequence[float], unit: str) -> list[str]:
        return [name, *(f"{number(time)} {unit} ({time / times[0]:.1f}×)" for time in times)]

    rows = [row("Janes, six spindles", list(JANES_SECONDS.values()), "s")]
    for disk, found in runs.items():
        for series in found.series:
            times = [point.ms for test in JANES_SECONDS if (point := found.find(test, series))]
            rows.append(row(f"{disk}, {series}", times, "ms"))
    return paragraphs(
        table(["Time (against every block)", *JANES_SECONDS], rows),
        "\n".join(f"- {found.caption}" for found in runs.values()),
        *runs[MAIN_DISK].charts(share="Run time against the share of blocks read",
                                patterns="The three patterns and dd"))


def stark(sources: Sources) -> str:
    found = Findings(sources, "stark")
    if not found.points:
        return ""
    *phases, early, early_heap = dict.fromkeys(point.test for point in found.points)
    rows = [[f"Stark, {name}", *map(number, times), "", ""] for name, times in STARK_MS.items()]
    rows += [[series, *(found.ms(test, series) for test in (*phases, early)),
              found.mib(early_heap, series)] for series in found.series]
    return paragraphs(
        table(["", *(f"{test}, ms" for test in (*phases, early)), f"{early_heap}, MiB"], rows),
        found.caption,
        *found.charts(phases="Stark's query by phase", early_stop="A query that stops early"))


def plageman(sources: Sources) -> str:
    found = Findings(sources, "plageman")
    if not found.points:
        return ""
    columns = [series for series in (*shortfalls.HEADLINE, at_depth(64), READAHEAD,
                                     *map(with_io_method, IO_METHODS), ORACLE)
               if series in found.series]
    cold = {(point.test, point.x): point.note for point in found.points
            if point.test.endswith(shortfalls.COLD)}
    checks = list(shortfalls.checks(found.points))

    def cost(cache: str) -> list[str]:
        ratios = [check.ratio for check in checks
                  if check.cache == cache and check.series.startswith(f"{check.versus} +")]
        summary = min(ratios), statistics.median(ratios), max(ratios)
        return [cache, str(len(ratios)), *(f"{ratio:.3f}" for ratio in summary)]

    return paragraphs(
        table(["Uncached, ms", "Matches", "Planner's choice", *columns],
              ([test.split(",")[0], int(x), plan, *(found.ms(test, name, x) for name in columns)]
               for (test, x), plan in cold.items())),
        found.caption,
        table(["Time with the shim over time without, at one setting", "Points", "Least", "Median",
               "Most"], map(cost, shortfalls.CACHES)),
        *found.charts(alternatives="The shim beside the alternatives",
                      cold="Each setting, uncached", cached="Each setting, cached"))


def plageman_shortfalls(sources: Sources) -> str:
    checks = list(shortfalls.checks(Findings(sources, "plageman").points))
    if not checks:
        return ""

    def row(check: Check) -> list[object]:
        return [f"{check.dataset}, {check.cache}", check.matches,
                f"{check.series} over {check.versus}", f"{check.ratio:.2f}", f"{check.bar:g}",
                check.cause]

    short = [check for check in checks if check.cause]
    return paragraphs(f"{len(checks) - len(short)} of {len(checks)} comparisons meet their bars.",
                      table(["Data", "Matches", "Time of", "Ratio", "Bar", "Cause"],
                            map(row, short)))


def beaten(sources: Sources) -> str:
    """Cold points at which the fastest free alternative clearly beats the shim's defaults."""
    def rows(found: Findings, ours: str) -> Iterator[list[str]]:
        for point in found.points:
            if point.series != ours or point.test.endswith((*shortfalls.CACHES[1:], "phase")):
                continue
            best = min((other for other in found.points
                        if (other.test, other.x) == (point.test, point.x)
                        and other.series != ORACLE and SHIM not in other.series),
                       key=lambda other: other.ms)
            if best.ms < point.ms * CLEARLY_FASTER:
                yield [found.output.study.title(), point.test, number(point.x), number(point.ms),
                       best.series if best.series != PLAIN else "leaving the shim out",
                       number(best.ms)]

    studies = [(Findings(sources, "janes"), SHIM), (Findings(sources, "stark"), SHIM),
               (Findings(sources, "plageman"), shortfalls.HEADLINE[-1])]
    if not all(found.points for found, _ in studies):
        return ""
    return table(["Study", "Test", "Share (%), values or matches", "foreread, ms",
                  "Best alternative", "Its ms"],
                 (row for found, ours in studies for row in rows(found, ours))) or "There are none."


PARTS: dict[str, Part] = {"janes": janes, "stark": stark, "plageman": plageman,
                          "plageman-shortfalls": plageman_shortfalls, "beaten": beaten}
