"""Timing one variant of an engine, with one row and with batches of several sizes.

A batch saves the cost of calls, until its tensors fall out of the processor's cache. From there
on each row costs more, and for a convolutional network that can begin at two rows.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from math import inf

import numpy as np

from hornbill.core.probes.probe import Probe
from hornbill.core.rows import Run, fixed_rows, row_count
from hornbill.core.signature import Arrays, Signature
from hornbill.engines.base import Declined
from hornbill.errors import InputError
from hornbill.prepare.plan import MOST_ROWS, Trial

LAPS = 3

# A lap spends this long on one row, or on one size of batch, unless this many calls come first.
_SINGLE_LAP, _BATCH_LAP = (0.05, 60), (0.01, 10)
_SIZES = (4, 16, 64, 256, MOST_ROWS)
# Beyond the first size, a batch is tried only if its rows, one by one, would fit within these.
_MOST_SECONDS, _MOST_BYTES = 0.08, 16 << 20
# What it costs to cut a chunk from a run, and to join its answer to the others.
_CHUNK_SECONDS = 1e-5
# Times that are closer than this are a tie, which the larger batch wins.
_TIE = 1.05


class Stopwatch:
    """Keeps the quickest call of each size: whatever else the machine does can only slow one down.

    `probe` holds the fewest rows that the model takes. `threads` are the engine's, if known.
    """

    def __init__(
        self, trial: Trial, run: Run, signature: Signature, probe: Probe, threads: int | None = None
    ) -> None:
        self._run, self._feed = run, probe.feed
        self._rows = row_count(probe.feed) if signature.rowwise else 1
        self._batches = signature.rowwise and not (trial.static or fixed_rows(signature))
        self._clock = _clock(threads == 1 and not trial.is_reference)
        self._best: dict[int, float] = {}

    def lap(self, trial: Trial) -> Trial:
        """Time every size once more, and return `trial` with the best times so far."""
        best = self._best
        seconds = best[1] = min(best.get(1, inf), self._time(self._feed, *_SINGLE_LAP))
        if not self._batches:
            return replace(trial, seconds=seconds, batch_seconds=seconds / self._rows)
        for rows in self._sizes(trial):
            batch = {name: np.repeat(array, rows, axis=0) for name, array in self._feed.items()}
            try:
                best[rows] = min(best.get(rows, inf), self._time(batch, *_BATCH_LAP))
            except (Declined, InputError):  # a graph may allow only a few rows at a time
                break
        rows = max(best) if trial.is_reference else _quickest_size(best)
        limit = rows if rows < max(best) else None
        return replace(trial, seconds=seconds, batch_seconds=best[rows] / rows, batch_rows=limit)

    def _sizes(self, trial: Trial) -> list[int]:
        """The sizes of batch to time: on later laps, those that ran on the first."""
        if tried := [rows for rows in self._best if rows > 1]:
            return tried
        if trial.is_reference:  # one size, which sets no limit: XLA compiles again for each
            return [32 if self._best[1] < 0.005 else 4]
        size = sum(array.nbytes for array in self._feed.values())
        most = min(_MOST_SECONDS / self._best[1], _MOST_BYTES / max(size, 1))
        return [rows for rows in _SIZES if rows <= max(most, _SIZES[0])]

    def _time(self, feed: Arrays, seconds: float, calls: int) -> float:
        times: list[float] = []
        while len(times) < calls and sum(times) < seconds:
            start = self._clock()
            self._run(feed)
            times.append(self._clock() - start)
        return min(times)


def timed(
    trial: Trial, run: Run, signature: Signature, probe: Probe, threads: int | None = None
) -> Trial:
    """`trial` with its times, from laps that follow one another."""
    stopwatch = Stopwatch(trial, run, signature, probe, threads)
    for _ in range(LAPS):
        trial = stopwatch.lap(trial)
    return trial


def _quickest_size(seconds: dict[int, float]) -> int:
    costs = {rows: (spent + _CHUNK_SECONDS) / rows for rows, spent in seconds.items()}
    return max(rows for rows, cost in costs.items() if cost <= min(costs.values()) * _TIE)


def _clock(on_this_thread: bool) -> Callable[[], float]:
    """Processor time where it will do, since it stands still while other programs have the core.

    On some systems, such as Windows, it moves only in ticks that are longer than most calls.
    """
    is_fine = time.process_time() < time.process_time() < time.process_time()
    return time.process_time if on_this_thread and is_fine else time.perf_counter
