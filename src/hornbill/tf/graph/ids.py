"""Finds the inputs that hold ids, and the range that the model's tables allow them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import tensorflow as tf

from hornbill.core.values import ColumnIds
from hornbill.tf.graph.columns import SELECTIONS, columns_in, operand
from hornbill.tf.graph.constants import scalar, wraps_negatives
from hornbill.tf.graph.evaluation import outline
from hornbill.tf.graph.frozen import Frozen
from hornbill.tf.graph.nodes import always_runs

_GATHERS = {"Gather", "GatherV2"}
_KEEP_ELEMENTS = {"Identity", "StopGradient", "Reshape", "Squeeze", "ExpandDims", "Transpose"}
SHAPE_ONLY = {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"}
# Casts that move no value into or out of a table's range. Narrowing wraps or rounds, so it does.
_FAITHFUL_CASTS = {
    "int32": {"int8", "uint8", "int16", "uint16", "int32", "float32", "float64"},
    "int64": {"int8", "uint8", "int16", "uint16", "int32", "int64", "float32", "float64"},
    "float32": {"int8", "uint8", "int16", "uint16", "int32", "int64", "float32"},
}
_WHOLE_FLOAT32S = 2**24


@dataclass(frozen=True)
class IdRange:
    """Ids from `low` up to, but without, `high`.

    If `exact`, TensorFlow refuses any call with an element that, truncated toward zero, is outside
    the range. Otherwise it only says where to draw probe values from.
    """

    low: int
    high: int
    exact: bool


class _Lookup(NamedTuple):
    """One table's use of one input."""

    key: str
    ids: IdRange
    steps: list[tf.Tensor]
    """The tensors from the lookup's result back to the input, if `ids` is exact."""

    @property
    def selects(self) -> bool:
        return any(step.op.type in SELECTIONS for step in self.steps[1:])

    @property
    def reads_all(self) -> bool:
        """Whether `ids` is proven for every element of the input."""
        return self.ids.exact and not self.selects

    @property
    def hint(self) -> IdRange:
        """Where to draw the whole input from. Its other parts may allow no negative ids."""
        return replace(self.ids, low=0) if self.selects else self.ids


def id_ranges(frozen: Frozen) -> dict[str, IdRange]:
    """The range of each input whose values index a table or name a one-hot class."""
    found: dict[str, list[_Lookup]] = {}
    for lookup in _lookups(frozen):
        found.setdefault(lookup.key, []).append(lookup)
    ranges = {}
    for key, uses in found.items():
        # A hint must not narrow a proven range: what it cut off would be refused wrongly.
        proven = [use.ids for use in uses if use.reads_all]
        ids = proven or [use.hint for use in uses]
        low, high = max(each.low for each in ids), min(each.high for each in ids)
        ranges[key] = IdRange(low, high, bool(proven))
    return ranges


def column_ranges(frozen: Frozen) -> dict[str, ColumnIds]:
    """For each input that has tables for single columns: the proven range of each column.

    A column is a position on the last axis, and is None if it is free. TensorFlow refuses any call
    with an element that, truncated toward zero, is outside its column's range.
    """
    lookups = [lookup for lookup in _lookups(frozen) if lookup.ids.exact]
    found: dict[str, list[range | None]] = {}
    # Tables that read a whole input come last. They only narrow what others have found.
    for lookup in sorted(lookups, key=lambda lookup: lookup.reads_all):
        if lookup.reads_all and lookup.key not in found:
            continue
        low, high, path = lookup.ids.low, lookup.ids.high, lookup.steps[:0:-1]
        for column in columns_in(path):
            if lookup.key not in found:
                found[lookup.key] = [None] * path[0].shape[-1]
            ids = found[lookup.key][column] or range(low, high)
            found[lookup.key][column] = range(max(ids.start, low), min(ids.stop, high))
    return {key: tuple(columns) for key, columns in found.items()}


