"""Rules for operations that read sizes, or that move elements about."""

import math
from functools import reduce
from itertools import accumulate
from typing import Any

import keras
import numpy as np
from keras import ops

from hornbill.tf.graph.nodes import subscript_of
from hornbill.tf.upgrade import spare_layers
from hornbill.tf.upgrade.operations.translator import Node, Size, objects, rule


def zeros(node: Node, sizes: list[Any], dtype: str) -> Any:
    """Zeros that broadcast to `sizes`. If a size is free, they have exactly that shape."""
    parts = []
    for axis, size in enumerate(sizes):
        along = [-1 if other == axis else 1 for other in range(len(sizes))]
        if isinstance(size, Size):
            parts.append(ops.cast(ops.reshape(size.zeros(), along), dtype))
        elif isinstance(size, int):
            parts.append(np.zeros(size, dtype).reshape(along))
        else:
            raise node.refusal("a size that is computed as the model runs")
    parts.sort(key=lambda part: isinstance(part, np.ndarray))
    if isinstance(parts[0], np.ndarray):
        return np.zeros(sizes, dtype)
    return reduce(ops.logical_or if dtype == "bool" else ops.add, parts)


@rule("Shape")
def _shape(node: Node, x: Any) -> Any:
    known = enumerate(node.op.inputs[0].shape)
    return objects([Size(x, at) if n is None else n for at, n in known], node.op.outputs[0])


@rule("Size")
def _size(node: Node, x: Any) -> Any:
    return ops.sum(ops.ones_like(x, node.dtype))


@rule("Rank")
def _rank(node: Node, x: Any) -> Any:
    return np.array(len(x.shape), "int32")


@rule("Fill")
def _fill(node: Node, _: Any, value: Any) -> Any:
    return _spread(node, value, node.sizes(0))


@rule("BroadcastTo")
def _broadcast(node: Node, x: Any, _: Any) -> Any:
    return _spread(node, x, node.sizes(1))


def _spread(node: Node, x: Any, sizes: list[Any]) -> Any:
    add = ops.logical_or if node.dtype == "bool" else ops.add
    return add(zeros(node, sizes, node.dtype), x)


@rule("Range")
def _range(node: Node, start: Any, _: Any, step: Any) -> Any:
    if (node.constant(0), node.constant(2)) != (0, 1):
        raise node.refusal("a free length, and other steps than 0, 1, 2")
    return ops.subtract(ops.cumsum(_spread(node, 1, [node.sizes(1)]), 0), 1)


@rule("Tile")
def _tile(node: Node, x: Any, _: Any) -> Any:
    counts = node.sizes(1)
    fixed = [n if isinstance(n, int) else 1 for n in counts]
    x = ops.tile(x, fixed) if math.prod(fixed) != 1 else x
    if any(
        not isinstance(n, int) and (size or 1) != 1 for n, size in zip(counts, x.shape, strict=True)
    ):
        raise node.refusal("a count that is computed as the model runs")
    is_fixed = all(isinstance(n, int) for n in counts)
    return x if is_fixed else _spread(node, x, [1 if isinstance(n, int) else n for n in counts])


@rule("Reshape")
def _reshape(node: Node, x: Any, _: Any) -> Any:
    inferred = node.op.outputs[0].shape
    sizes = [given if n is None else n for n, given in zip(inferred, node.sizes(1), strict=True)]
    plain = [size if isinstance(size, int) else -1 for size in sizes]
    if plain.count(-1) < 2:
        return ops.reshape(x, plain)
    has_rows = (
        isinstance(sizes[0], Size) and sizes[0].axis == 0 and isinstance(x, keras.KerasTensor)
    )
    if has_rows and plain[1:].count(-1) == 1 and not _follows_reshape(x):
        return keras.layers.Reshape(plain[1:], dtype=x.dtype)(x)
    free = [size for size in sizes if isinstance(size, Size)]
    if plain.count(-1) - len(free) > 1:
        raise node.refusal("two sizes that are computed as the model runs")
    target = [None if isinstance(s, Size) else n for s, n in zip(sizes, plain, strict=True)]
    layer = node.translator.companion.use(spare_layers.ReshapeLike)
    return layer(target, [size.axis for size in free])([x, *(size.tensor for size in free)])


