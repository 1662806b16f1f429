"""What a benchmark is, and what it yields."""

from collections.abc import Callable
from dataclasses import dataclass

from harness.sampling import Runs, Spread
from harness.workspace import Workspace


@dataclass(frozen=True)
class Bar:
    """Limits on a result's value and on its device bytes. A case with none only reports."""

    most: float | None = None
    most_bytes: float | None = None
    least: float | None = None


NO_HARM = Bar(1.06, 1.05)
NO_HARM_LOCAL = Bar(1.15, 1.10)  # a real disk is noisy


@dataclass(frozen=True)
class Result:
    """`value` is the median and `low` and `high` are the quartiles, all in `unit`."""

    value: float
    low: float | None
    high: float | None
    unit: str
    most: float | None = None
    least: float | None = None
    bytes_ratio: float | None = None
    most_bytes: float | None = None
    shim_ms: float | None = None
    reference_ms: float | None = None
    plain_ms: float | None = None
    runs: int = 0
    case: str = ""

    @staticmethod
    def of(spread: Spread, unit: str, bar: Bar, runs: int) -> "Result":
        return Result(spread.median, spread.low, spread.high, unit, bar.most, bar.least, runs=runs)

    @staticmethod
    def against(versus: str, shim: Runs, reference: Runs, bar: Bar, plain: Runs | None = None,
                reference_bytes: int | None = None) -> "Result":
        """The shim's time and bytes as ratios to the reference's."""
        spread = shim.over(reference)
        base = reference_bytes or reference.device_bytes
        return Result(spread.median, spread.low, spread.high, f"x {versus}", bar.most, bar.least,
                      shim.device_bytes / base if base else None, bar.most_bytes,
                      shim.ms, reference.ms, plain.ms if plain else None, len(shim.samples))

    @staticmethod
    def against_plain(results: dict[str, Runs], bar: Bar) -> "Result":
        return Result.against("no shim", results["shim"], results["plain"], bar, results["plain"])

    @property
    def bar(self) -> str:
        if self.most is not None and self.least is not None:
            return f"{self.least:g} to {self.most:g}"
        if self.least is not None:
            return f">= {self.least:g}"
        return "" if self.most is None else f"<= {round(self.most, 3):g}"

    @property
    def held(self) -> bool:
        return ((self.most is None or self.value <= self.most)
                and (self.least is None or self.value >= self.least)
                and (self.most_bytes is None or (self.bytes_ratio or 0) <= self.most_bytes))


@dataclass(frozen=True)
class Case:
    name: str
    measure: Callable[[Workspace, str], Result]  # gets the name too, to show progress


def scaled(bench: Workspace, size: int) -> int:
    return max(1, round(size * float(bench.options.scale)))
