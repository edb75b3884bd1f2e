"""Holding each engine to the probes, then timing those that pass."""

import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from hornbill.bundle import Bundle
from hornbill.engines import FAST, Declined
from hornbill.errors import EngineError
from hornbill.probe import Mismatch, Probe
from hornbill.rows import fixed_rows, in_chunks, row_count
from hornbill.runtime.disk import require_room
from hornbill.runtime.plan import Trial, choose
from hornbill.signature import Arrays, Signature
from hornbill.worker import Worker

Run = Callable[[Arrays], Arrays]

_TRIAL_SECONDS = 600
_TIMING_SECONDS = 0.15
# An engine's files are at most this many times the size of the graph.
_PACKED_GROWTH = 2


def race(bundle: Bundle, entry: Path, name: str, engine: str, threads: int) -> list[Trial]:
    """Try a fast engine on a signature, leaving in `entry` the files of the variants worth using.

    Trials run in a worker, since a wrong graph can crash or hang an engine.
    """
    if why := bundle.manifest.facts[name].unconverted:
        return [Trial(engine, out=why)]
    variants = FAST[engine].variants(bundle.manifest.signatures[name])
    trials = []
    with Worker("hornbill.runtime.race:Track", bundle.folder, entry, name, threads) as worker:
        for trial in (Trial(engine, variant) for variant in variants):
            try:
                trials.append(worker.call("attempt", trial, timeout=_TRIAL_SECONDS))
            except EngineError as error:
                trials.append(replace(trial, out=" ".join(str(error).split())[:300].rstrip(".")))
    if any(trial.out for trial in trials):
        # A full disk is no fact about the engine, and must not be cached as one.
        require_room(entry, _PACKED_GROWTH * bundle.graph_path(name).stat().st_size)
    for trial in set(trials) - set(choose(trials, engine) or ()):
        shutil.rmtree(entry / trial.folder(bundle.number(name)), ignore_errors=True)
    return trials


class Track:
    """The worker's side of `race`."""

    def __init__(self, bundle: Path, entry: Path, name: str, threads: int) -> None:
        self._bundle, self._entry, self._threads = Bundle(bundle), entry, threads
        self._signature = self._bundle.manifest.signatures[name]
        self._probes = self._bundle.probes(name)

    def attempt(self, trial: Trial) -> Trial:
        signature, library = self._signature, FAST[trial.engine]
        folder = self._entry / trial.folder(self._bundle.number(signature.name))
        folder.mkdir(parents=True)
        graph = self._bundle.graph_path(signature.name)
        library.prepare(graph, folder, trial.variant, self._threads)
        # Started from the same files as in the caller, so that what is verified is what runs.
        run: Run = library.start(folder, signature, self._threads).run
        if step := 1 if trial.static else fixed_rows(signature):
            run = partial(in_chunks, run, step=step, exact=True)
        try:
            error = max(probe.error(run(probe.feed)) for probe in self._probes)
        except Mismatch as mismatch:
            return replace(trial, out=f"its answers differ from the reference's: {mismatch}")
        except Declined as reason:
            return replace(trial, out=f"it failed on a probe: {str(reason)[:300]}")
        return timed(replace(trial, error=error), run, signature, self._probes[0])


def timed(trial: Trial, run: Run, signature: Signature, probe: Probe) -> Trial:
    """`trial` with its times. The first probe holds the fewest rows that the model takes."""
    seconds = _best_time(run, probe.feed)
    rows = row_count(probe.feed) if signature.rowwise else 1
    if trial.static or not signature.rowwise or fixed_rows(signature):
        return replace(trial, seconds=seconds, batch_seconds=seconds / rows)
    rows = 32 if seconds < 0.005 else 4
    batch = {name: np.repeat(array, rows, axis=0) for name, array in probe.feed.items()}
    return replace(trial, seconds=seconds, batch_seconds=_best_time(run, batch) / rows)


def _best_time(run: Run, feed: Arrays) -> float:
    """The quickest of several calls: whatever else the machine is doing can only slow one down."""
    times: list[float] = []
    deadline = time.perf_counter() + _TIMING_SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        run(feed)
        times.append(time.perf_counter() - start)
    return min(times)
