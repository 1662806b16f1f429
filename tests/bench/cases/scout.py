"""Statements that probe an index once for each row, with the scout against without it.

Both sides have the library. Neither may over-read, so that the tables behave as ones that are too
large to warm.
"""

import itertools
import os
import re
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from cases import deployed, queries
from cases.case import NO_HARM, NO_HARM_LOCAL, Bar, Case, Result, scaled
from harness import cache, cgroup, readers
from harness.commands import Failure, Shim, Unavailable, run
from harness.disks import LOCAL, Place
from harness.postgres import Postgres, Query, Session, Settings, user_files
from harness.sampling import Contender, Effort, Sample, interleave
from harness.workspace import Workspace

ROWS, LARGE_ROWS, DOCUMENTS, PARTITIONS = 400_000, 2_400_000, 10_000, 16
DAYS, CHANGES, THROTTLED_READS = 300, 2000, 10
SESSIONS, NEIGHBOURLY_SECONDS = 8, 3
BY_INDEX = {f"enable_{way}": "off" for way in ("seqscan", "bitmapscan", "hashjoin", "mergejoin")}
GAIN = Bar(0.3, 1.2)


def wanted(rows: int) -> str:
    """The keys that the statements look up."""
    return f"""CREATE TABLE wanted AS SELECT n, key, md5(key::text) AS label FROM
            (SELECT n, abs(hashint4(n)) % {rows} + 1 AS key FROM generate_series(1, 200000) n) keys;
        ALTER TABLE wanted ADD PRIMARY KEY (n)"""


def cluster(bench: Workspace, postgres: Postgres) -> Path:
    rows, documents = scaled(bench, ROWS), scaled(bench, DOCUMENTS)
    partitions = "".join(f"CREATE TABLE parted_{n} PARTITION OF parted FOR VALUES WITH "
                         f"(MODULUS {PARTITIONS}, REMAINDER {n});" for n in range(PARTITIONS))
    return postgres.cluster("probes", rows * 1400 + documents * 12_000, f"""
        {wanted(rows)};
        CREATE TABLE things AS SELECT id, md5(id::text) AS label, hashint4(id) AS code, 0 AS stock,
            repeat('x', 300) AS pad FROM generate_series(1, {rows}) id;
        ALTER TABLE things ADD PRIMARY KEY (id);
        CREATE INDEX ON things (label); CREATE INDEX ON things (code); CREATE INDEX ON things (stock);
        CREATE TABLE parts AS SELECT abs(hashint4(-i)) % {rows} + 1 AS thing, repeat('x', 200) AS pad
            FROM generate_series(1, 2 * {rows}) i;
        CREATE INDEX ON parts (thing);
        ALTER TABLE parts ADD FOREIGN KEY (thing) REFERENCES things ON DELETE CASCADE;
        CREATE TABLE parted (id int PRIMARY KEY, pad text) PARTITION BY HASH (id); {partitions}
        INSERT INTO parted SELECT id, pad FROM things;
        CREATE TABLE documents (id int PRIMARY KEY, body text);
        ALTER TABLE documents ALTER body SET STORAGE EXTERNAL;
        INSERT INTO documents SELECT i, repeat(md5(i::text), 300)
            FROM generate_series(1, {documents}) i""")


def large_cluster(bench: Workspace, postgres: Postgres) -> Path:
    rows = scaled(bench, LARGE_ROWS)
    return postgres.cluster("large-probes", rows * 1100, f"""
        {wanted(rows)};
        CREATE TABLE things AS SELECT id, repeat('x', 960) AS pad FROM generate_series(1, {rows}) id;
        ALTER TABLE things ADD PRIMARY KEY (id)""")


