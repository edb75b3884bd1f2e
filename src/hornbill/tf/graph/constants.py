"""Reads the axes, sizes and indices that are the same in every call, as Keras writes them."""

import numpy as np
import tensorflow as tf


def scalar(tensor: tf.Tensor) -> int | None:
    """The value of an integer scalar, if it is constant."""
    op = tensor.op
    if op.type == "Cast" and (op.inputs[0].dtype, tensor.dtype) == (tf.int32, tf.int64):
        return scalar(op.inputs[0])
    if op.type == "StridedSlice" and tensor.shape.rank == 0 and op.inputs[0].shape.rank == 1:
        vector, begin = tf.get_static_value(op.inputs[0]), tf.get_static_value(op.inputs[1])
        if (source := op.inputs[0].op).type == "Shape" and source.inputs[0].shape.rank:
            vector = source.inputs[0].shape.as_list()  # which may have free sizes too
        value = None if vector is None or np.shape(begin) != (1,) else vector[begin[0]]
    else:
        value = tf.get_static_value(tensor)
    return None if value is None or np.ndim(value) else int(value)


def indices_of(tensor: tf.Tensor, size: int) -> int | list[int] | None:
    """A scalar or vector of indices into an axis of `size`, if it is constant and in range."""
    wraps = wraps_negatives(tensor.op, size)
    value = tf.get_static_value(tensor.op.inputs[2] if wraps else tensor)
    if value is None or np.ndim(value) > 1 or np.any((value < -size * wraps) | (value >= size)):
        return None
    indices: int | list[int] = value.tolist()
    return indices


def wraps_negatives(op: tf.Operation, size: int) -> bool:
    """Whether `op` is Keras 3's `where(ids < 0, ids + size, ids)`."""
    if op.type not in ("Select", "SelectV2") or not op.outputs[0].dtype.is_integer:
        return False
    test, shifted, ids = op.inputs[0].op, op.inputs[1].op, op.inputs[2]
    return (
        (test.type, shifted.type) in (("Less", "AddV2"), ("Less", "Add"))
        and test.inputs[0].name == shifted.inputs[0].name == ids.name
        and (scalar(test.inputs[1]), scalar(shifted.inputs[1])) == (0, size)
    )
