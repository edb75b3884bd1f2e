"""Runs one signature on its fast engine, and on the reference for input that engine declines."""

import threading
from collections.abc import Callable
from math import isfinite

import numpy as np

from hornbill.core import tally
from hornbill.core.bundle import Bundle, GraphKind
from hornbill.core.probes.probe import load_probes
from hornbill.core.rows import Misaligned, cut, fixed_rows, in_chunks, in_fixed_batches
from hornbill.core.signature import Arrays
from hornbill.engines.base import OPEN_ENDED, Declined, Session, Setup
from hornbill.engines.reference import ReferenceClient
from hornbill.engines.registry import ENGINES
from hornbill.errors import InputError
from hornbill.prepare.plan import OWN_PROBE, Plan, Trial

# A run this short stays on the event loop. Handing it to a thread would add about a tenth.
TINY_SECONDS = 0.001
_BYTES_PER_ELEMENT = 128


class _InTurn:
    """Lets one call into a session at a time, to keep within the option `threads`.

    An engine computes on the calling thread too, so each concurrent call would use one more core.
    """

    def __init__(self, engine: Session, turn: threading.Lock) -> None:
        self._engine, self._turn = engine, turn

    def run(self, feed: Arrays) -> Arrays:
        with self._turn:
            return self._engine.run(feed)


