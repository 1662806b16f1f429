"""Results as CSV files, and the description of the machine that goes with them."""

import csv
import dataclasses
import os
import platform
import re
import typing
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from harness import disks
from harness.commands import run

Row = TypeVar("Row")


def write(file: Path, kind: type[Any], rows: Iterable[Any]) -> None:
    def text(value: object) -> object:
        return round(value, 4) if isinstance(value, float) else value

    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(".draft")
    with draft.open("w", newline="") as output:
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow(field.name for field in dataclasses.fields(kind))
        writer.writerows(map(text, dataclasses.astuple(row)) for row in rows)
    draft.replace(file)


def read(file: Path, kind: type[Row]) -> list[Row]:
    """The dataclasses that `write` stored; none if there is no file."""
    def value(hint: Any, text: str) -> object:
        if optional := typing.get_args(hint):
            return optional[0](text) if text else None
        return text == "True" if hint is bool else hint(text)

    if not file.exists():
        return []
    hints = typing.get_type_hints(kind)
    with file.open(newline="") as source:
        return [kind(**{name: value(hints[name], text) for name, text in row.items()})
                for row in csv.DictReader(source)]


@dataclass(frozen=True)
class Fact:
    name: str
    value: str


def machine(folder: Path) -> list[Fact]:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    virtual = " hypervisor" in Path("/proc/cpuinfo").read_text()
    disk = run("findmnt", "-nfo", "FSTYPE", "-T", folder).strip()
    if device := disks.own_disk(folder).device:
        for setting in device / "queue/read_ahead_kb", device / "../queue/read_ahead_kb":
            if setting.exists():
                disk += f", readahead {setting.read_text().strip()} KiB"
    return [Fact("Processor", f"{os.cpu_count()} CPUs, {model[0] if model else platform.machine()}"
                 + (", in a virtual machine" if virtual else "")),
            Fact("Memory", f"{memory:.0f} GiB"),
            Fact("System", f"Linux {platform.release().split('-')[0]}, "
                 + " ".join(platform.libc_ver())),
            Fact("Local disk", disk)]
