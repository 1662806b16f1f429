"""Throwaway PostgreSQL clusters on a Unix socket, and timed queries on them."""

import contextlib
import os
import pwd
import re
import signal
import subprocess
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from harness import cache, readers
from harness.commands import IS_ROOT, Failure, Shim, Unavailable, environment, run
from harness.disks import MIB, Place
from harness.sampling import Contender, Sample, on_one_cpu
from harness.workspace import Workspace

FIRST_USER_FILE = 16384
SEGMENT_BLOCKS = 131072
EMPTY_CLUSTER_BYTES = 100 * MIB
START_SECONDS = 60
IO_METHODS = ("sync", "worker", "io_uring")
ANALYZED = "EXPLAIN (ANALYZE, FORMAT JSON) "
SCANS = {"seqscan": "Seq Scan", "bitmapscan": "Bitmap Heap Scan", "indexscan": "Index Scan",
         "indexonlyscan": "Index Only Scan"}
CONFIGURATION = """
listen_addresses = ''
fsync = off
autovacuum = off
wal_level = minimal
max_wal_senders = 0
max_wal_size = 64MB
max_connections = 20
max_parallel_workers_per_gather = 0
work_mem = 32MB
"""

Settings = Mapping[str, object]


def as_server_user() -> dict[str, Any]:
    """Arguments for subprocess: PostgreSQL refuses to run as root."""
    if not IS_ROOT:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": "/"}


def give_to_server_user(path: Path) -> None:
    if user := as_server_user():
        os.chown(path, user["user"], user["group"])


def user_files(place: Place) -> list[Path]:
    return [file for file in place.folder.glob("data/base/*/[0-9]*")
            if int(re.findall(r"\d+", file.name)[0]) >= FIRST_USER_FILE]


@dataclass(frozen=True)
class Query:
    """A statement, the kind of scan it is held to, and what its plan must show.

    Where it prints no rows, `check` runs next, on the buffers that it filled, for the answer.
    """

    text: str
    scan: str = ""
    settings: Settings = field(default_factory=dict)
    plan_shows: str = ""
    check: str = ""

    def having(self, **settings: object) -> "Query":
        return replace(self, settings={**self.settings, **settings})


class Session:
    """One backend, behind a psql that stays open."""

    END = "end of output"

    def __init__(self, psql: "subprocess.Popen[str]", address: Sequence[str], place: Place) -> None:
        self._psql, self.address, self.place = psql, address, place

    def sql(self, text: str) -> str:
        assert self._psql.stdin and self._psql.stdout
        self._psql.stdin.write(f"{text};\n\\echo {self.END}\n")
        self._psql.stdin.flush()
        lines: list[str] = []
        for line in self._psql.stdout:
            if line == f"{self.END}\n":
                return "".join(lines).strip()
            lines.append(line)
        raise Failure(f"PostgreSQL failed at {text[:80]!r}: {''.join(lines)[-600:]}")

    def configure(self, query: Query) -> None:
        forced: Settings = {f"enable_{scan}": "off" for scan in SCANS
                            if query.scan and scan != query.scan}
        self.sql("RESET ALL" + "".join(f"; SET {name} = '{value}'" for name, value
                                       in {**forced, **query.settings}.items()))

    def prepare(self, query: Query) -> None:
        """Checks the plan, which also loads the catalog, so that only the scan is cold."""
        self.configure(query)
        if query.scan:
            plan = self.sql(f"EXPLAIN {query.text.removeprefix(ANALYZED)}")
            for wanted in SCANS[query.scan], query.plan_shows:
                if wanted not in plan:
                    raise Failure(f"no {wanted} in the plan of {query.text[:80]}:\n{plan[:400]}")

    def timed(self, text: str) -> Sample:
        start = time.perf_counter()
        answer = self.sql(text)
        return Sample((time.perf_counter() - start) * 1000, 0, answer)

    def files(self, relation: str) -> list[Path]:
        """The relation's segments, in order."""
        first = self.place.folder / "data" / self.sql(f"SELECT pg_relation_filepath('{relation}')")
        others = len(list(first.parent.glob(f"{first.name}.*")))
        return [first, *(first.with_suffix(f".{n + 1}") for n in range(others))]

    def buffered_blocks(self, relation: str) -> dict[Path, list[int]]:
        """The blocks of each of the relation's segments that are in shared buffers, in order."""
        buffered = self.sql("SELECT relblocknumber FROM pg_buffercache WHERE relforknumber = 0 "
                            f"AND relfilenode = pg_relation_filenode('{relation}')")
        files = self.files(relation)
        segments: dict[Path, list[int]] = {}
        for block in sorted(map(int, buffered.split())):
            segment, offset = divmod(block, SEGMENT_BLOCKS)
            segments.setdefault(files[segment], []).append(offset)
        return segments


