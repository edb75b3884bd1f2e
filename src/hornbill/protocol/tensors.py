"""TensorFlow's `TensorProto`, to and from arrays."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hornbill.core.values import MAX_RANK, Array
from hornbill.errors import InputError
from hornbill.protocol import messages
from hornbill.protocol.limits import TooLargeError, claimed_bytes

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
_OUTPUTS = messages.PredictResponse.DESCRIPTOR.fields_by_name["outputs"].number


class Sent:
    """A received `TensorProto`, checked but not yet expanded to its shape. Raises InputError.

    Missing values repeat the last one, so a few bytes can claim any size. Check `claimed` before
    calling `array`.
    """

    __slots__ = ("_size", "_values", "claimed", "shape")

    _values: Array | Callable[[], Array]

    def __init__(self, name: str, tensor: Any) -> None:
        if (kind := _TYPES.get(tensor.dtype)) is None:
            raise InputError(
                f"Tensor {name!r:.80} must hold plain numbers, booleans or strings; its dtype is "
                f"number {tensor.dtype}. Set dtype to the type that the model's metadata names."
            )
        dtype, field = kind
        declared = tensor.tensor_shape
        self.shape = shape = [dim.size for dim in declared.dim[: MAX_RANK + 1]]
        if len(shape) > MAX_RANK or (shape and min(shape) < 0) or declared.unknown_rank:
            raise InputError(f"Tensor {name!r:.80} must have a known shape; got {shape!s:.200}.")
        self._size = size = math.prod(shape)
        self.claimed = claimed_bytes(shape, dtype)
        if (content := tensor.tensor_content) and dtype.hasobject:
            self.claimed += len(content)
            self._values = functools.partial(_strings, name, content, size)  # slow, so put off
        elif content:
            if len(content) != size * dtype.itemsize:
                raise InputError(
                    f"Tensor {name!r:.80} of shape {shape} needs {size} values of {dtype}; its "
                    f"tensor_content has {len(content)} bytes. Correct the shape or the data."
                )
            self._values = from_bytes(content, dtype)
        else:
            self._values = values = _values(name, tensor, dtype, field, size)[:size]
            if dtype.hasobject and len(values):
                self.claimed += sum(map(len, values)) + len(values[-1]) * (size - len(values))

    def array(self) -> Array:
        values = self._values() if callable(self._values) else self._values
        if (count := len(values)) < self._size:  # as in TensorFlow
            filled = np.empty(self._size, values.dtype)
            filled[:count] = values
            filled[count:] = values[-1:] if count else b"" if values.dtype.hasobject else 0
            values = filled
        return values.reshape(self.shape)


def decode(name: str, tensor: Any, most_bytes: int = 1 << 31) -> Array:
    """The array in a tensor that is no part of a request. Raises InputError."""
    sent = Sent(name, tensor)
    if sent.claimed > most_bytes:
        raise TooLargeError(
            f"Tensor {name!r:.80} may hold {most_bytes:,} bytes; its shape {sent.shape!s:.200} "
            "needs more. Send fewer rows at a time."
        )
    return sent.array()


def from_bytes(data: bytes, dtype: np.dtype[Any]) -> Array:
    """Read flat, little-endian numbers. For booleans, any byte but zero is true."""
    return np.frombuffer(data, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(data, dtype)


def _strings(name: str, content: bytes, count: int) -> Array:
    """The strings in a `tensor_content`: all their lengths as varints, and then all their bytes."""
    lengths: list[int] = []
    start = length = shift = 0
    while len(lengths) < count and start < len(content) and shift < 32:
        length |= (content[start] & 127) << shift
        shift += 7
        if content[start] < 128:
            lengths.append(length)
            length = shift = 0
        start += 1
    if len(lengths) != count or start + sum(lengths) != len(content):
        raise InputError(
            f"The tensor_content of {name!r:.80} must be {count} lengths, as varints, and then "
            f"strings of those lengths; its {len(content)} bytes are not. Use string_val."
        )
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=start))
    return np.fromiter((content[begin:end] for begin, end in bounds), object, count)


def _values(name: str, tensor: Any, dtype: np.dtype[Any], field: str, size: int) -> Array:
    if field in _PACKED:
        data = getattr(messages.PackedFloats.FromString(tensor.SerializeToString()), field)
        return np.frombuffer(data, dtype, len(data) // dtype.itemsize)
    items = getattr(tensor, field)
    if dtype.hasobject:
        return np.fromiter(items, object, min(len(items), size))
    if dtype.itemsize >= 4:  # narrower ones travel as int32
        return np.array(items, dtype)
    wide = np.array(items, np.int32)
    if field == "half_val":
        return wide.astype(np.uint16).view(dtype)
    if not np.array_equal(narrow := wide.astype(dtype), wide):
        raise InputError(f"Tensor {name!r:.80} must hold values that fit {dtype}; some do not.")
    return narrow


def encode(array: Array, tensor: Any, as_content: bool = False) -> None:
    """Fill an empty `tensor`. Strings are bytes objects, and never go in `tensor_content`."""
    head, field = _head(array.dtype, array.shape, as_content)
    if field is None:
        tensor.MergeFromString(head + array.tobytes())
    else:
        tensor.MergeFromString(head)
        plain = array.view(np.uint16) if field == "half_val" else array
        getattr(tensor, field).extend(plain.ravel().tolist())


def as_output(name: str, array: Array, as_content: bool) -> bytes:
    """A serialised `PredictResponse` that holds only this output."""
    if head := _output_head(name, array.dtype, array.shape, as_content):
        return head + array.tobytes()
    response = messages.PredictResponse()
    encode(array, response.outputs[name], as_content)
    return bytes(response.SerializeToString())


@functools.lru_cache(256)
def _output_head(
    name: str, dtype: np.dtype[Any], shape: tuple[int, ...], as_content: bool
) -> bytes:
    """What comes before the array's own bytes in `as_output`, or nothing if it has another form."""
    tensor, field = _head(dtype, shape, as_content)
    if field:
        return b""
    size, key = math.prod(shape) * dtype.itemsize, name.encode()
    # A map is a list of entries, each with its key as field 1 and its value as field 2.
    entry = _opening(1, len(key)) + key + _opening(2, len(tensor) + size) + tensor
    return _opening(_OUTPUTS, len(entry) + size) + entry


@functools.lru_cache(256)
def _head(
    dtype: np.dtype[Any], shape: tuple[int, ...], as_content: bool
) -> tuple[bytes, str | None]:
    """Serialise all of a tensor but its values.

    Also returns the name of the field to put those in, or None if the array's own bytes can simply
    be appended.
    """
    number, dims = _NUMBERS[dtype], {"dim": [{"size": size} for size in shape]}
    head = bytes(messages.TensorProto(dtype=number, tensor_shape=dims).SerializeToString())
    field = "tensor_content" if as_content and not dtype.hasobject else _TYPES[number][1]
    if field != "tensor_content" and field not in _PACKED:
        return head, field
    number = messages.TensorProto.DESCRIPTOR.fields_by_name[field].number
    return head + _opening(number, math.prod(shape) * dtype.itemsize), None


def _opening(number: int, size: int) -> bytes:
    """The two varints that open a field of bytes: its number and wire type, and its length."""
    return _varint(number << 3 | 2) + _varint(size)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + _varint(number >> 7)
