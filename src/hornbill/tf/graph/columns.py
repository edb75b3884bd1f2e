"""Follows the columns of an input, its positions on the last axis, through slices and reshapes.

Only static shapes and constant arguments count as proof. Without them, nothing is claimed.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from hornbill.tf.graph.constants import indices_of, scalar
from hornbill.tf.graph.nodes import subscript_of

SELECTIONS = {"StridedSlice", "Slice", "Split", "SplitV", "Unpack", "GatherV2"}
"""The operations that `columns_in` follows, besides those that keep every element."""
_ALL = slice(None)


class _Held(NamedTuple):
    """The columns of which a tensor holds every element, and the axis that they lie along.

    There is no such axis once an index has removed it, or a reshape has mixed it with another.
    """

    columns: list[int]
    axis: int | None


def operand(op: tf.Operation) -> tf.Tensor:
    """The tensor that one of SELECTIONS takes a part of."""
    return op.inputs[op.type == "Split"]


def columns_in(path: Sequence[tf.Tensor]) -> list[int]:
    """The columns of `path[0]` whose every element is also in `path[-1]`.

    Each tensor is made from the one before, by one of SELECTIONS or by keeping every element.
    """
    shape = path[0].shape
    if (shape.rank or 0) < 2 or not shape[-1]:
        return []
    held: _Held | None = _Held(list(range(shape[-1])), shape.rank - 1)
    for before, after in pairwise(path):
        if not held or before.shape.rank is None:
            return []
        if after.op.type in SELECTIONS:
            held = _selected(held, before.shape.as_list(), _subscript(after, before.shape))
        else:
            held = held._replace(axis=_moved(held, before.shape.as_list(), after))
    return held.columns if held else []


def _moved(held: _Held, shape: list[Any], result: tf.Tensor) -> int | None:
    """Where an operation that keeps every element puts the columns' axis."""
    axis = held.axis
    if axis is None or result.shape.rank is None:
        return None
    if result.op.type == "Transpose":
        order = tf.get_static_value(result.op.inputs[1])
        return None if order is None else (order % len(shape)).tolist().index(axis)
    # The others keep the elements' order, so an axis is known by its size and its stride.
    sizes = result.shape.as_list()
    for n, size in enumerate(sizes):
        tails = sizes[n + 1 :], shape[axis + 1 :]
        known = not any(None in tail for tail in tails)
        if known and size == len(held.columns) and math.prod(tails[0]) == math.prod(tails[1]):
            return n
    return None if result.op.type == "Reshape" or len(sizes) != len(shape) else axis


def _selected(held: _Held, shape: list[Any], items: list[Any] | None) -> _Held | None:
    """What a subscript leaves of `held`, or None if it may leave out part of a column."""
    if items is None:
        return None
    at = items.index(...) if ... in items else len(items)
    named = sum(item not in (None, ...) for item in items)
    items = [*items[:at], *[_ALL] * (len(shape) - named), *items[at + 1 :]]
    columns, new_axis, rank, axes = held.columns, None, 0, enumerate(shape)
    for item in items:
        if item is not None:
            axis, size = next(axes)
            if axis == held.axis:
                columns = np.ravel(np.array(columns, int)[item]).tolist()
                new_axis = None if isinstance(item, int) else rank
            elif item not in (_ALL, slice(None, None, 1), slice(0, None, 1)) and (
                size is None or np.unique(np.arange(size)[item]).size < size
            ):
                return None
        rank += not isinstance(item, int)
    return _Held(columns, new_axis)


def _subscript(part: tf.Tensor, shape: tf.TensorShape) -> list[Any] | None:
    """The result of one of SELECTIONS as a NumPy subscript, if that is the same in every call."""
    op = part.op
    if op.type in ("StridedSlice", "Slice"):
        values = [tf.get_static_value(tensor) for tensor in list(op.inputs)[1:]]
        if any(value is None for value in values):
            return None
        bounds = zip(*(value.tolist() for value in values), strict=True)
        if op.type == "StridedSlice":
            return subscript_of(bounds, op.get_attr)
        return [slice(start, None if size == -1 else start + size, 1) for start, size in bounds]
    if op.type == "Unpack":
        axis, item = op.get_attr("axis"), part.value_index
    else:
        axis = scalar(op.inputs[0 if op.type == "Split" else 2])
        if axis is None or shape[axis] is None or part.shape.rank is None:
            return None
        if op.type == "GatherV2":
            item = None if op.get_attr("batch_dims") else indices_of(op.inputs[1], shape[axis])
        else:
            sizes = [piece.shape[axis] for piece in op.outputs[: part.value_index + 1]]
            item = None if None in sizes else slice(sum(sizes[:-1]), sum(sizes))
    return None if item is None else [*[_ALL] * (axis % shape.rank), item]
