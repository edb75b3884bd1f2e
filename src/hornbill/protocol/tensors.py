"""TensorFlow's `TensorProto`, to and from arrays."""

import math
from typing import Any

import numpy as np

from hornbill.errors import InputError
from hornbill.protocol import messages
from hornbill.signature import Array

# A few bytes can claim any shape, since missing values repeat the last.
MOST_BYTES = 1 << 30

# DataType's number: NumPy's type, and the field that holds its values.
_TYPES = {
    number: (np.dtype(name), field)
    for number, name, field in [
        (1, "float32", "float_val"),
        (2, "float64", "double_val"),
        (3, "int32", "int_val"),
        (4, "uint8", "int_val"),
        (5, "int16", "int_val"),
        (6, "int8", "int_val"),
        (7, "object", "string_val"),
        (8, "complex64", "scomplex_val"),
        (9, "int64", "int64_val"),
        (10, "bool", "bool_val"),
        (17, "uint16", "int_val"),
        (18, "complex128", "dcomplex_val"),
        (19, "float16", "half_val"),
        (22, "uint32", "uint32_val"),
        (23, "uint64", "uint64_val"),
    ]
}
_NUMBERS = {dtype: number for number, (dtype, _) in _TYPES.items()}
_PACKED = frozenset(messages.PackedFloats.DESCRIPTOR.fields_by_name)


def decode(name: str, tensor: Any, most_bytes: int = MOST_BYTES) -> Array:
    """The array that the tensor called `name` holds. Raises InputError."""
    if tensor.dtype not in _TYPES:
        raise InputError(
            f"Tensor {name!r:.80} must hold plain numbers, booleans or strings; its dtype is "
            f"number {tensor.dtype}. Set dtype to the type that the model's metadata names."
        )
    dtype, field = _TYPES[tensor.dtype]
    shape = [dim.size for dim in tensor.tensor_shape.dim]
    if len(shape) > 32 or min(shape, default=0) < 0 or tensor.tensor_shape.unknown_rank:
        raise InputError(f"Tensor {name!r:.80} must have a known shape; got {shape!s:.200}.")
    size = math.prod(shape)
    content = tensor.tensor_content
    if math.prod(filter(None, shape)) * dtype.itemsize > max(most_bytes, len(content)):
        raise InputError(
            f"Tensor {name!r:.80} may hold {most_bytes:,} bytes; its shape {shape!s:.200} needs "
            "more. Send fewer rows at a time."
        )
    if content:
        if dtype.hasobject or len(content) != size * dtype.itemsize:
            raise InputError(
                f"Tensor {name!r:.80} of shape {shape} needs {size} values of {dtype}; its "
                f"tensor_content has {len(content)} bytes. Strings go in string_val."
            )
        values = np.frombuffer(content, np.uint8 if dtype.kind == "b" else dtype)
        return values.astype(dtype, copy=False).reshape(shape)
    values = _values(name, tensor, dtype, field)[:size]
    if len(values) < size:  # as in TensorFlow
        filled = np.empty(size, dtype)
        filled[: len(values)] = values
        filled[len(values) :] = values[-1:] if len(values) else b"" if dtype.hasobject else 0
        values = filled
    return values.reshape(shape)


def _values(name: str, tensor: Any, dtype: np.dtype[Any], field: str) -> Array:
    if field in _PACKED:
        data = getattr(messages.PackedFloats.FromString(tensor.SerializeToString()), field)
        return np.frombuffer(data, dtype, len(data) // dtype.itemsize)
    items = getattr(tensor, field)
    if dtype.hasobject:
        return np.fromiter(items, object, len(items))
    if field not in ("int_val", "half_val"):
        return np.array(items, dtype)
    wide = np.array(items, np.int32)
    if field == "half_val":
        return wide.astype(np.uint16).view(dtype)
    if not np.array_equal(narrow := wide.astype(dtype), wide):
        raise InputError(f"Tensor {name!r:.80} must hold values that fit {dtype}; some do not.")
    return narrow


def encode(array: Array, tensor: Any, as_content: bool = False) -> None:
    """Fill an empty `tensor`. Strings are bytes objects, and never go in `tensor_content`."""
    tensor.dtype = number = _NUMBERS[array.dtype]
    tensor.tensor_shape.SetInParent()
    for size in array.shape:
        tensor.tensor_shape.dim.add(size=size)
    field = _TYPES[number][1]
    if as_content and not array.dtype.hasobject:
        tensor.tensor_content = array.tobytes()
    elif field in _PACKED:
        packed = messages.PackedFloats(**{field: array.tobytes()})
        tensor.MergeFromString(packed.SerializeToString())
    else:
        plain = array.view(np.uint16) if field == "half_val" else array
        getattr(tensor, field).extend(plain.ravel().tolist())