class Postgres:
    """One installation. Its servers are started through `launcher`, if there is one."""

    def __init__(self, workspace: Workspace, bindir: Path, launcher: Sequence[str] = ()) -> None:
        if not (bindir / "postgres").exists():
            raise Unavailable(f"there is no PostgreSQL in {bindir}")
        self.workspace, self.bindir, self.launcher = workspace, bindir, launcher
        self.version: str = re.findall(r"\d[\w.]*", run(bindir / "postgres", "--version"))[0]
        self.major = int(re.findall(r"\d+", self.version)[0])

    @staticmethod
    def usual(workspace: Workspace) -> "Postgres":
        return Postgres(workspace, workspace.options.pg_bindir)

    @staticmethod
    def with_io_methods(workspace: Workspace) -> "Postgres":
        for bindir in workspace.options.pg18_bindir, workspace.options.pg_bindir:
            with contextlib.suppress(Unavailable):
                if (postgres := Postgres(workspace, bindir)).major >= 18:
                    return postgres
        raise Unavailable("PostgreSQL 18 was not found; name it with --pg18-bindir")

    def cluster(self, name: str, size: float, script: str,
                load: Callable[[Sequence[str]], object] = lambda _: None) -> Path:
        """A dataset. `load` runs first, and gets the arguments with which a client connects."""
        def fill(folder: Path) -> None:
            give_to_server_user(folder)
            try:
                run("test", "-w", folder, **as_server_user())
            except Failure as error:
                raise Failure(f"the server's user, nobody, cannot reach {folder}; "
                              "choose another --dir") from error
            run(self.bindir / "initdb", "-N", "--no-locale", "-Ubench", "-D", folder / "data",
                **as_server_user())
            with (folder / "data/postgresql.conf").open("a") as configuration:
                configuration.write(CONFIGURATION + ("jit = off\n" if self.major >= 11 else ""))
            place = Place(folder, None)
            with self.server(place) as address, self.connect(address, place) as session:
                load(address)
                session.sql("SET client_min_messages = error; CREATE EXTENSION pg_prewarm; "
                            f"CREATE EXTENSION pg_buffercache; SELECT setseed(0.42); {script}; "
                            "VACUUM (FREEZE, ANALYZE)")

        recipe = zlib.crc32((CONFIGURATION + script).encode())
        return self.workspace.dataset(f"pg{self.major}-{name}-{recipe:08x}",
                                      size + EMPTY_CLUSTER_BYTES, fill)

    @contextlib.contextmanager
    def server(self, place: Place, shim: Shim | None = None,
               settings: Settings | None = None) -> Iterator[list[str]]:
        """Yields a client's arguments. pg_ctl is not used: it polls too slowly for many starts."""
        data = place.folder / "data"
        with (tempfile.TemporaryDirectory(prefix="foreread-pg-") as sockets,
              tempfile.TemporaryFile("w+") as log):
            give_to_server_user(Path(sockets))
            options = [f"--{name}={value}" for name, value in (settings or {}).items()]
            server = subprocess.Popen(
                [*self.launcher, str(self.bindir / "postgres"), "-D", str(data), "-k", sockets,
                 *options],
                env=environment(shim), stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                start_new_session=True, **as_server_user())
            try:
                started = wait_until_ready(server, data)
                log.seek(0)
                complaints = log.read()
                if not started:
                    refused = "io_method" in complaints or "io_uring" in complaints
                    raise (Unavailable if refused else Failure)(
                        f"PostgreSQL did not start: {complaints.strip()[-400:]}")
                if shim and re.search("^foreread|cannot be preloaded", complaints, re.MULTILINE):
                    raise Failure(f"the shim is not active in PostgreSQL: {complaints[:400]}")
                yield ["-h", sockets, "-U", "bench"]
            finally:
                server.send_signal(signal.SIGINT)
                server.wait()

    @contextlib.contextmanager
    def connect(self, address: Sequence[str], place: Place) -> Iterator[Session]:
        with subprocess.Popen(
                [str(self.bindir / "psql"), "-qAtX", "-vON_ERROR_STOP=1", *address, "postgres"],
                env=environment(), text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT) as psql:
            try:
                yield Session(psql, address, place)
            except BaseException:
                psql.kill()
                raise

    @contextlib.contextmanager
    def session(self, place: Place, shim: Shim | None = None,
                settings: Settings | None = None) -> Iterator[Session]:
        """On a new server: shared buffers are empty, and the shim has learnt nothing."""
        with self.server(place, shim, settings) as address, self.connect(address, place) as session:
            yield session

    def cold_query(self, place: Place, query: Query, shim: Shim | None = None,
                   server: Settings | None = None,
                   warm_up: Callable[[Session], object] = lambda _: None,
                   inspect: Callable[[Session, Sample], Sample] = lambda _, run: run) -> Sample:
        """Tables and indexes start on the disk, but for what `warm_up` loads."""
        with self.session(place, shim, server) as session:
            session.prepare(query)
            cache.evict(*user_files(place))
            warm_up(session)
            sample = readers.counted(place, lambda: session.timed(query.text))
            sample = inspect(session, sample)
            return replace(sample, answer=session.sql(query.check)) if query.check else sample

    def blocks_read(self, place: Place, query: Query, relation: str) -> dict[Path, list[int]]:
        """The blocks of each segment of a relation that a bitmap scan reads."""
        with self.session(place, settings={"shared_buffers": "1GB"}) as session:
            session.prepare(query.having(effective_io_concurrency=64))
            session.sql(query.text)
            session.sql("RESET ALL")
            return session.buffered_blocks(relation)


