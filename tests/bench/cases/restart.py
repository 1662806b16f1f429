"""pgbench's throughput by the second after a cold restart, and how soon it is back to 90%."""

import re
import statistics
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from cases import pgbench
from cases.case import Case, Result, scaled
from harness import cache, progress, records
from harness.commands import Failure, Shim, environment, run
from harness.postgres import Postgres, user_files
from harness.workspace import Workspace

BRANCHES, CLIENTS, SECONDS = 20, 4, 48
PLAIN, SHIM, PREWARM = "no shim", "foreread", "pg_prewarm by hand"
EVERY_TABLE = ("SELECT sum(pg_prewarm(oid)) FROM pg_class "
               "WHERE relname LIKE 'pgbench%' AND relkind IN ('r', 'i')")


@dataclass(frozen=True)
class Second:
    script: str
    series: str
    second: int
    tps: float


def curve(bench: Workspace, script: str, shim: Shim | None, prewarm: bool) -> list[float]:
    postgres = Postgres.usual(bench)
    place = bench.place(pgbench.cluster(bench, postgres, BRANCHES), "cloud")
    with (postgres.server(place, shim, {"full_page_writes": "off"}) as address,
          ThreadPoolExecutor() as pool):
        cache.evict(*user_files(place))
        by_hand = prewarm and pool.submit(
            run, postgres.bindir / "psql", "-X", *address, "-c", EVERY_TABLE, "postgres")
        done = subprocess.run(
            [str(postgres.bindir / "pgbench"), "-n", f"-b{pgbench.SCRIPTS[script]}", f"-c{CLIENTS}",
             f"-T{max(scaled(bench, SECONDS), 2)}", "-P1", *address, "postgres"],
            env=environment(), capture_output=True, text=True, check=False)
        if by_hand:
            by_hand.result()
    if done.returncode:
        raise Failure(f"pgbench failed: {done.stderr[-400:]}")
    return [float(tps) for tps in re.findall(r"progress: [\d.]+ s, ([\d.]+) tps", done.stderr)]


def seconds_to_recover(tps: list[float], warm_tps: float) -> int:
    """A run that never gets there is given its length, so a gain over it is a lower bound."""
    return next((second for second, now in enumerate(tps, 1) if now >= 0.9 * warm_tps), len(tps))


def restart(script: str, bench: Workspace, title: str) -> Result:
    curves = {}
    for series, shim in (PLAIN, None), (SHIM, bench.shim), (PREWARM, None):
        progress.show(f"{title}: {series}")
        curves[series] = curve(bench, script, shim, series == PREWARM)
    table = bench.options.out / "restart.csv"
    records.write(table, Second, [
        *(row for row in records.read(table, Second) if row.script != script),
        *(Second(script, series, second, now) for series, tps in curves.items()
          for second, now in enumerate(tps, 1))])

    warm_tps = statistics.median(now for tps in curves.values() for now in tps[len(tps) * 3 // 4:])
    ours, plain = (seconds_to_recover(curves[series], warm_tps) for series in (SHIM, PLAIN))
    return Result(plain / ours, None, None, "x as soon", least=5,
                  shim_ms=1000 * ours, reference_ms=1000 * plain, runs=1)


def cases() -> Iterator[Case]:
    for script in pgbench.SCRIPTS:
        yield Case(f"restart/cloud/{script}", partial(restart, script))
