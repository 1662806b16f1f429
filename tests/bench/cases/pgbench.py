"""pgbench's throughput, where the shim has nothing to offer and must cost nothing."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from cases.case import Bar, Case, Result, scaled
from harness import cache, readers
from harness.commands import Failure, Shim, run
from harness.disks import MIB
from harness.postgres import Postgres, user_files
from harness.sampling import Effort, Sample, interleave, on_one_cpu
from harness.workspace import Workspace

SCRIPTS = {"select-only": "select-only", "read-write": "tpcb-like"}
BRANCH_BYTES = 16 * MIB


@dataclass(frozen=True)
class Load:
    """Many short runs of fixed work, each on a new server, so that drift and layout cancel."""

    name: str
    transactions: dict[str, int]  # for each client, by script: about a tenth of a second
    shared_buffers: str = "64MB"
    cold: bool = False
    reconnect: bool = False

    def measure(self, script: str, bench: Workspace, title: str) -> Result:
        postgres = Postgres.usual(bench)
        pgbench, branches = postgres.bindir / "pgbench", scaled(bench, 10 if self.cold else 1)
        dataset = postgres.cluster(
            f"pgbench{branches}", branches * BRANCH_BYTES, "SELECT 1",
            lambda address: run(pgbench, "-iq", f"-s{branches}", *address, "postgres"))
        place = bench.place(dataset, "cloud") if self.cold else bench.private_copy(dataset)
        clients = 4 if self.cold else 1
        transactions = max(1, round(self.transactions[script] * bench.options.seconds / 0.1))

        def sample(shim: Shim | None) -> Sample:
            with postgres.server(place, shim, {"shared_buffers": self.shared_buffers}) as address:
                if self.cold:
                    cache.evict(*user_files(place))
                else:
                    with postgres.connect(address, place) as session:
                        session.sql("SELECT pg_prewarm('pgbench_accounts'), "
                                    "pg_prewarm('pgbench_accounts_pkey')")
                report = run(pgbench, "-n", f"-b{SCRIPTS[script]}", f"-c{clients}",
                             f"-t{transactions}", f"--random-seed={bench.options.seed}",
                             *["-C"] * self.reconnect, *address, "postgres")
            done = re.findall(r"actually processed: (\d+)/\1\b", report)
            if not done:
                raise Failure(f"pgbench did not finish its transactions:\n{report}")
            tps = float(re.findall(r"tps = ([\d.]+)", report)[0])
            return Sample(int(done[0]) / tps * 1000, 0, done[0])

        with contextlib.nullcontext() if self.cold else on_one_cpu():
            results = interleave(title, readers.pair(bench, sample),
                                 bench.effort(place, Effort(9 if self.cold else 41)))
        return Result.of(results["plain"].over(results["shim"]), "x no shim's tps",
                         Bar(least=0.98), len(results["shim"].samples))


LOADS = [
    Load("shared-buffers", {"select-only": 2500, "read-write": 400}),
    Load("os-cache", {"select-only": 2500, "read-write": 400}, shared_buffers="1MB"),
    Load("reconnect", {"select-only": 50, "read-write": 40}, reconnect=True),
    Load("cold", {"select-only": 40, "read-write": 40}, cold=True),
]


def cases() -> Iterator[Case]:
    for load in LOADS:
        for script in SCRIPTS:
            yield Case(f"pgbench/{load.name}/{script}", partial(load.measure, script))