def varied_cluster(bench: Workspace, postgres: Postgres) -> Path:
    """Other kinds of index, many small partitions, and both ends of a subscription."""
    rows = scaled(bench, ROWS)
    days = "".join(f"CREATE TABLE day_{n} PARTITION OF visits FOR VALUES IN ({n});"
                   for n in range(DAYS))
    return postgres.cluster("varied-probes", rows * 900 + DAYS * 400_000, f"""
        {wanted(rows)};
        CREATE TABLE things WITH (fillfactor = 80) AS SELECT id, 0 AS stock, md5(id::text) AS label,
            ARRAY[md5(id::text)] AS tags, repeat('x', 200) AS pad FROM generate_series(1, {rows}) id;
        ALTER TABLE things ADD PRIMARY KEY (id);
        CREATE INDEX ON things USING hash (label);
        CREATE INDEX by_tag ON things USING gin (tags);
        CREATE TABLE visits (day int, visitor int, pad text) PARTITION BY LIST (day); {days}
        INSERT INTO visits SELECT day, visitor, repeat('x', 60)
            FROM generate_series(0, {DAYS - 1}) day, generate_series(1, 2500) visitor;
        CREATE INDEX ON visits (visitor);
        CREATE DATABASE source;
        \\connect source
        CREATE TABLE things (id int PRIMARY KEY, stock int);
        INSERT INTO things SELECT DISTINCT abs(hashint4(n)) % {rows} + 1, 0
            FROM generate_series(1, {CHANGES}) n;
        CREATE PUBLICATION feed FOR TABLE things;
        \\connect postgres
        SELECT 1""")


def join(rows: str = "<= 1200", table: str = "things", on: str = "id = key") -> Query:
    return Query(f"SELECT sum(length(pad)) FROM wanted JOIN {table} t ON t.{on} WHERE n {rows}",
                 settings=BY_INDEX)


def undone(statement: str) -> Query:
    return Query(f"BEGIN; WITH changed AS ({statement} RETURNING 1) SELECT count(*) FROM changed; "
                 "ROLLBACK", settings=BY_INDEX)


def scouting(shim: Shim, setting: str) -> Shim:
    return shim.having(FOREREAD_SCOUT=setting, FOREREAD_OVERREAD="1")


def compare(bench: Workspace, title: str, place: Place, work: Callable[[Shim], Sample],
            bar: Bar) -> Result:
    sides: dict[str, Contender] = {setting: partial(work, scouting(bench.shim, setting))
                                   for setting in ("off", "on")}
    runs = interleave(title, sides, bench.effort(place, Effort(5, 6) if place.modelled else None))
    return Result.against("scout off", runs["on"], runs["off"], bar)


def fill_shared_buffers(session: Session) -> None:
    """With other pages, so that the scout meets a pool that is in use."""
    session.sql("SELECT pg_prewarm('things', 'buffer', 'main', NULL, "
                "pg_relation_size('things') / 8192 / 2)")
    cache.evict(*user_files(session.place))


def with_huge_pages(bench: Workspace) -> Postgres:
    if int(re.findall(r"HugePages_Free: *(\d+)", Path("/proc/meminfo").read_text())[0]) < 100:
        raise Unavailable("vm.nr_hugepages leaves fewer than 100 free")
    return Postgres.usual(bench)


@dataclass(frozen=True)
class Probes:
    title: str
    query: Query
    bar: Bar = GAIN
    disk: str = "volume"
    server: Settings = field(default_factory=dict)
    warm_up: Callable[[Session], object] = lambda _: None
    installation: Callable[[Workspace], Postgres] = Postgres.usual
    dataset: Callable[[Workspace, Postgres], Path] = cluster

    def measure(self, bench: Workspace, title: str) -> Result:
        postgres = self.installation(bench)
        place = bench.place(self.dataset(bench, postgres), self.disk)
        return compare(bench, title, place, lambda shim: postgres.cold_query(
            place, self.query, shim, self.server, self.warm_up), self.bar)


def clients(postgres: Postgres, session: Session, script: str, *options: object) -> list[float]:
    """The milliseconds of each transaction."""
    folder = postgres.workspace.new_folder()
    (folder / "script").write_text(f"{script};\n")
    run(postgres.bindir / "pgbench", "-n", f"-c{SESSIONS}", f"-f{folder / 'script'}", *options,
        "--log", f"--log-prefix={folder / 'log'}",
        f"--random-seed={postgres.workspace.options.seed}", *session.address, "postgres")
    return [int(line.split()[2]) / 1000
            for log in folder.glob("log.*") for line in log.read_text().splitlines()]


