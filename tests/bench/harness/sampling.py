"""Single runs, and how they are repeated and compared."""

import contextlib
import os
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from harness import progress
from harness.commands import Failure


@dataclass(frozen=True)
class Sample:
    """One run. `answer` is None for an oracle that reads a query's blocks but computes nothing."""

    ms: float
    device_bytes: int
    answer: str | None
    extras: Mapping[str, float] = field(default_factory=dict)


Contender = Callable[[], Sample]


@dataclass(frozen=True)
class Effort:
    """Each contender runs `repeats` times, or until its runs have taken `seconds`."""

    repeats: int
    seconds: float = float("inf")


@dataclass(frozen=True)
class Spread:
    """A median between its quartiles. Too few values have none."""

    low: float | None
    median: float
    high: float | None

    @staticmethod
    def of(values: Sequence[float]) -> "Spread":
        if len(values) < 4:
            return Spread(None, statistics.median(values), None)
        return Spread(*statistics.quantiles(values, method="inclusive"))


@dataclass
class Runs:
    samples: list[Sample] = field(default_factory=list)

    @property
    def times(self) -> list[float]:
        return [sample.ms for sample in self.samples]

    @property
    def ms(self) -> float:
        return statistics.median(self.times)

    @property
    def device_bytes(self) -> int:
        return statistics.median_high(sample.device_bytes for sample in self.samples)

    def extra(self, name: str) -> float:
        return statistics.median(sample.extras[name] for sample in self.samples)

    def over(self, reference: "Runs") -> Spread:
        """Pairs runs from the same round where it can, which cancels the machine's drift."""
        if len(self.samples) == len(reference.samples):
            return Spread.of([ours / theirs for ours, theirs in zip(self.times, reference.times)])
        if len(self.samples) > len(reference.samples):
            return Spread.of([ours / reference.ms for ours in self.times])
        return Spread.of([self.ms / theirs for theirs in reference.times])


@contextlib.contextmanager
def on_one_cpu() -> Iterator[None]:
    """For cached work: what the shim costs cannot hide in idle time, and wake-ups add no noise."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cpus)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cpus)


def check_answers(title: str, results: Mapping[str, Runs]) -> None:
    answers = {sample.answer: name for name, runs in results.items() for sample in runs.samples
               if sample.answer is not None}
    if len(answers) > 1:
        raise Failure(f"WRONG RESULT in {title}: " + "; ".join(
            f"{name} gave {answer[:60]!r}" for answer, name in answers.items()))


def interleave(title: str, contenders: Mapping[str, Contender], effort: Effort) -> dict[str, Runs]:
    """Runs the contenders in turn, every other round in reverse, and checks that they agree."""
    results = {name: Runs() for name in contenders}
    for turn in range(effort.repeats):
        for name in reversed(list(contenders)) if turn % 2 else contenders:
            if turn == 0 or sum(results[name].times) < effort.seconds * 1000:
                progress.show(f"{title}: {name}, run {turn + 1}")
                results[name].samples.append(contenders[name]())
    check_answers(title, results)
    return results
