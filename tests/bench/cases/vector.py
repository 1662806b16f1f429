"""Vector searches with pgvector, on indexes several times larger than the server's memory.

Each client sends one search after another, each for another vector. The run starts cold, and reads
at least twice what fits in memory. Settings are the defaults, but for the probes of IVFFlat.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from cases import jobs
from cases.case import NO_HARM, NO_HARM_LOCAL, Bar, Case, Result, scaled
from harness import cache, disks, readers
from harness.commands import Shim, Unavailable, run
from harness.disks import MIB
from harness.postgres import Postgres, Query, user_files
from harness.sampling import Effort, Sample, interleave
from harness.workspace import Workspace

ROWS, DIMENSIONS, TOPICS, QUESTIONS, LISTS, PROBES = 100_000, 768, 600, 64, 300, 10
DATASET_BYTES, MEMORY = 1700 * MIB, 96 * MIB
DISKS = "volume", "capped", disks.LOCAL


@dataclass(frozen=True)
class Load:
    title: str
    table: str
    clients: int
    searches: int  # of each client


LOADS = {
    "hnsw": Load("HNSW, one client", "by_graph", 1, 24),
    "hnsw-8": Load("HNSW, eight clients", "by_graph", 8, 8),
    "ivfflat": Load("IVFFlat, one client", "by_lists", 1, 16),
}


def cluster(bench: Workspace, postgres: Postgres) -> Path:
    """Each vector is the sum of three topics and some noise, so that it has near neighbours as an
    embedding does. A tenth of the IVFFlat index is added after it has been built."""
    if not (Path(run(postgres.bindir / "pg_config", "--sharedir").strip())
            / "extension/vector.control").exists():
        raise Unavailable(f"pgvector is not installed beside {postgres.bindir}")
    rows = scaled(bench, ROWS)
    topic = f"floor(random() * {TOPICS})::int"
    return postgres.cluster("vector", scaled(bench, DATASET_BYTES), f"""
        CREATE EXTENSION vector;
        CREATE FUNCTION noise() RETURNS vector VOLATILE LANGUAGE sql AS
            'SELECT array_agg((random() - 0.5)::real)::vector FROM generate_series(1, {DIMENSIONS})';
        CREATE TEMPORARY TABLE topics AS SELECT id - 1 AS id, noise() FROM generate_series(1, {TOPICS}) id;
        CREATE TABLE by_graph AS
            SELECT drawn.id, (a.noise + b.noise + c.noise + noise())::vector({DIMENSIONS}) AS embedding
            FROM (SELECT id, {topic} / 30 AS a, {topic} / 5 AS b, {topic} AS c
                  FROM generate_series(-{QUESTIONS}, {rows}) id) drawn
            JOIN topics a ON a.id = a JOIN topics b ON b.id = b JOIN topics c ON c.id = c ORDER BY 1;
        CREATE TABLE questions AS SELECT -id AS id, embedding FROM by_graph WHERE id < 0;
        DELETE FROM by_graph WHERE id < 0;
        CREATE TABLE by_lists AS SELECT * FROM by_graph WHERE id % 10 > 0;
        SET maintenance_work_mem = '1GB';
        CREATE INDEX ON by_graph USING hnsw (embedding vector_cosine_ops);
        CREATE INDEX ON by_lists USING ivfflat (embedding vector_cosine_ops)
            WITH (lists = {scaled(bench, LISTS)});
        INSERT INTO by_lists SELECT * FROM by_graph WHERE id % 10 = 0""")


def search(load: Load, question: int) -> str:
    return (f"SELECT id FROM {load.table} ORDER BY embedding <=> "
            f"(SELECT embedding FROM questions WHERE id = {question}) LIMIT 10")


def measure(load: Load, disk: str, bench: Workspace, title: str) -> Result:
    usual = Postgres.with_io_methods(bench)
    place = bench.place(cluster(bench, usual), disk)
    planned = Query(search(load, 1), "indexscan", {"ivfflat.probes": PROBES}, "Order By")
    timed = jobs.Job(load.title, [
        replace(planned, text=";\n".join(search(load, 1 + client + turn * load.clients)
                                         for turn in range(load.searches)))
        for client in range(load.clients)])

    def cold(shim: Shim | None) -> Sample:
        with (jobs.within_memory(usual, MEMORY) as (postgres, settings),
              jobs.prepared(postgres, place, jobs.Job(load.title, [planned] * load.clients), shim,
                            settings) as sessions):
            cache.evict(*user_files(place))
            return readers.counted(place, partial(jobs.work, timed, sessions, {}))

    results = interleave(title, {"plain": partial(cold, None), "shim": partial(cold, bench.shim)},
                         bench.effort(place, Effort(3, 8)))
    return Result.against_plain(results, Bar((NO_HARM_LOCAL if disk == disks.LOCAL else NO_HARM).most))


def cases() -> Iterator[Case]:
    for disk in DISKS:
        for name, load in LOADS.items():
            yield Case(f"vector/{disk}/{name}", partial(measure, load, disk))
