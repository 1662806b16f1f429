"""A server at work: eight clients mix point lookups with short index scans of a cold table.

The indexes start in shared buffers and in the page cache. Where the server's memory is limited, the
harness locks them into the cache outside that limit, so they stay hot.
"""

import contextlib
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harness import cache, cgroup, readers
from harness.commands import Shim, run
from harness.disks import Place
from harness.postgres import Postgres, Session, Settings, user_files
from harness.sampling import Sample

CLIENTS = 8
ROW_BYTES = 1024
TABLE_OVER_MEMORY = 5
INDEXES = ("orders_pkey", "orders_shelf")
KINDS = {
    "lookups": "\\set n random(1, :rows)\nSELECT price FROM orders WHERE id = :n",
    "scans": "\\set n random(1, :rows - 200)\n\\set last :n + random(19, 199)\n"
             "SELECT sum(price) FROM orders WHERE shelf BETWEEN :n AND :last",
}


def latencies(folder: Path) -> dict[str, float]:
    """In milliseconds, from pgbench's log of each transaction."""
    lines = [line.split() for log in folder.glob("log.*") for line in log.read_text().splitlines()]
    figures: dict[str, float] = {}
    for number, kind in enumerate(KINDS):
        times = [int(words[2]) / 1000 for words in lines if int(words[3]) == number]
        percentiles = statistics.quantiles(times, n=100)
        figures |= {f"{kind}-median": percentiles[49], f"{kind}-p99": percentiles[98]}
    return figures


@dataclass(frozen=True)
class Shop:
    postgres: Postgres
    rows: int
    length: str  # pgbench's option for that of a run
    limit_memory: bool

    def dataset(self) -> Path:
        return self.postgres.cluster("shop", self.rows * ROW_BYTES * 1.1, f"""
            CREATE TABLE orders AS SELECT id, shelf, id % 997 AS price, repeat('x', 960) AS pad
                FROM (SELECT id, row_number() OVER (ORDER BY random())::int AS shelf
                      FROM generate_series(1, {self.rows}) id) numbers ORDER BY id;
            ALTER TABLE orders ADD PRIMARY KEY (id);
            CREATE INDEX orders_shelf ON orders (shelf);
            ALTER DATABASE postgres SET enable_bitmapscan = off;
            ALTER DATABASE postgres SET enable_seqscan = off""")

    def load_command(self, session: Session, folder: Path) -> list[object]:
        for kind, script in KINDS.items():
            (folder / kind).write_text(f"{script};\n")
        return [self.postgres.bindir / "pgbench", "-n", "-Mprepared", f"-c{CLIENTS}", self.length,
                f"-Drows={self.rows}", f"--random-seed={self.postgres.workspace.options.seed}",
                *(f"-f{folder / kind}" for kind in KINDS), *session.address, "postgres"]

    def load(self, session: Session) -> Sample:
        folder = self.postgres.workspace.new_folder()
        report = run(*self.load_command(session, folder), "--log", f"--log-prefix={folder / 'log'}")
        done = int(re.findall(r"actually processed: (\d+)", report)[0])
        tps = float(re.findall(r"tps = ([\d.]+)", report)[0])
        return Sample(done / tps * 1000, 0, None, {"tps": tps, "done": done, **latencies(folder)})

    @contextlib.contextmanager
    def opened(self, place: Place, shim: Shim | None, settings: Settings) -> Iterator[Session]:
        memory = self.rows * ROW_BYTES // TABLE_OVER_MEMORY
        with contextlib.ExitStack() as undo:
            members = undo.enter_context(cgroup.memory_limit(memory)) if self.limit_memory else None
            session = undo.enter_context(self.postgres.session(
                place, shim, {"shared_buffers": f"{memory // 3 // 1024}kB", **settings}))
            cache.evict(*user_files(place))
            for index in INDEXES:
                # Within the limit, a page that was lost once would be evicted again and again.
                if self.limit_memory:
                    undo.enter_context(cache.held(*session.files(index)))
                else:
                    cache.warm(*session.files(index))
                session.sql(f"SELECT pg_prewarm('{index}')")
            if members:
                members.write_text((place.folder / "data/postmaster.pid").read_text().split()[0])
            yield session

    def work(self, place: Place, shim: Shim | None) -> Sample:
        with self.opened(place, shim, {}) as session:
            sample = readers.counted(place, lambda: self.load(session))
            answer = session.sql("SELECT sum(price) FROM orders WHERE shelf <= 20")
        return replace(sample, answer=answer)