def in_company(work: Callable[[Postgres, Session], float], disk: str, bar: Bar, bench: Workspace,
               title: str) -> Result:
    postgres = Postgres.usual(bench)
    place = bench.place(large_cluster(bench, postgres), disk)

    def cold(shim: Shim) -> Sample:
        with postgres.session(place, shim, BY_INDEX) as session:
            cache.evict(*user_files(place))
            return readers.counted(place, lambda: Sample(work(postgres, session), 0, None))

    return compare(bench, title, place, cold, bar)


def neighbours(postgres: Postgres, session: Session) -> float:
    """The 99th percentile of lookups, while one session joins without a pause."""
    lookup = (f"\\set n random(1, {scaled(postgres.workspace, LARGE_ROWS)})\n"
              "SELECT length(pad) FROM things WHERE id = :n")
    with ThreadPoolExecutor() as pool:
        times = pool.submit(clients, postgres, session, lookup, f"-T{NEIGHBOURLY_SECONDS}",
                            "-Mprepared")
        first = 0
        while not times.done():
            session.sql(join(f"BETWEEN {first} AND {first + 999}").text)
            first += 1000
    return statistics.quantiles(times.result(), n=100)[98]


def crowd(rows: int, times: int) -> Callable[[Postgres, Session], float]:
    script = f"\\set n random(1, 199000)\n{join(f'BETWEEN :n AND :n + {rows - 1}').text}"
    return lambda postgres, session: statistics.mean(
        clients(postgres, session, script, f"-t{times}"))


def on_varied(work: Callable[[Postgres, Session], Sample], bar: Bar, bench: Workspace,
              title: str) -> Result:
    postgres = Postgres.usual(bench)
    place = bench.place(varied_cluster(bench, postgres), "volume")

    def cold(shim: Shim) -> Sample:
        with postgres.session(place, shim, {"wal_level": "logical", "max_wal_senders": 2,
                                            "wal_retrieve_retry_interval": "10ms"}) as session:
            cache.evict(*user_files(place))
            return readers.counted(place, lambda: work(postgres, session))

    return compare(bench, title, place, cold, bar)


def catch_up(postgres: Postgres, session: Session) -> Sample:
    """A subscriber applies a backlog of transactions, each of which updates one row."""
    session.sql("\\connect source\nSELECT pg_create_logical_replication_slot('feed', 'pgoutput')")
    session.sql("DO $$ DECLARE k int; BEGIN FOR k IN SELECT id FROM things ORDER BY hashint4(id) LOOP "
                "UPDATE things SET stock = stock + 1 WHERE id = k; COMMIT; END LOOP; END $$")
    last, stock = session.sql("SELECT id, stock FROM things ORDER BY hashint4(id) DESC LIMIT 1").split("|")
    session.sql("\\connect postgres\nSET client_min_messages = error")
    sample = session.timed(
        f"CREATE SUBSCRIPTION feed CONNECTION 'host={session.address[1]} user=bench dbname=source' "
        "PUBLICATION feed WITH (create_slot = false, copy_data = false); "
        f"DO $$ BEGIN WHILE (SELECT stock FROM things WHERE id = {last}) <> {stock} LOOP "
        "PERFORM pg_sleep(0.005); END LOOP; END $$")
    session.sql("DROP SUBSCRIPTION feed")
    return sample


def batch(postgres: Postgres, session: Session) -> Sample:
    """A driver sends its statements before it reads the first answer."""
    lookups = session.sql("SELECT format('SELECT pad FROM things WHERE id = %s;', key) "
                          "FROM wanted WHERE n <= 1200")
    script = postgres.workspace.new_folder() / "script"
    script.write_text(f"\\startpipeline\n{lookups}\n\\endpipeline\n")
    start = time.perf_counter()
    run(postgres.bindir / "pgbench", "-n", "-t1", "-Mextended", f"-f{script}", *session.address,
        "postgres")
    return Sample((time.perf_counter() - start) * 1000, 0, None)


