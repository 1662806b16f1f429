"""PostgreSQL's scans: those that gain, and those that the shim cannot see.

Each query is held to the named kind of scan, and the server has its default prefetch settings.
docs/sources.md says which scans gain and why.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from cases.case import NO_HARM_LOCAL, Bar, Case, Result, scaled
from harness import cache, readers, tables
from harness.commands import Shim
from harness.disks import LOCAL
from harness.postgres import IO_METHODS, Postgres, Query, Session, Settings, Twins
from harness.sampling import Effort, Runs, Sample, interleave
from harness.workspace import Workspace

ROWS, DOCUMENTS = 400_000, 2500
NO_HARM = Bar(1.06)
CACHED_ROWS, CACHED_ROUNDS = 100_000, 12


def cluster(bench: Workspace, postgres: Postgres) -> Path:
    rows, documents = scaled(bench, ROWS), scaled(bench, DOCUMENTS)
    return postgres.cluster("queries", rows * tables.ROW_BYTES + documents * 20_000, f"""
        {tables.vondra("uniform", rows)};
        CREATE INDEX ON uniform (c);
        CREATE TABLE documents (id int, body text);
        ALTER TABLE documents ALTER body SET STORAGE EXTERNAL;
        INSERT INTO documents SELECT i, repeat(md5(i::text), 500)
            FROM generate_series(1, {documents}) i""")


def index_in_shared_buffers(session: Session) -> None:
    session.sql("SELECT pg_prewarm('uniform_a')")


def index_in_os_cache(session: Session) -> None:
    cache.warm(*session.files("uniform_a"))


@dataclass(frozen=True)
class Scan:
    """With `versus_depth`, the reference is PostgreSQL's own prefetching, not its defaults."""

    query: Query
    versus_depth: int = 0
    warm_up: Callable[[Session], object] = lambda _: None
    server: Settings = field(default_factory=dict)
    installation: Callable[[Workspace], Postgres] = Postgres.usual
    dataset: Callable[[Workspace, Postgres], Path] = cluster

    def measure(self, disk: str, bar: Bar, bench: Workspace, title: str) -> Result:
        postgres = self.installation(bench)
        place = bench.place(self.dataset(bench, postgres), disk)

        def cold(query: Query, shim: Shim | None) -> Sample:
            return postgres.cold_query(place, query, shim, self.server, self.warm_up)

        contenders = readers.pair(bench, partial(cold, self.query))
        effort = bench.effort(place, Effort(repeats=3, seconds=0.5) if place.modelled else None)
        if not self.versus_depth:
            return Result.against_plain(interleave(title, contenders, effort), bar)
        tuned = f"eic {self.versus_depth}"
        contenders[tuned] = partial(
            cold, self.query.having(effective_io_concurrency=self.versus_depth), None)
        if not bench.options.plain:
            del contenders["plain"]
        results = interleave(title, contenders, effort)
        return Result.against(tuned, results["shim"], results[tuned], bar, results.get("plain"))


def cached(query: Query, shared_buffers: str, bench: Workspace, title: str) -> Result:
    """Two servers take turns at the query. A sample is a round's median."""
    postgres, rows = Postgres.usual(bench), scaled(bench, CACHED_ROWS)
    twins = Twins(postgres, postgres.cluster("uniform", rows * tables.ROW_BYTES,
                                             tables.vondra("uniform", rows)))
    results = {"plain": Runs(), "shim": Runs()}
    for sessions in twins.rounds(CACHED_ROUNDS, {"shared_buffers": shared_buffers}):
        for session in sessions.values():
            session.prepare(query)
        turns = interleave(title, {side: partial(session.timed, query.text)
                                   for side, session in sessions.items()}, Effort(25))
        for side, runs in turns.items():
            results[side].samples.append(Sample(runs.ms, 0, None))
    return Result.against_plain(results, Bar(1.03))


def ranged(scan: str, matches: int) -> Query:
    return Query(tables.range_sum("uniform", matches), scan)


def first(rows: int, order: str, plan_shows: str = "") -> Query:
    return Query(f"SELECT sum(b) FROM (SELECT b FROM uniform WHERE {order} LIMIT {rows}) s",
                 "indexscan", plan_shows=plan_shows)


def parallel(query: Query) -> Query:
    return replace(query, plan_shows="Parallel").having(
        max_parallel_workers_per_gather=2, parallel_setup_cost=0, parallel_tuple_cost=0,
        min_parallel_table_scan_size=0, min_parallel_index_scan_size=0, cpu_tuple_cost=1)


