"""Whole jobs on the cold tables of a shop, with default settings, with the scout and with hindsight.

Each is a ratio to the same job with no shim. Hindsight has no shim either: while the job runs, the
faster of the two oracles fetches the blocks that it will read, in the order of the files. The
oracles are outside any limit on memory, so under a limit no prefetcher can be expected to match them.
"""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache as once
from functools import partial
from pathlib import Path

from cases import scout
from cases.case import NO_HARM, Bar, Case, Result, scaled
from harness import cache, cgroup, readers
from harness.commands import Shim, tool
from harness.disks import MIB, Place
from harness.postgres import Postgres, Query, Session, Settings, user_files
from harness.sampling import Contender, Effort, Runs, Sample, Spread, interleave
from harness.workspace import Workspace

CUSTOMERS, PRODUCTS, SALES, INVOICES = 150_000, 60_000, 500_000, 300_000
STORES, DAYS, SESSIONS = 200, 1000, 4
DATASET_BYTES = 350 * MIB
MEMORY, LEAST_MEMORY = 64 * MIB, 48 * MIB
PLAIN, DEFAULT, SCOUT, HINDSIGHT = "plain", "default", "scout", "hindsight"

Blocks = Mapping[Path, Sequence[int]]


def cluster(bench: Workspace, postgres: Postgres) -> Path:
    """Sales are stored in the order of their days, and every foreign key is drawn uniformly."""
    customers, products, sales, invoices = (
        scaled(bench, rows) for rows in (CUSTOMERS, PRODUCTS, SALES, INVOICES))

    def one_of(count: int) -> str:
        return f"1 + floor(random() * {count})::int"

    return postgres.cluster("jobs", scaled(bench, DATASET_BYTES), f"""
        CREATE TABLE stores AS SELECT id, id % 12 AS region FROM generate_series(1, {STORES}) id;
        CREATE TABLE customers AS SELECT id, {one_of(5)} AS segment,
            repeat(md5(id::text), 6) AS address FROM generate_series(1, {customers}) id;
        CREATE TABLE products AS SELECT id, {one_of(40)} AS category,
            repeat(md5(id::text), 11) AS description FROM generate_series(1, {products}) id;
        CREATE TABLE sales AS SELECT id, ((id - 1)::bigint * {DAYS} / {sales})::int AS day,
            {one_of(STORES)} AS store, {one_of(customers)} AS customer, {one_of(products)} AS product,
            {one_of(invoices)} AS invoice, {one_of(10_000)} AS cents, repeat(md5(id::text), 3) AS note
            FROM generate_series(1, {sales}) id;
        CREATE TABLE invoices AS SELECT id, {one_of(90)} AS days_to_pay,
            repeat(md5(id::text), 15) AS terms FROM generate_series(1, {invoices}) id;
        ALTER TABLE stores ADD PRIMARY KEY (id); ALTER TABLE customers ADD PRIMARY KEY (id);
        ALTER TABLE products ADD PRIMARY KEY (id); ALTER TABLE sales ADD PRIMARY KEY (id);
        ALTER TABLE invoices ADD PRIMARY KEY (id);
        CREATE INDEX ON sales (day); CREATE INDEX ON sales (customer);
        CREATE INDEX ON sales (product)""")


def by_index(text: str, plan_shows: str) -> Query:
    return Query(text, "indexscan", scout.BY_INDEX, plan_shows)


@dataclass(frozen=True)
class Job:
    """Each query has a session of its own, and they all start together."""

    title: str
    queries: Sequence[Query]
    limit_memory: bool = False


