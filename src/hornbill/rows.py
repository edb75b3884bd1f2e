"""Cutting and joining arrays along their first axis, for signatures whose rows are independent."""

from collections.abc import Callable, Sequence

import numpy as np

from hornbill.signature import Arrays, Signature


def row_count(arrays: Arrays) -> int:
    return len(next(iter(arrays.values())))


def cut(arrays: Arrays, start: int, stop: int) -> Arrays:
    return {name: array[start:stop] for name, array in arrays.items()}


def join(parts: Sequence[Arrays]) -> Arrays:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def fixed_rows(signature: Signature) -> int | None:
    """The batch size that a rowwise model was built for, if it takes no other."""
    sizes = [spec.shape[0] for spec in signature.inputs.values() if spec.shape]
    return next(filter(None, sizes), None) if signature.rowwise else None


def in_chunks(run: Callable[[Arrays], Arrays], feed: Arrays, step: int, exact: bool) -> Arrays:
    """`run` on at most `step` rows at a time; if `exact`, a short chunk is filled with repeats."""
    rows = row_count(feed)
    if rows == step or (rows < step and not exact):
        return run(feed)
    answers = []
    for start in range(0, rows, step):
        chunk = cut(feed, start, start + step)
        if exact and start + step > rows:
            chunk = {name: array[np.arange(step) % len(array)] for name, array in chunk.items()}
        answers.append(run(chunk))
    return cut(join(answers), 0, rows)
