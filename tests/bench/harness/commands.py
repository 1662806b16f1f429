"""Running other programs, with or without the shim."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from harness import progress

PROJECT = Path(__file__).resolve().parents[3]
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
IS_ROOT = os.geteuid() == 0


class Failure(Exception):
    """A reason to stop, worded for the user."""


class Unavailable(Failure):
    """This machine or user cannot run this one measurement; the others can go on."""


@dataclass(frozen=True)
class Shim:
    library: Path
    settings: Mapping[str, str] = field(default_factory=dict)

    def having(self, **settings: str) -> "Shim":
        return Shim(self.library, {**self.settings, **settings})

    def variables(self) -> dict[str, str]:
        return {"LD_PRELOAD": str(self.library), **self.settings}


def environment(shim: Shim | None = None) -> dict[str, str]:
    """The caller's environment, less whatever could change a measurement."""
    clean = {name: value for name, value in os.environ.items()
             if not name.startswith(("FOREREAD_", "LD_PRELOAD", "PG", "MAKE", "MFLAGS"))}
    clean |= {"LC_ALL": "C", "PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"}
    return clean | (shim.variables() if shim else {})


def run(*command: object, shim: Shim | None = None, **options: Any) -> str:
    """Returns the output. Under the shim stderr is a failure: a library not loaded shows there."""
    words = [str(word) for word in command]
    options.setdefault("stdout", subprocess.PIPE)
    try:
        done = subprocess.run(words, stderr=subprocess.PIPE, text=True, env=environment(shim),
                              check=False, **options)
    except FileNotFoundError as error:
        raise Failure(f"{words[0]} is not installed") from error
    if done.returncode or (shim and done.stderr):
        raise Failure(f"{words[0]} exited with {done.returncode}: {done.stderr.strip()[-600:]}")
    return str(done.stdout or "")


def need_programs(*names: str) -> None:
    for name in names:
        if not shutil.which(name, path=environment()["PATH"]):
            raise Unavailable(f"{name} is not installed")


@cache
def built(target: str) -> Path:
    """A file under build/, brought up to date."""
    progress.show(f"building {target}")
    run("make", "-sC", PROJECT, f"build/{target}")
    return PROJECT / "build" / target


def tool(name: str) -> Path:
    return built(f"tests/bench/{name}")


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal that comes meanwhile takes effect afterwards."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def main(body: Callable[[], int]) -> NoReturn:
    """Runs a command so that a signal unwinds it, and a second cannot cut the clean-up short."""
    def stop(number: int, _frame: object) -> NoReturn:
        for each in STOP_SIGNALS:
            signal.signal(each, signal.SIG_IGN)
        raise SystemExit(128 + number)

    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    try:
        sys.exit(body())
    except (Failure, OSError) as error:
        progress.clear()
        print(f"{sys.argv[0]}: {error}", file=sys.stderr)
        sys.exit(2)
    finally:
        progress.clear()
