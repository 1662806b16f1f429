"""A server at work for a minute, on a table five times its memory. The runs serve five cases."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

from cases.case import Bar, Case, Result, scaled
from harness import readers
from harness.postgres import Postgres
from harness.sampling import Effort, Runs, Spread, interleave
from harness.shop import Shop
from harness.workspace import Workspace

ROWS, SECONDS = 1_000_000, 60
ROUNDS = 4  # from one run to the next, a 99th percentile varies by half of what its bar allows


@cache
def runs(bench: Workspace, disk: str) -> dict[str, Runs]:
    shop = Shop(Postgres.usual(bench), scaled(bench, ROWS), f"-T{SECONDS}", limit_memory=True)
    place = bench.place(shop.dataset(), disk)
    return interleave("server", readers.pair(bench, partial(shop.work, place)),
                      bench.effort(place, Effort(ROUNDS)))


def ratio(figure: str, unit: str, bar: Bar, disk: str, bench: Workspace) -> Result:
    shim, plain = runs(bench, disk)["shim"], runs(bench, disk)["plain"]
    spread = Spread.of([ours.extras[figure] / theirs.extras[figure]
                        for ours, theirs in zip(shim.samples, plain.samples)])
    return Result.of(spread, unit, bar, len(shim.samples))


def throughput(bar: Bar, disk: str, bench: Workspace, _title: str) -> Result:
    """The times and the bytes are those of one transaction."""
    shim, plain = runs(bench, disk)["shim"], runs(bench, disk)["plain"]
    return replace(ratio("tps", "x no shim's tps", bar, disk, bench),
                   shim_ms=1000 / shim.extra("tps"), reference_ms=1000 / plain.extra("tps"),
                   bytes_ratio=shim.device_bytes / shim.extra("done")
                   / (plain.device_bytes / plain.extra("done")))


def latency(figure: str, bar: Bar, disk: str, bench: Workspace, _title: str) -> Result:
    return replace(ratio(figure, "x no shim", bar, disk, bench),
                   shim_ms=runs(bench, disk)["shim"].extra(figure),
                   reference_ms=runs(bench, disk)["plain"].extra(figure))


def cases() -> Iterator[Case]:
    for disk, least_gain in [("cloud", 3), ("volume", 1.2)]:
        yield Case(f"server/{disk}/throughput", partial(throughput, Bar(least=least_gain), disk))
        for figure, bar in [("lookups-median", Bar(1.1)), ("lookups-p99", Bar(1.1)),
                            ("scans-median", Bar(1)), ("scans-p99", Bar(1))]:
            yield Case(f"server/{disk}/{figure}", partial(latency, figure, bar, disk))
