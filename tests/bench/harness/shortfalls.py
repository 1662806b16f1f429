"""The bars of the Plageman study, and what its figures say about a point that misses one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.readers import BLOCK
from harness.study import Point, at_depth

COLD, OS_CACHED, IN_SHARED_BUFFERS = CACHES = ("uncached", "OS cache", "shared buffers")
DEPTHS = (0, 1, 4, 8, 16, 64)
DEFAULT_DEPTH, TUNED_DEPTH = 1, 16
HEADLINE = (at_depth(DEFAULT_DEPTH), at_depth(TUNED_DEPTH), at_depth(DEFAULT_DEPTH, shim=True))
COLD_COST, CACHED_COST = 1.05, 1.03
SHORT_SCAN_PAGES = 200
OVERREAD = 1.25


@dataclass(frozen=True)
class Check:
    """One comparison. Its `cause` is empty if it meets the bar."""

    dataset: str
    cache: str
    matches: int
    planned: str
    series: str
    versus: str
    ratio: float
    bar: float
    cause: str

    def __str__(self) -> str:
        return (f"{self.dataset}, {self.cache}, {self.matches} matches: {self.series} takes "
                f"{self.ratio:.2f} x {self.versus} (bar {self.bar:g}); {self.cause}")


def test_name(dataset: str, cache: str) -> str:
    return f"{dataset}, {cache}"


def cause(ours: Point, theirs: Point, ratio: float, cache: str) -> str:
    behind = f"{theirs.ms * (ratio - 1):.3g} ms behind"
    if cache != COLD:
        return f"{behind}, with no wait for the disk"
    if (pages := theirs.device_bytes // BLOCK) < SHORT_SCAN_PAGES:
        return f"short scan: {behind} over {pages} pages, of which the first few show the pattern"
    if ours.device_bytes > theirs.device_bytes * OVERREAD:
        return f"overread: {behind}, with {ours.device_bytes / theirs.device_bytes:.1f} x the bytes"
    return f"less overlap: {behind} for much the same bytes"


def checks(points: Sequence[Point]) -> Iterator[Check]:
    """The shim costs little at any setting, and at the default it matches the tuned setting."""
    found = {(point.test, point.x, point.series): point for point in points}
    for test, matches in dict.fromkeys((point.test, point.x) for point in points):
        dataset, cache = test.split(", ")
        pairs = [(depth, depth, COLD_COST if cache == COLD else CACHED_COST) for depth in DEPTHS]
        pairs += [(DEFAULT_DEPTH, TUNED_DEPTH, 1.0)] * (cache == COLD)
        for our_depth, their_depth, bar in pairs:
            ours = found[test, matches, at_depth(our_depth, shim=True)]
            theirs = found[test, matches, at_depth(their_depth)]
            ratio = ours.cost if our_depth == their_depth and ours.cost else ours.ms / theirs.ms
            why = cause(ours, theirs, ratio, cache) if ratio > bar else ""
            yield Check(dataset, cache, int(matches), ours.note, ours.series, theirs.series, ratio,
                        bar, why)