JOBS = {
    "star-join": Job("Star join through indexes", [by_index("""
        SELECT region, segment, category, count(*), sum(cents) FROM sales
        JOIN stores ON stores.id = store JOIN customers ON customers.id = customer
        JOIN products ON products.id = product
        WHERE day BETWEEN 600 AND 629 GROUP BY 1, 2, 3 ORDER BY 1, 2, 3""", "Nested Loop")]),
    "anti-join": Job("Anti-join", [by_index("""
        SELECT segment, count(*) FROM customers WHERE id % 30 = 0 AND NOT EXISTS
            (SELECT FROM sales WHERE customer = customers.id AND cents > 8000)
        GROUP BY 1 ORDER BY 1""", "Nested Loop Anti Join")]),
    "report": Job("Report of many short range scans", [by_index("""
        SELECT id, (SELECT sum(cents) FROM sales WHERE product BETWEEN p.id AND p.id + 2)
        FROM products p WHERE id % 100 = 0 ORDER BY id""", "SubPlan")]),
    "sessions": Job(f"{SESSIONS} sessions on one table", [by_index(f"""
        SELECT days_to_pay, sum(cents) FROM sales JOIN invoices ON invoices.id = invoice
        WHERE day BETWEEN {first} AND {first + 13} GROUP BY 1 ORDER BY 1""", "Nested Loop")
        for first in range(0, DAYS, DAYS // SESSIONS)]),
    "small-memory": Job(f"Join larger than its {MEMORY // MIB} MiB of memory", [by_index("""
        SELECT days_to_pay, sum(cents) FROM sales JOIN invoices ON invoices.id = invoice
        WHERE day BETWEEN 300 AND 320 GROUP BY 1 ORDER BY 1""", "Nested Loop")], limit_memory=True),
    "limit": Job("Join that a `LIMIT` ends early", [by_index("""
        SELECT sales.id, days_to_pay FROM sales JOIN invoices ON invoices.id = invoice
        WHERE days_to_pay > cents / 10 ORDER BY sales.id LIMIT 25""", "Nested Loop")]),
}


@contextlib.contextmanager
def prepared(postgres: Postgres, place: Place, job: Job, shim: Shim | None,
             settings: Settings) -> Iterator[list[Session]]:
    with postgres.server(place, shim, settings) as address, contextlib.ExitStack() as undo:
        sessions = [undo.enter_context(postgres.connect(address, place)) for _ in job.queries]
        for session, query in zip(sessions, job.queries):
            session.prepare(query)
        yield sessions


@contextlib.contextmanager
def within_memory(usual: Postgres, memory: int) -> Iterator[tuple[Postgres, Settings]]:
    """Its servers may use that much, page cache included. A quarter goes to shared buffers."""
    with cgroup.memory_limit(memory) as members:
        yield (Postgres(usual.workspace, usual.bindir, cgroup.launcher(members)),
               {"shared_buffers": f"{memory // 4 // MIB}MB"})


def work(job: Job, sessions: Sequence[Session], known: Blocks, oracle: str = "") -> Sample:
    """The time is that until the last session has its answer."""
    with ThreadPoolExecutor(len(sessions) + len(known)) as pool:
        start = time.perf_counter()
        fetches = [pool.submit(readers.replay, file, blocks, oracle) for file, blocks in known.items()]
        answers = list(pool.map(Session.sql, sessions, (query.text for query in job.queries)))
        ms = (time.perf_counter() - start) * 1000
        for fetch in fetches:
            fetch.result()
    return Sample(ms, 0, "\n".join(answers))


def blocks_read(postgres: Postgres, place: Place, job: Job) -> Blocks:
    """An untimed run, with enough shared buffers to keep all that it reads, tells the blocks."""
    cache.warm(*user_files(place))
    room = max(scaled(postgres.workspace, 2 * DATASET_BYTES), 128 * MIB)
    with prepared(postgres, place, job, None, {"shared_buffers": f"{room // MIB}MB"}) as sessions:
        work(job, sessions, {})
        session = sessions[0]
        relations = session.sql("RESET ALL; SELECT relname FROM pg_class WHERE relkind IN ('r', 'i') "
                                "AND relnamespace = 'public'::regnamespace").split()
        return {file: blocks for relation in relations
                for file, blocks in session.buffered_blocks(relation).items()}


@once
def runs(bench: Workspace, place: Place, name: str) -> dict[str, Runs]:
    job, usual = JOBS[name], Postgres.usual(bench)
    known = blocks_read(usual, place, job)
    tool("replay")  # It is built now, so that no run waits for the compiler.

    def cold(shim: Shim | None, oracle: str = "") -> Sample:
        with contextlib.ExitStack() as undo:
            settings: Settings = {}
            postgres, memory = usual, max(scaled(bench, MEMORY), LEAST_MEMORY)
            if job.limit_memory:
                postgres, settings = undo.enter_context(within_memory(usual, memory))
            sessions = undo.enter_context(prepared(postgres, place, job, shim, settings))
            cache.evict(*user_files(place))
            sample = readers.counted(
                place, partial(work, job, sessions, known if oracle else {}, oracle))
        return sample

    sides: dict[str, Contender] = {
        PLAIN: partial(cold, None), DEFAULT: partial(cold, bench.shim),
        SCOUT: partial(cold, bench.shim.having(FOREREAD_SCOUT="on")),
        **{oracle: partial(cold, None, oracle) for oracle in readers.ORACLES}}
    results = interleave(f"jobs/{name}", sides, bench.effort(place, Effort(3, 1.5)))
    return results | {HINDSIGHT: readers.fastest(results)}


def measure(name: str, side: str, bench: Workspace, _title: str) -> Result:
    """The run with no shim gives the bytes that it read, of which the others' are multiples."""
    results = runs(bench, bench.place(cluster(bench, Postgres.usual(bench)), "volume"), name)
    plain = results[PLAIN]
    if side == PLAIN:
        spread = Spread.of([sample.device_bytes / MIB for sample in plain.samples])
        return replace(Result.of(spread, "MiB read", Bar(), len(plain.samples)), plain_ms=plain.ms)
    return Result.against("no shim", results[side], plain,
                          Bar() if side == HINDSIGHT else Bar(NO_HARM.most), plain)


def cases() -> Iterator[Case]:
    for name in JOBS:
        for side in PLAIN, DEFAULT, SCOUT, HINDSIGHT:
            yield Case(f"jobs/{name}/{side}", partial(measure, name, side))
