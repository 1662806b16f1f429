"""Lists of block numbers in the shapes that are measured."""

import random
from collections.abc import Sequence


def every(step: int, reads: int, start: int = 0) -> list[int]:
    return list(range(start, start + step * reads, step))


def thinned(blocks: Sequence[int], share: float, seed: int) -> list[int]:
    """That share of the blocks, chosen at random and kept in order."""
    kept = random.Random(seed).sample(range(len(blocks)), max(1, round(len(blocks) * share)))
    return [blocks[index] for index in sorted(kept)]


def bands(period: float, width: float, span: int) -> list[int]:
    return [block for n in range(int(span / period) - 1)
            for block in range(int(n * period), int(n * period + width) + 1)]


def interleaved(*streams: Sequence[int]) -> list[int]:
    return [block for turn in zip(*streams) for block in turn]


def scattered(reads: int, span: int, seed: int) -> list[int]:
    return random.Random(seed).sample(range(span), reads)


def janes(span: int, seed: int) -> dict[str, list[int]]:
    return {"every block": list(range(span)),
            "every third": list(range(0, span, 3)),
            "random third": thinned(range(span), 1 / 3, seed)}