def cancel(bench: Workspace, title: str) -> Result:
    """How long a cancel takes, after a cgroup's limit on reads has begun to bite in mid-join."""
    usual = Postgres.usual(bench)
    place = bench.place(large_cluster(bench, usual), "volume")
    if not place.device:
        raise Unavailable("the disk is no block device")
    # Each side's cancels fall at the same moments, spread over the time of one read.
    delays = {setting: itertools.cycle(range(9)) for setting in ("off", "on")}
    with cgroup.read_limit(place.device) as (members, limit), ThreadPoolExecutor() as pool:
        postgres = Postgres(bench, usual.bindir, cgroup.launcher(members))

        def cancelled(setting: str) -> Sample:
            with postgres.session(place, scouting(bench.shim, setting), BY_INDEX) as session:
                backend = int(session.sql("SELECT pg_backend_pid()"))
                cache.evict(*user_files(place))
                running = pool.submit(session.sql, join("<= 200000").text)
                time.sleep(0.2)
                limit(THROTTLED_READS)
                time.sleep((3 + next(delays[setting]) / 9) / THROTTLED_READS)
                start = time.perf_counter()
                os.kill(backend, signal.SIGINT)
                ending = str(running.exception())
                sample = Sample((time.perf_counter() - start) * 1000, 0, None)
                limit(0)
            if "due to user request" not in ending:
                raise Failure(f"the join was not cancelled: {ending}")
            return sample

        runs = interleave(title, {setting: partial(cancelled, setting) for setting in delays},
                          bench.effort(place, Effort(9)))
    result = Result.against("scout off", runs["on"], runs["off"], Bar(1.5))
    return replace(result, value=runs["on"].ms / runs["off"].ms, low=None, high=None)


JOIN = join()
CASCADE = undone("DELETE FROM things WHERE id IN (SELECT key FROM wanted WHERE n <= 400)")
SEQ_OUTER = Query("SELECT sum((SELECT stock FROM things WHERE id = key)) FROM wanted WHERE n % 100 = 0")
RARE_PROBES = Query("SELECT sum((SELECT stock FROM things WHERE id = thing)) FROM parts "
                    "WHERE hashint4(thing) % 700 = 0 AND pad <> ''")
