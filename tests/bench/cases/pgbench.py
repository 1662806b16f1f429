"""pgbench's throughput, where the shim has nothing to offer and must cost nothing.

fsync is off. A run is short, so the shim's cost of starting in a new backend is part of it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from cases.case import Bar, Case, Result, scaled
from harness import cache, progress, readers
from harness.commands import Failure, Shim, run
from harness.disks import MIB
from harness.postgres import Postgres, Twins, user_files
from harness.sampling import Effort, Runs, Sample, check_answers, interleave
from harness.turns import run_in_turns
from harness.workspace import Workspace

SCRIPTS = {"select-only": "select-only", "read-write": "tpcb-like"}
BRANCH_BYTES = 16 * MIB
CACHED_ROUNDS, COLD_ROUNDS = 24, 12


def cluster(bench: Workspace, postgres: Postgres, usual_branches: int) -> Path:
    branches = scaled(bench, usual_branches)
    return postgres.cluster(
        f"pgbench{branches}", branches * BRANCH_BYTES, "SELECT 1", lambda address:
        run(postgres.bindir / "pgbench", "-iq", f"-s{branches}", *address, "postgres"))


def finished(report: str) -> str:
    done: list[str] = re.findall(r"actually processed: (\d+)/\1\b", report)
    if not done:
        raise Failure(f"pgbench did not finish its transactions:\n{report}")
    return done[0]


def throughput(results: dict[str, Runs]) -> Result:
    return Result.of(results["plain"].over(results["shim"]), "x no shim's tps", Bar(least=0.98),
                     len(results["shim"].samples))


@dataclass(frozen=True)
class Load:
    """A fixed number of transactions, each time on a new server."""

    script: str
    rough_tps: int  # of one client; it only sizes the run
    options: Sequence[str] = ()

    def command(self, bench: Workspace, postgres: Postgres, address: Sequence[str]) -> list[object]:
        transactions = max(1, round(self.rough_tps * bench.options.seconds))
        return [postgres.bindir / "pgbench", "-n", f"-b{SCRIPTS[self.script]}", f"-t{transactions}",
                f"--random-seed={bench.options.seed}", *self.options, *address, "postgres"]

    def cached(self, shared_buffers: str, bench: Workspace, title: str) -> Result:
        postgres = Postgres.usual(bench)
        twins = Twins(postgres, cluster(bench, postgres, 1))
        results = {"plain": Runs(), "shim": Runs()}
        for sessions in twins.rounds(CACHED_ROUNDS, {"shared_buffers": shared_buffers}):
            progress.show(f"{title}, run {len(results['shim'].samples) + 1}")
            for session in sessions.values():
                session.sql("SELECT pg_prewarm('pgbench_accounts'), "
                            "pg_prewarm('pgbench_accounts_pkey')")
            timings = run_in_turns({side: self.command(bench, postgres, session.address)
                                    for side, session in sessions.items()})
            for side, (ms, report) in timings.items():
                results[side].samples.append(Sample(ms, 0, finished(report)))
        check_answers(title, results)
        return throughput(results)

    def cold(self, bench: Workspace, title: str) -> Result:
        """Not in turns, since one side's reads would go on during the other's turn."""
        postgres = Postgres.usual(bench)
        place = bench.place(cluster(bench, postgres, 10), "cloud")

        def timed(address: Sequence[str]) -> Sample:
            report = run(*self.command(bench, postgres, address))
            done, tps = finished(report), float(re.findall(r"tps = ([\d.]+)", report)[0])
            return Sample(int(done) / tps * 1000, 0, done)

        def sample(shim: Shim | None) -> Sample:
            with postgres.server(place, shim) as address:
                cache.evict(*user_files(place))
                return readers.counted(place, partial(timed, address))

        return throughput(interleave(title, readers.pair(bench, sample),
                                     bench.effort(place, Effort(COLD_ROUNDS))))


def cases() -> Iterator[Case]:
    for script, tps, reconnecting_tps in ("select-only", 20000, 200), ("read-write", 3000, 150):
        for name, measure in [
            ("shared-buffers", partial(Load(script, tps).cached, "64MB")),
            ("os-cache", partial(Load(script, tps).cached, "1MB")),
            ("reconnect", partial(Load(script, reconnecting_tps, ["-C"]).cached, "64MB")),
            ("cold", partial(Load(script, 150, ["-c4"]).cold)),
        ]:
            yield Case(f"pgbench/{name}/{script}", measure)
