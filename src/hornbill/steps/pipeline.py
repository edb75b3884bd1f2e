"""A signature with steps around it, and how a request runs through them.

    request -> decoder -> before ... -> the model -> after ... -> answer

The decoder works a row at a time, since rows such as pictures may differ in shape. All else works
on batches.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from hornbill.core import deadlines
from hornbill.core.columns import Columns
from hornbill.core.signature import Arrays, Signature, StepSignature, TensorSpec
from hornbill.steps.rounds import Piece, Rounds

T = TypeVar("T")

# Quick steps run on the event loop for up to this many values: well under a millisecond of work.
_FEW_VALUES, _CHARACTERS_PER_VALUE = 1024, 8

TensorFlowForm = Callable[[Any, dict[str, Any]], dict[str, Any]]
"""A step's work as TensorFlow operations: `form(tf, tensors)` returns tensors by name.

It is handed the module `tf` in an export's subprocess, so that no step imports TensorFlow.
"""


class Transform(NamedTuple):
    """A function from one batch to another, on the input or the output side of a model."""

    run: Callable[[Arrays, Sequence[int]], Arrays | list[Arrays]]
    """Takes arrays by name, which it must not change, and their rows' numbers in the request.

    It must treat each row on its own, since a server may pass several requests as one.
    Rows that differ in shape are returned as a list, with a batch of one for each row.
    """
    tf_form: TensorFlowForm | None = None
    final: bool = False
    """Whether its result is the caller's answer, so that for files `postprocess` is left out."""
    quick: bool = False
    """Whether it never waits, and takes microseconds for a small batch, as the event loop needs."""
    examples: Callable[[], Iterable[Arrays]] = tuple
    """Makes batches of one row, on which an export compares `tf_form` with `run`."""
    why_no_tf_form: str = ""
    """What an export says if `tf_form` is None, as a clause that follows "since"."""


class Decoder(ABC):
    """Turns rows that are not tensors, such as files or JSON values, into arrays."""

    @abstractmethod
    def rows(self, x: object) -> list[Any]:
        """Split what the caller passed into rows. Raises InputError."""

    @abstractmethod
    def decode(self, row: Any, number: int, local: bool) -> Arrays:
        """Make a valid batch of one row. Only the row of a `local` caller may name a file."""

    @property
    def tf_form(self) -> TensorFlowForm | None:
        return None

    def examples(self) -> Iterable[Any]:
        """Rows on which an export compares `tf_form` with `decode`."""
        return ()