def _follows_reshape(x: Any) -> bool:
    """Whether `x` comes, within its layer, from a reshape that may have folded its rows."""
    operation = x._keras_history.operation
    if isinstance(operation, keras.Layer):
        return False
    inputs = operation._inbound_nodes[x._keras_history.node_index].input_tensors
    return type(operation).__name__ == "Reshape" or _follows_reshape(inputs[0])


@rule("ExpandDims")
def _expand(node: Node, x: Any, _: Any) -> Any:
    return ops.expand_dims(x, np.ravel(node.constant(1)).item())


@rule("Squeeze")
def _squeeze(node: Node, x: Any) -> Any:
    axes = node["squeeze_dims"] or [axis for axis, size in enumerate(x.shape) if size == 1]
    gone = {axis % len(x.shape) for axis in axes}
    return x[tuple(0 if axis in gone else slice(None) for axis in range(len(x.shape)))]


@rule("Transpose")
def _transpose(node: Node, x: Any, _: Any) -> Any:
    return ops.transpose(x, node.constant(1))


@rule("ReverseV2")
def _reverse(node: Node, x: Any, _: Any) -> Any:
    return reduce(ops.flip, node.constant(1), x)


@rule("Roll")
def _roll(node: Node, x: Any, *_: Any) -> Any:
    return ops.roll(x, node.constant(1), node.constant(2))


@rule("ConcatV2")
def _concatenate(node: Node, *inputs: Any) -> Any:
    return ops.concatenate(list(inputs[:-1]), axis=node.constant(-1))


@rule("Pack")
def _stack(node: Node, *inputs: Any) -> Any:
    return ops.stack(list(inputs), axis=node["axis"])


@rule("Unpack")
def _unstack(node: Node, x: Any) -> Any:
    return [_along(x, node["axis"], number) for number in range(node["num"])]


@rule("Split", "SplitV")
def _split(node: Node, *inputs: Any) -> Any:
    x, axis = (inputs[1], node.constant(0)) if len(inputs) == 2 else (inputs[0], node.constant(2))
    sizes = [output.shape[axis] for output in node.op.outputs]
    if None in sizes:
        return ops.split(x, node["num_split"], axis) if len(inputs) == 2 else []
    ends = list(accumulate(sizes))
    return [_along(x, axis, slice(end - size, end)) for size, end in zip(sizes, ends, strict=True)]


def _along(x: Any, axis: int, key: Any) -> Any:
    return x[(*[slice(None)] * (axis % len(x.shape)), key)]


@rule("Slice")
def _slice(node: Node, x: Any, *_: Any) -> Any:
    key = []
    for start, size in zip(node.constant(1), node.sizes(2), strict=True):
        if not isinstance(size, int) and (start or not isinstance(size, Size)):
            raise node.refusal("a size that is computed as the model runs")
        key.append(slice(start, start + size if isinstance(size, int) and size >= 0 else None))
    return x[tuple(key)]


@rule("StridedSlice")
def _strided_slice(node: Node, x: Any, *_: Any) -> Any:
    bounds = zip(*map(node.constant, (1, 2, 3)), strict=True)
    return x[tuple(subscript_of(bounds, node.__getitem__))]


@rule("GatherV2", "Gather")
def _gather(node: Node, x: Any, indices: Any, *axis: Any) -> Any:
    at = node.constant(2) if axis else 0
    if axis and node["batch_dims"]:
        if not node["batch_dims"] == at == len(indices.shape) - 1:
            raise node.refusal("batch_dims that leave other axes")
        wide = indices[(..., *[None] * (len(x.shape) - at - 1))]
        return ops.take_along_axis(x, wide, at)
    return ops.take(x, indices, axis=at)


@rule("Pad", "PadV2", "MirrorPad")
def _pad(node: Node, x: Any, _: Any, value: Any = None) -> Any:
    mode = node["mode"].lower() if node.op.type == "MirrorPad" else "constant"
    return ops.pad(x, node.constant(1), mode, value)


@rule("MatrixBandPart")
def _band(node: Node, x: Any, *_: Any) -> Any:
    below, above = node.constant(1), node.constant(2)
    x = x if below < 0 else ops.triu(x, -below)
    return x if above < 0 else ops.tril(x, above)