class Twins:
    """Two cached copies of a cluster, so that servers with and without the shim can take turns."""

    def __init__(self, postgres: Postgres, dataset: Path) -> None:
        self._postgres = postgres
        self._places = [postgres.workspace.private_copy(dataset) for _ in range(2)]
        for place in self._places:
            cache.warm(*user_files(place))

    def rounds(self, usual: int, settings: Settings) -> Iterator[dict[str, Session]]:
        """Each round has new servers on one CPU, which swap their files and their order."""
        workspace = self._postgres.workspace
        sides = [("plain", None), ("shim", workspace.shim)]
        with on_one_cpu(), contextlib.ExitStack() as servers:
            # The workspace can close it too, should the caller's loop be left by an interrupt.
            workspace.at_end.callback(servers.close)
            for _ in range(workspace.options.repeats or usual):
                yield {side: servers.enter_context(self._postgres.session(place, shim, settings))
                       for place, (side, shim) in zip(self._places, sides)}
                servers.close()
                sides.reverse()


def oracles(place: Place, blocks: Mapping[Path, Sequence[int]]) -> dict[str, Contender]:
    """Readers that know a query's blocks in advance, and spend no time on their rows."""
    def oracle(mode: str) -> Contender:
        def read() -> Sample:
            return Sample(sum(readers.replay(file, wanted, mode).ms
                              for file, wanted in blocks.items()), 0, None)

        def cold() -> Sample:
            cache.evict(*blocks)
            return readers.counted(place, read)

        return cold

    return {mode: oracle(mode) for mode in readers.ORACLES}


def wait_until_ready(server: "subprocess.Popen[bytes]", data: Path) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError):
            words = (data / "postmaster.pid").read_text().split()
            if words[:1] == [str(server.pid)] and words[-1] == "ready":
                return True
        time.sleep(0.002)
    return False