@dataclass(frozen=True)
class StepPipeline:
    """Answers as the signature `outer`, by running steps around the model's signature `inner`.

    Each `with_` method returns a copy that has one more layer, on the outside. A pipeline is
    pickled with its model, so its functions must not be lambdas or closures.
    """

    outer: StepSignature
    inner: Signature
    entry: Signature
    """Its inputs are what `before` takes, and so what the decoder must make."""
    added: bool = False
    """Whether `outer` is a further signature, and does not replace one of the model's own."""
    decoder: Decoder | None = None
    before: tuple[Transform, ...] = ()
    after: tuple[Transform, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences that `hornbill inspect` shows."""
    starters: tuple[Callable[[], object], ...] = ()
    """What `Model.start` calls, to do in advance what the first request would have to."""

    @classmethod
    def around(cls, inner: Signature) -> Self:
        """A pipeline that has no steps yet."""
        return cls(StepSignature(**vars(inner)), inner, inner)

    def added_as(self, declared: StepSignature) -> Self:
        """A copy that is a further signature, named as `declared`, for any number of rows."""
        outputs, rowwise = self.outer.outputs, self.inner.rowwise
        free = {
            name: replace(spec, shape=(None, *spec.shape[1:])) if spec.shape and rowwise else spec
            for name, spec in outputs.items()
        }
        outer = replace(self.outer, name=declared.name, outputs=free, binding=False)
        return replace(self, outer=replace(outer, takes_files=declared.takes_files), added=True)

    def with_decoder(
        self, decoder: Decoder, inputs: dict[str, TensorSpec], any_input: bool = False
    ) -> Self:
        """Take `inputs` from callers, and have `decoder` turn each row into the present inputs."""
        outer = replace(self.outer, inputs=inputs, any_input=any_input, columns={})
        return replace(self, outer=outer, decoder=decoder)

    def with_before(
        self, transform: Transform, inputs: dict[str, TensorSpec] | None = None
    ) -> Self:
        """Run `transform` on the input. Give `inputs` if it takes other tensors than it makes."""
        changed = replace(self, before=(transform, *self.before))
        if inputs is None:
            return changed
        assert not self.decoder, "a step that changes the inputs must come before any decoder"
        outer = replace(self.outer, inputs=inputs, binding=True)
        return replace(changed, outer=outer, entry=outer)

    def with_columns(self, transform: Transform, columns: Columns) -> Self:
        """Take raw `columns` from callers, and have `transform` make the present inputs of them.

        It gets validated rows, one or more at a time, in the form that `Column` describes.
        """
        assert not self.decoder, "a step that changes the inputs must come before any decoder"
        outer = self.outer.taking(columns)
        return replace(self, before=(transform, *self.before), outer=outer, entry=outer)

    def with_after(
        self,
        transform: Transform,
        outputs: dict[str, TensorSpec] | None = None,
        any_output: bool = False,
    ) -> Self:
        """Run `transform` on the answer. Give `outputs` if it makes other tensors than it takes."""
        outer = replace(self.outer, outputs=outputs or self.outer.outputs, any_output=any_output)
        return replace(self, outer=outer, after=(*self.after, transform))

    def with_note(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    @property
    def tf_forms(self) -> tuple[list[TensorFlowForm], list[TensorFlowForm]] | None:
        """The operations before the model and after it, or None unless every step has some."""
        before = [self.decoder.tf_form] if self.decoder else []
        before += [transform.tf_form for transform in self.before]
        after = [transform.tf_form for transform in self.after]
        if None in before + after:
            return None
        return list(filter(None, before)), list(filter(None, after))

    def transformed(self, feed: Arrays, numbers: Sequence[int]) -> list[Piece]:
        """Run `before` on a batch that is valid for `entry`. Raises InputError."""
        pieces = [(numbers, feed)]
        for transform in self.before:
            given, pieces = pieces, []
            for some, batch in given:
                made = transform.run(batch, some)
                if isinstance(made, list):
                    pieces += [([number], row) for number, row in zip(some, made, strict=True)]
                else:
                    pieces.append((some, made))
        return pieces

    def feeds(self, x: object) -> Iterator[Arrays]:
        """The batches that the model would get for a request, which may name no file."""
        rounds = Rounds(self, x, local=False)
        while not rounds.over:
            yield from (part.feed for part in rounds.prepare())

    def row_feed(self, row: Any) -> Arrays:
        """The model's input for one row, which may name no file."""
        return next(self.feeds([row]))

    def predict(self, x: object, run: Callable[[Arrays, int | None], Arrays]) -> Arrays:
        """Answer a caller in this process. `run` is the model, and takes a validated input."""
        rounds = Rounds(self, x, local=True)
        while not rounds.over:
            for part in rounds.prepare():
                rounds.take(part, run(part.feed, part.rows))
        return rounds.answer()

    async def apredict(
        self, x: object, run: Callable[[Arrays, int | None], Awaitable[Arrays]], threads: Executor
    ) -> Arrays:
        """Like `predict`, but the steps run on `threads`, and stop between rows at the deadline.

        Quick steps stay on the event loop for a small request, where a hop would cost more.
        """
        rounds = Rounds(self, x, local=False)
        quick_before, quick_after = self._quick
        at_once = quick_before and _is_small(x)
        while not rounds.over:
            for part in rounds.prepare() if at_once else await _on(threads, rounds.prepare):
                answer = await run(part.feed, part.rows)
                if not self.after or (quick_after and _is_small(answer)):
                    rounds.take(part, answer)
                else:
                    await _on(threads, rounds.take, part, answer)
        return rounds.answer()

    @cached_property
    def _quick(self) -> tuple[bool, bool]:
        """Whether all the work before the model is quick, and whether all after it is."""
        before = not self.decoder and all(transform.quick for transform in self.before)
        return before, all(transform.quick for transform in self.after)


def _on(threads: Executor, work: Callable[..., T], *arguments: Any) -> Awaitable[T]:
    in_time = partial(deadlines.until, deadlines.current.get(), work, *arguments)
    return asyncio.get_running_loop().run_in_executor(threads, in_time)


def _is_small(x: object) -> bool:
    """Whether `x` holds few values and little text. It gives up early on anything large."""
    room, items = _FEW_VALUES, [x]
    for item in items:  # it grows as lists are opened
        if isinstance(item, (float, int)) or item is None:
            continue
        if isinstance(item, (str, bytes)):
            room -= len(item) // _CHARACTERS_PER_VALUE
        elif isinstance(item, (list, tuple, dict)):
            if (room := room - len(item)) >= 0:
                items += item.values() if isinstance(item, dict) else item
        elif isinstance(item, np.ndarray):
            if (room := room - item.size) >= 0 and item.dtype.kind in "OSU":
                items += item.flat
        elif not isinstance(item, np.generic):
            return False
        if room < 0:
            return False
    return True