class Runner:
    """Runs one signature on its chosen engine. Thread-safe, and warmed up by the constructor.

    With `take_turns`, one call runs at a time. Raises Mismatch if the engine no longer gives the
    first probe's answer, which means that its files are damaged.
    """

    def __init__(
        self,
        bundle: Bundle,
        name: str,
        plan: Plan,
        setup_of: Callable[[Trial], Setup],
        reference: ReferenceClient,
        take_turns: bool = False,
    ) -> None:
        signature, turn = bundle.manifest.signatures[name], threading.Lock()

        def start(trial: Trial) -> Session:
            session = ENGINES[trial.engine].start(setup_of(trial))
            return _InTurn(session, turn) if take_turns else session

        self.signature, self._plan, self._reference = signature, plan, reference
        self._fixed = fixed_rows(signature)
        self.rows_per_merge = plan.rows_per_run
        self._step = self._fixed or plan.rows_per_call
        self.rows_per_slice = self._step * -(-plan.rows_per_run // self._step)
        shapes = [spec.shape for spec in signature.inputs.values()]
        self.alike = signature.rowwise and all(s and None not in s[1:] for s in shapes)
        """Whether all rows have one shape."""
        self._costs_alike = self.alike and not signature.has_strings
        self._always_merges = signature.mergeable and None not in shapes
        # A .tflite file's declared sizes are true, so only TensorFlow is offered another.
        self._any_size = None if bundle.kind is GraphKind.TFLITE else self._on_reference
        self._first_seconds = plan.single.seconds or 0
        self._further_seconds = plan.batch.batch_seconds or 0
        self._floats = [key for key, spec in signature.inputs.items() if spec.dtype.kind == "f"]
        self._single = self._batch = None
        self._timed_size, self._predictable = 0, False
        probes = bundle.probes(name, most=1)
        if plan.single.is_reference:
            reference.start()
        else:
            self._single = start(plan.single)
            self._batch = self._single if plan.batch == plan.single else start(plan.batch)
            files = setup_of(plan.single).folder
            self._predictable = not (files / OPEN_ENDED).exists()
            if plan.precision == "int8":
                probes = load_probes(files / OWN_PROBE)
        for probe in probes:
            self._timed_size = _size(probe.feed)
            if self._single:
                probe.error(self._single.run(probe.feed))
            else:
                self._on_reference(probe.feed)

    def run(self, feed: Arrays, rows: int | None) -> Arrays:
        """Answer input from `Signature.validate`, in chunks where the signature allows that."""
        if rows is None:
            return self._on_reference(feed)
        if rows == 0:
            return self._empty_answer(feed)
        if rows == 1 and not self._fixed:
            return self._on_either(feed, self._single)
        if self.may_merge(feed):
            try:
                return in_chunks(self._chunk_on_either, feed, self._step, bool(self._fixed))
            except Misaligned:
                return self._on_reference(feed)
        if self._fixed and rows != self._fixed:
            return in_fixed_batches(self._chunk_on_either, self._any_size, feed, self._fixed)
        return self._chunk_on_either(feed)

    def attempt(self, feed: Arrays, rows: int) -> Arrays:
        """As `run`, but raises Declined where that would fall back on TensorFlow."""
        if self._single is None:
            return self.run(feed, rows)
        if rows == 1 and not self._fixed:
            return self._on_fast(feed, self._single)
        if self.may_merge(feed):
            try:
                return in_chunks(self._chunk_on_fast, feed, self._step, bool(self._fixed))
            except Misaligned:
                raise Declined from None
        if self._fixed and rows != self._fixed:
            raise Declined
        return self._chunk_on_fast(feed)

    def may_merge(self, feed: Arrays) -> bool:
        """Whether these rows may run with other callers', and in chunks."""
        return self._always_merges or self.signature.may_merge(feed)

    def is_tiny(self, feed: Arrays, rows: int, most_seconds: float = TINY_SECONDS) -> bool:
        """Whether `attempt` takes only a moment, and waits for nothing."""
        if not self._predictable:
            return False
        # Longer rows than were timed may cost their square (attention).
        size = 0 if self._costs_alike else _size(feed)
        longer = size and size * (self._fixed or 1) / (rows * self._timed_size)
        seconds = self._first_seconds + self._further_seconds * (rows - 1)
        return (seconds * longer * longer if longer > 1 else seconds) <= most_seconds

    def _on_fast(self, feed: Arrays, engine: Session) -> Arrays:
        # Engines differ on NaN and infinity, and some turn them into plausible numbers. A sum of
        # squares is the quickest test for both.
        for name in self._floats:
            if not isfinite(np.vdot(feed[name], feed[name])):
                raise Declined
        return engine.run(feed)

    def _on_either(self, feed: Arrays, engine: Session | None) -> Arrays:
        if engine is not None:
            try:
                return self._on_fast(feed, engine)
            except Declined:
                pass
        return self._on_reference(feed)

    def _chunk_on_fast(self, feed: Arrays) -> Arrays:
        assert self._batch
        return self._on_fast(feed, self._batch)

    def _chunk_on_either(self, feed: Arrays) -> Arrays:
        return self._on_either(feed, self._batch)

    def _on_reference(self, feed: Arrays) -> Arrays:
        if self._plan.precision == "int8":  # a float answer would pass for an int8 one
            raise InputError(
                "In int8 this model takes only finite numbers, in its declared shapes, with every "
                "index in range; this input is otherwise. Correct it, or load the model in float."
            )
        if self._single:
            tally.current.get().fallbacks += 1
        answer = self._reference.run(self.signature.name, feed)
        return {name: answer[name] for name in self.signature.outputs}

    def _empty_answer(self, feed: Arrays) -> Arrays:
        """The answer to zero rows, made without running them because engines abort on those."""
        shapes = {name: spec.shape or (0, None) for name, spec in self.signature.outputs.items()}
        if not any(None in shape[1:] for shape in shapes.values()):
            return {
                name: np.empty((0, *filter(None, shapes[name][1:])), spec.dtype)
                for name, spec in self.signature.outputs.items()
            }
        blank = {
            name: np.full((1, *array.shape[1:]), b"" if array.dtype.hasobject else 0, array.dtype)
            for name, array in feed.items()
        }
        return cut(self.run(*self.signature.validate(blank)), 0, 0)


def _size(feed: Arrays) -> int:
    """The number of elements, where a long string counts as several."""
    size = 0
    for array in feed.values():
        size += array.size
        if array.dtype.hasobject:
            size += sum(map(len, array.flat)) // _BYTES_PER_ELEMENT
    return size
