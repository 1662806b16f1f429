"""Timing programs that share one CPU in short turns.

A machine's speed wanders by several percent within a second, which hides a difference of two
percent between runs made one after the other. Turns of a few milliseconds slow all sides alike.
"""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence

from harness.commands import Failure, environment

TURN_SECONDS = 0.005


def run_in_turns(commands: Mapping[str, Sequence[object]]) -> dict[str, tuple[float, str]]:
    """For each, the milliseconds of all its turns, and its output, which must fit in a pipe."""
    seconds = dict.fromkeys(commands, 0.0)
    processes: dict[str, subprocess.Popen[str]] = {}
    endings: dict[str, int] = {}
    with contextlib.ExitStack() as undo:
        for name, command in commands.items():
            # The shell stops itself, so that the command's first instruction is within a turn.
            process = processes[name] = undo.enter_context(subprocess.Popen(
                ["sh", "-c", 'kill -STOP $$; exec "$@"', "sh", *map(str, command)], text=True,
                env=environment(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
            undo.callback(process.kill)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED)
            endings[name] = os.pidfd_open(process.pid)
            undo.callback(os.close, endings[name])
        while running := [name for name, process in processes.items() if process.poll() is None]:
            for name in running:
                start = time.perf_counter()
                processes[name].send_signal(signal.SIGCONT)
                select.select([endings[name]], [], [], TURN_SECONDS)
                processes[name].send_signal(signal.SIGSTOP)
                seconds[name] += time.perf_counter() - start
        outputs = {name: process.communicate()[0] for name, process in processes.items()}
    for name, process in processes.items():
        if process.returncode:
            raise Failure(f"{commands[name][0]} exited with {process.returncode}: {outputs[name]}")
    return {name: (seconds[name] * 1000, outputs[name]) for name in commands}
