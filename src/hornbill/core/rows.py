"""Cutting and joining arrays along their first axis, which counts rows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise

import numpy as np

from hornbill.core.signature import Array, Arrays, Signature
from hornbill.core.tolerance import agree
from hornbill.errors import EngineError, InputError, NoTensorFlowError

Run = Callable[[Arrays], Arrays]


class Misaligned(EngineError):
    """An answer's rows do not match its input's, so it cannot be cut or joined by position."""


def row_count(arrays: Arrays) -> int:
    return len(next(iter(arrays.values())))


def cut(arrays: Arrays, start: int, stop: int) -> Arrays:
    return {name: array[start:stop] for name, array in arrays.items()}


def split(arrays: Arrays, sizes: Sequence[int]) -> list[Arrays]:
    """Cuts `arrays` into parts with these numbers of rows. A lone part is not cut at all."""
    if len(sizes) == 1:
        return [arrays]
    return [cut(arrays, *ends) for ends in pairwise(accumulate(sizes, initial=0))]


def join(parts: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def with_rows(answer: Arrays, rows: int) -> Arrays:
    """Returns `answer` after checking that each output has `rows` rows. Raises Misaligned."""
    for name, array in answer.items():
        if array.shape[:1] != (rows,):
            raise Misaligned(
                f"Output {name!r} should have {rows} row(s), like the input; its shape is "
                f"{array.shape}. Send as many rows as the model was built for."
            )
    return answer


def join_answers(answers: Sequence[Arrays]) -> Arrays:
    """Joins the answers to consecutive chunks. Raises Misaligned if their rows differ in shape."""
    for name in answers[0]:
        if len(shapes := {answer[name].shape[1:] for answer in answers}) > 1:
            raise Misaligned(
                f"The rows of output {name!r} should have one shape; they have {sorted(shapes)}. "
                "Send as many rows as the model was built for."
            )
    return join(answers)


def fixed_rows(signature: Signature) -> int | None:
    """The batch size that a rowwise model declares, if it declares one."""
    sizes = [spec.shape[0] for spec in signature.inputs.values() if spec.shape]
    return next(filter(None, sizes), None) if signature.rowwise else None


def in_chunks(run: Run, feed: Arrays, step: int, exact: bool) -> Arrays:
    """Calls `run` on at most `step` rows at a time, and joins the answers. Raises Misaligned.

    With `exact`, a short last chunk is filled up to `step` by repeating its rows.
    """
    rows = row_count(feed)
    if rows == step or (rows < step and not exact):
        return run(feed)
    answers = []
    for start in range(0, rows, step):
        chunk = cut(feed, start, start + step)
        if exact and start + step > rows:
            chunk = _taken(chunk, np.arange(step) % (rows - start))
        answers.append(with_rows(run(chunk), row_count(chunk)))
    return cut(join_answers(answers), 0, rows)


def in_fixed_batches(run: Run, whole: Run | None, feed: Arrays, step: int) -> Arrays:
    """Runs any number of rows on a model that declares `step` rows and is not mergeable.

    A declared size is not always enforced, so `whole` is first tried on all the rows. If it
    refuses, the rows run in chunks, twice, grouped and ordered differently. The answer is accepted
    only if both runs agree; otherwise this raises InputError.
    """
    rows = row_count(feed)
    if whole:
        with suppress(InputError, Misaligned, NoTensorFlowError):
            return with_rows(whole(feed), rows)
    if step == 1:
        return in_chunks(run, feed, step, exact=True)
    with suppress(Misaligned):
        answer = in_chunks(run, feed, step, exact=True)
        # Backwards, behind enough copies of the first row to move every border between batches.
        filler = 1 if (rows + 1) % step else 2
        order = np.concatenate([np.zeros(filler, int), np.arange(rows)[::-1]])
        again = in_chunks(run, _taken(feed, order), step, exact=True)
        if all(agree(array, again[name][filler:][::-1]) for name, array in answer.items()):
            return answer
    raise InputError(
        f"This model takes {step} rows at a time, and they depend on each other; got {rows}. "
        f"Send exactly {step} rows in each call."
    )


def _taken(arrays: Arrays, rows: Array) -> Arrays:
    return {name: array[rows] for name, array in arrays.items()}
