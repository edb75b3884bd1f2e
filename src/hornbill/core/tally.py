"""Counts of how a model's calls were run: in which batches, after what wait, and on which engine.

A server points `current` at a version's `Tally` before it calls that version. So the counts
outlive a reload of the model, and leave out its warm-up.
"""

from bisect import bisect_left
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

Histogram = list[float]
"""A count for each limit, a count of larger values, and then the sum of all values."""

ROW_LIMITS = [2**k for k in range(13)]
WAIT_LIMITS = [step * 10.0**power for power in range(-5, 2) for step in (1, 2.5, 5)]


def empty_histogram(limits: list[int] | list[float]) -> Histogram:
    return [0] * (len(limits) + 2)


@dataclass(slots=True)
class Tally:
    """Threads add to it without a lock: Python does not switch threads within a number's `+=`."""

    rows: Histogram = field(default_factory=partial(empty_histogram, ROW_LIMITS))
    waits: Histogram = field(default_factory=partial(empty_histogram, WAIT_LIMITS))
    fallbacks: int = 0
    """The runs that a fast engine left to the reference."""

    def count_batch(self, rows: int) -> None:
        self.rows[bisect_left(ROW_LIMITS, rows)] += 1
        self.rows[-1] += rows

    def count_wait(self, seconds: float, callers: int = 1) -> None:
        self.waits[bisect_left(WAIT_LIMITS, seconds)] += callers
        self.waits[-1] += seconds * callers


current = ContextVar("tally", default=Tally())  # noqa: B039 (nobody reads the default)