def covered_nodes(frozen: Frozen) -> set[str]:
    """The lookups, and the casts before them, that are safe for ids within an exact `IdRange`."""
    return {step.op.name for use in _lookups(frozen) if use.reads_all for step in use.steps}


def _lookups(frozen: Frozen) -> Iterator[_Lookup]:
    nodes = {node.name: node for node in frozen.graph.node}
    lookups = [node.name for node in frozen.graph.node if node.op in {*_GATHERS, "OneHot"}]
    if not lookups:
        return
    graph, _ = outline(frozen.graph)
    keys = {tensor: key for key, tensor in frozen.inputs.items()}
    needed = _needed(list(map(graph.get_tensor_by_name, frozen.outputs.values())))
    for op in map(graph.get_operation_by_name, lookups):
        size = _size(op)
        if not size:
            continue
        indices = op.inputs[op.type in _GATHERS]
        steps, ids = _trace(indices, size)
        if steps[-1].name in keys:
            # An empty table, a branch not taken, or a lookup that is optimised away checks nothing.
            checked = (
                op.type in _GATHERS
                and bool(op.inputs[0].shape.num_elements())
                and always_runs(nodes, op.name)
                and op.name in needed
            )
            ids = replace(ids, exact=ids.exact and checked)
            yield _Lookup(keys[steps[-1].name], ids, [op.outputs[0], *steps])
        else:
            for name in sorted(origins(indices) & keys.keys()):
                yield _Lookup(keys[name], IdRange(0, size, exact=False), [])


def _needed(outputs: list[tf.Tensor]) -> set[str]:
    """The operations of which `outputs` need the values, and not only the shapes."""
    seen, stack = set(), [tensor.op for tensor in outputs]
    while stack:
        if (op := stack.pop()).name not in seen and op.type not in SHAPE_ONLY:
            seen.add(op.name)
            stack += [tensor.op for tensor in op.inputs]
    return seen


def _size(op: tf.Operation) -> int | None:
    if op.type == "OneHot":
        return scalar(op.inputs[1])
    axis = scalar(op.inputs[2]) if op.type == "GatherV2" else 0
    size: int | None = None if axis is None else op.inputs[0].shape[axis]
    return size


def _trace(tensor: tf.Tensor, size: int) -> tuple[list[tf.Tensor], IdRange]:
    """Follows a lookup's indices back through the operations that only move or select elements.

    Returns the tensors on the way, and the range for those elements of the last that arrive.
    """
    ids, steps = IdRange(0, size, exact=True), []
    while True:
        steps.append(tensor)
        op = tensor.op
        if op.type in _KEEP_ELEMENTS:
            tensor = op.inputs[0]
        elif op.type in SELECTIONS:
            tensor = operand(op)
        elif op.type == "Cast":
            faithful = op.inputs[0].dtype.name in _FAITHFUL_CASTS.get(tensor.dtype.name, ())
            rounds = tensor.dtype.is_floating and size >= _WHOLE_FLOAT32S
            ids = replace(ids, exact=ids.exact and faithful and not rounds)
            tensor = op.inputs[0]
        elif ids.low == 0 and wraps_negatives(op, size):
            ids = replace(ids, low=-size)
            tensor = op.inputs[2]
        else:
            return steps, ids


def origins(tensor: tf.Tensor, stops: Collection[str] = ()) -> set[str]:
    """The tensors whose values may become those of `tensor`, but not through `stops`."""
    seen, stack = set(), [tensor]
    while stack:
        tensor = stack.pop()
        op = tensor.op
        if tensor.name in seen or tensor.dtype == tf.bool:
            continue
        seen.add(tensor.name)
        if op.type in stops:
            continue
        if op.type in _GATHERS or op.type == "TopKV2":
            stack += [op.inputs[0]] if tensor.value_index == 0 else []
        elif op.type not in {*SHAPE_ONLY, "ArgMax", "ArgMin", "Where", "OneHot", "Bucketize"}:
            stack += op.inputs
    return seen