SOME_DOCUMENTS = f"id IN (SELECT key % {DOCUMENTS} FROM wanted WHERE n <= 600)"
PROBES = {
    "join": Probes("Nested loop", JOIN),
    "text-keys": Probes("The same on text keys", join(on="label = wanted.label")),
    "seq-outer": Probes("The same, driven by a sequential scan", SEQ_OUTER),
    "partitions": Probes(f"The same on {PARTITIONS} partitions", join(table="parted")),
    "parallel": Probes("The same with two parallel workers", queries.parallel(join("<= 3000")),
                       Bar(0.8, 1.2)),
    "large-table": Probes("The same on a table of 2.7 GB", JOIN, dataset=large_cluster),
    "8-GB": Probes("That, with 8 GB of shared buffers", JOIN, server={"shared_buffers": "8GB"},
                   warm_up=fill_shared_buffers, dataset=large_cluster),
    "huge-pages": Probes("Nested loop, with huge pages", JOIN, server={"huge_pages": "on"},
                         installation=with_huge_pages),
    "18": Probes("Nested loop on PostgreSQL 18", JOIN, installation=Postgres.with_io_methods),
    "seq-outer-18": Probes("That, driven by a sequential scan", SEQ_OUTER,
                           installation=Postgres.with_io_methods),
    "bitmaps-18": Probes("Subqueries by bitmap scan on 18", Query(
        "SELECT sum((SELECT max(length(pad)) FROM parts WHERE thing = key)) FROM wanted "
        "WHERE n <= 600", "bitmapscan"), Bar(0.6, 1.2), installation=Postgres.with_io_methods),
    "container": Probes("Nested loop in a container", JOIN, installation=deployed.in_a_container),
    "cascade": Probes("Cascading `DELETE`", CASCADE),
    "update": Probes("`UPDATE` of indexed rows",
                     undone("UPDATE things SET stock = stock + 1 WHERE id <= 800"), Bar(0.4, 1.2)),
    "toast-delete": Probes("`DELETE` of TOASTed values",
                           undone(f"DELETE FROM documents WHERE {SOME_DOCUMENTS}")),
    "toast-read": Probes("Reading TOASTed values", Query(
        f"SELECT max(md5(body)) FROM documents WHERE {SOME_DOCUMENTS}", settings=BY_INDEX)),
    "checked-insert": Probes("`INSERT` that checks a foreign key",
                             undone("INSERT INTO parts SELECT key FROM wanted WHERE n <= 800")),
    "hash": Probes("Nested loop through a hash index", join(on="label = wanted.label"),
                   dataset=varied_cluster),
    "gin": Probes("Merging GIN's pending list", Query(
        "BEGIN; INSERT INTO things SELECT -n, 0, '', ARRAY[md5(random()::text)] FROM wanted "
        "WHERE n <= 1500; SELECT gin_clean_pending_list('by_tag') > 0; ROLLBACK"),
                  dataset=varied_cluster),
    "many-partitions": Probes(f"Planning, and one lookup in each of {DAYS} partitions", Query(
        "SELECT sum(length(pad)) FROM visits WHERE visitor = 1234"), dataset=varied_cluster),
    "rare-probes": Probes("Sequential scan with a lookup every 20 pages", RARE_PROBES, NO_HARM),
    "rare-probes-18": Probes("The same on 18", RARE_PROBES, NO_HARM,
                             installation=Postgres.with_io_methods),
    "limit": Probes("Nested loop that a `LIMIT` stops after 12 rows", replace(
        JOIN, text="SELECT n, length(pad) FROM wanted JOIN things ON id = key ORDER BY n LIMIT 12"),
                    Bar()),
    "capped": Probes("Nested loop on `capped`", JOIN, Bar(0.45, 1.2), "capped"),
    "cloud": Probes("Nested loop on `cloud`", JOIN, Bar(0.15, 1.2), "cloud"),
    "array": Probes("Nested loop on `array`", join("<= 400"), Bar(0.45, 1.2), "array"),
    "local": Probes("Nested loop on `local`", JOIN, NO_HARM_LOCAL, LOCAL),
}
IN_COMPANY = {
    "crowd": ("Eight sessions of joins", crowd(500, 2), "volume", NO_HARM),
    "crowd-capped": ("The same on `capped`", crowd(300, 2), "capped", NO_HARM),
    "short-joins": ("Eight sessions of joins of 10 rows", crowd(10, 80), "volume", NO_HARM),
    "neighbours": ("99th percentile of eight sessions of lookups beside a join", neighbours,
                   "volume", Bar(1.5)),
    "neighbours-capped": ("The same on `capped`", neighbours, "capped", Bar(1.5)),
}
OF_INPUT = {
    "batch": ("A pipelined batch of single lookups", batch),
    "subscriber": (f"A subscriber's backlog of {CHANGES:,} transactions", catch_up),
}
TITLES = ({name: probes.title for name, probes in PROBES.items()}
          | {name: title for name, (title, *_) in (*OF_INPUT.items(), *IN_COMPANY.items())}
          | {"cancel": f"A cancel, once the disk is held to {THROTTLED_READS} reads a second"})


def cases() -> Iterator[Case]:
    for name, probes in PROBES.items():
        yield Case(f"scout/{name}", probes.measure)
    for name, (_, timed) in OF_INPUT.items():
        yield Case(f"scout/{name}", partial(on_varied, timed, GAIN))
    for name, (_, work, disk, bar) in IN_COMPANY.items():
        yield Case(f"scout/{name}", partial(in_company, work, disk, bar))
    yield Case("scout/cancel", cancel)