INDEX_SCAN = ranged("indexscan", 16)
THIN_BITMAP = ranged("bitmapscan", 16)
DENSE_BITMAP = ranged("bitmapscan", 1024)
NESTED_LOOP = Query("SELECT count(*), sum(b) FROM generate_series(1, 8) n "
                    "JOIN uniform ON a BETWEEN n * 1000 AND n * 1000 + 1", "indexscan",
                    plan_shows="Nested Loop")
LOOKUPS = Query("SELECT sum(b) FROM uniform WHERE c = ANY "
                "(ARRAY(SELECT md5((i * 97)::text) FROM generate_series(1, 100) i))", "indexscan")
# ANALYZE samples at random, so its answer is the statistics that every sample gives.
ANALYZE = Query("BEGIN; ANALYZE uniform (b); SELECT null_frac, avg_width, n_distinct "
                "FROM pg_stats WHERE tablename = 'uniform' AND attname = 'b'; ROLLBACK",
                settings={"default_statistics_target": 10})
AS_PROGRAMS = {
    "analyze": Scan(ANALYZE),
    "toast": Scan(Query("SELECT md5(string_agg(md5(body), '' ORDER BY id)) FROM documents "
                        "WHERE id % 10 = 0")),
}


def cases() -> Iterator[Case]:
    for disk, name, scan, bar in [
        # Longer than the others: a bar of 25 times leaves no room for the first few reads.
        ("cloud", "index-scan", Scan(ranged("indexscan", 64)), Bar(0.04, 1.2)),
        ("cloud", "index-scan-backward",
         Scan(first(1500, "a < 7000 ORDER BY a DESC", "Backward")), Bar(0.05, 1.2)),
        ("cloud", "nested-loop", Scan(NESTED_LOOP), NO_HARM),
        ("cloud", "bitmap-thin", Scan(ranged("bitmapscan", 40), 16), Bar(0.8, 1.4)),
        ("cloud", "bitmap-tiny", Scan(ranged("bitmapscan", 7), 16), Bar(1.0, 2.0)),
        ("cloud", "bitmap-dense", Scan(DENSE_BITMAP, 16), Bar(0.15, 1.2)),
        ("cloud", "seq-scan", Scan(Query("SELECT sum(b) FROM uniform", "seqscan")),
         Bar(0.25, 1.05)),
        ("cloud", "limit-20", Scan(first(20, "a > 3000 ORDER BY a")), Bar(1.06, 2.5)),
        ("cloud", "point-lookups", Scan(LOOKUPS), Bar(1.06, 1.5)),
        ("cloud", "index-only-scan",
         Scan(Query("SELECT count(a) FROM uniform WHERE a > 2000", "indexonlyscan")),
         Bar(1.06, 1.5)),
        ("cloud", "index-in-os-cache", Scan(INDEX_SCAN, warm_up=index_in_os_cache), NO_HARM),
        ("cloud", "index-in-shared-buffers", Scan(INDEX_SCAN, warm_up=index_in_shared_buffers),
         Bar(0.06, 1.2)),
        ("cloud", "parallel-index-scan", Scan(parallel(ranged("indexscan", 32))), NO_HARM),
        ("cloud", "parallel-bitmap-thin", Scan(parallel(THIN_BITMAP)), NO_HARM),
        ("cloud", "parallel-bitmap-dense", Scan(parallel(ranged("bitmapscan", 128))), NO_HARM),
        (LOCAL, "index-scan", Scan(ranged("indexscan", 128)), Bar(0.67, 1.2)),
        (LOCAL, "bitmap-mid", Scan(ranged("bitmapscan", 256)), Bar(NO_HARM_LOCAL.most)),
        (LOCAL, "bitmap-dense", Scan(DENSE_BITMAP, 16), Bar(1.0, 1.2)),
    ]:
        yield Case(f"postgres/{disk}/{name}", partial(scan.measure, disk, bar))
    for kind, scan_type in ("index-scan", "indexscan"), ("bitmap", "bitmapscan"):
        yield Case(f"postgres/os-cache/{kind}", partial(cached, ranged(scan_type, 256), "1MB"))
    yield Case("postgres/shared-buffers/index-scan",
               partial(cached, ranged("indexscan", 1024), "256MB"))

    servers: dict[str, Settings] = {method: {"io_method": method} for method in IO_METHODS}
    servers["direct-io"] = {"debug_io_direct": "data"}
    for label, server in servers.items():
        for kind, query in ("index-scan", ranged("indexscan", 10)), ("bitmap-thin", THIN_BITMAP), \
                           ("bitmap-mid", ranged("bitmapscan", 64)):
            scan = Scan(query, server=server, installation=Postgres.with_io_methods)
            yield Case(f"postgres18/cloud/{label}/{kind}", partial(scan.measure, "cloud", NO_HARM))
