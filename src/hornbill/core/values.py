"""Converts what a caller passes into an array of one type, losing nothing silently.

NumPy alone accepts too much: asked for floats, it reads "1.5" as a number and None as NaN.
"""

import numbers
import os
import reprlib
from decimal import Decimal
from itertools import chain
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

from hornbill.errors import InputError

Array = npt.NDArray[Any]
Arrays = dict[str, Array]
ColumnIds = tuple[range | None, ...]

EXACT_IN_FLOAT = 2**53
MAX_RANK = 32
"""The most axes that an input may have. NumPy can make more, but cannot iterate over them."""


def to_array(name: str, value: Any, dtype: np.dtype[Any], exact: bool = False) -> Array:
    """`value`, the input called `name`, as an array of `dtype`. Raises InputError.

    A float type rounds, as in Keras and TF Serving. With `exact`, it rounds no whole number.
    """
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise InputError(
            f"Input {name!r} must have no missing values; got a masked array. Fill it."
        )
    # Text stays in Python objects: NumPy's own strings drop trailing zero bytes, and make every
    # item as wide as the widest.
    as_objects = dtype.kind == "O" or (type(value) is list and _holds_text(value))
    try:
        array = np.asarray(value, dtype=object if as_objects else None)
    except ValueError:
        _refuse_ragged(name)
    if array.ndim > MAX_RANK:
        raise InputError(f"Input {name!r} may be nested {MAX_RANK} deep; got {array.ndim}.")
    if dtype.kind == "O":
        return _to_bytes(name, array)
    if array.dtype.kind in "Mm":  # as objects, nanosecond times would pass for integers
        raise InputError(
            f"Input {name!r} must hold {dtype.name} numbers; got {array.dtype}. Convert it first."
        )
    # NumPy makes floats of a list with integers on both sides of 2**63.
    rounded = dtype == np.uint64 and array.dtype.kind == "f" and isinstance(value, list | tuple)
    if rounded or array.dtype.kind not in ("biufc" if dtype.kind == "c" else "biuf"):
        array = _to_numbers(name, np.asarray(value, dtype=object), dtype)
    if exact:
        _check_exact(name, value, array, dtype)
    if array.dtype == dtype:
        return array
    if dtype.kind in "biu":
        _check_whole(name, array, dtype)
        return array.astype(dtype, copy=False)
    with np.errstate(over="ignore"):
        return array.astype(dtype, copy=False)


def check_ids(name: str, array: Array, ids: range) -> None:
    """Refuse an index outside its table. Ids sent as floats are truncated, as the model does."""
    if not array.size:
        return
    # On one row, min and max cost five times as much as this.
    if not (array.item(array.argmin()) > ids.start - 1 and array.item(array.argmax()) < ids.stop):
        inside = (array > ids.start - 1) & (array < ids.stop)
        _refuse_id(name, ids, array, int(inside.argmin()), inside)


class ColumnCheck:
    """As `check_ids`, with a range for each position on the last axis. None allows any value."""

    def __init__(self, ranges: ColumnIds, dtype: np.dtype[Any]) -> None:
        self._ranges = {column: ids for column, ids in enumerate(ranges) if ids is not None}
        self._columns = np.array(list(self._ranges), np.intp)
        bounds = np.array([(ids.start - 1, ids.stop) for ids in self._ranges.values()]).T
        # Arrays of one type compare quicker.
        with np.errstate(over="ignore"):
            alike = bounds.astype(dtype, order="C")
        self._below, self._above = alike if np.array_equal(alike, bounds) else bounds

    def __call__(self, name: str, array: Array) -> None:
        ids = array.take(self._columns, -1)
        inside = (ids > self._below) & (ids < self._above)
        if np.count_nonzero(inside) < inside.size:
            row, place = divmod(int(inside.argmin()), len(self._columns))
            column = self._columns.item(place)
            index = row * array.shape[-1] + column
            _refuse_id(name, self._ranges[column], array, index, inside, f" in column {column}")


def _holds_text(level: list[Any]) -> bool:
    """Whether the innermost of these nested lists contain strings or bytes."""
    for _ in range(2 * MAX_RANK):  # as deep as NumPy looks
        kinds = set(map(type, level))
        if list not in kinds:
            return str in kinds or bytes in kinds
        lists = level if len(kinds) == 1 else (item for item in level if type(item) is list)
        level = list(chain.from_iterable(lists))
    return False


def _to_bytes(name: str, array: Array) -> Array:
    if set(map(type, array.flat)) == {bytes}:
        return array.copy()
    result = np.empty(array.size, dtype=object)
    for index, item in enumerate(array.flat):
        if isinstance(item, bytes | bytearray | memoryview):
            result[index] = bytes(item)
        elif isinstance(item, str):
            try:
                result[index] = item.encode()
            except UnicodeEncodeError:
                _refuse(name, "valid Unicode", array, index, "Send binary data as bytes.")
        else:
            _refuse_item(name, "text or bytes", array, index)
    return result.reshape(array.shape)


def _to_numbers(name: str, array: Array, dtype: np.dtype[Any]) -> Array:
    """Checks that an object array holds only numbers, and makes floats if `dtype` is float."""
    for index, item in enumerate(array.flat):
        if not isinstance(item, numbers.Real | Decimal | np.bool_):
            _refuse_item(name, f"{dtype.name} numbers", array, index)
    if dtype.kind in "biu":
        return array  # compared as Python numbers, which are exact at any size
    return np.array([_to_float(item) for item in array.flat]).reshape(array.shape)


def _to_float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return np.inf if number > 0 else -np.inf


def _check_exact(name: str, value: Any, array: Array, dtype: np.dtype[Any]) -> None:
    """Refuse a whole number of up to 64 bits that the float type `dtype` would round."""
    sizes = np.abs(array, dtype=np.float64)
    large = np.flatnonzero((sizes >= 2.0 ** (np.finfo(dtype).nmant + 1)) & (sizes <= 2.0**64))
    if not large.size:
        return
    # `array` may be rounded already: NumPy makes floats of integers that share a list with floats.
    given = np.asarray(value, dtype=object)
    with np.errstate(over="ignore"):
        held = array.flat[large].astype(dtype).tolist()
    for index, item, rounded in zip(large, given.flat[large], held, strict=True):
        if item % 1 == 0 and int(item) != rounded:
            _refuse(
                name,
                f"whole numbers that {dtype.name} holds exactly",
                given,
                int(index),
                "The model computes with integers, but does not record its input's type. Declare "
                'it: x = keras.Input(shape, dtype="int64"); keras.Model(x, model(x)). '
                f"If rounding does no harm, convert the input to {dtype.name} first.",
            )


def _check_whole(name: str, array: Array, dtype: np.dtype[Any]) -> None:
    if np.can_cast(array.dtype, dtype) or not array.size:
        return
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if array.dtype.kind in "iu":
        good = (array >= low) & (array <= high)
    else:
        wide = array.astype(np.float64) if array.dtype.kind == "f" else array
        # A float this large may have been a different integer before it shared a list with floats.
        limit = EXACT_IN_FLOAT if array.dtype.kind == "f" else np.inf
        with np.errstate(invalid="ignore"):
            good = (wide >= low) & (wide <= high) & (abs(wide) < limit) & (wide % 1 == 0)
    if not np.all(good):
        wanted = "true or false" if dtype.kind == "b" else f"whole numbers that fit {dtype.name}"
        _refuse(name, wanted, array, int(np.argmin(good)), "Correct or round the value.")


def _refuse_id(
    name: str, ids: range, array: Array, index: int, inside: Array, where: str = ""
) -> NoReturn:
    advice = "Encode the input with the vocabulary that the model was trained with."
    wanted = f"ids from {max(ids.start, 0)} to {ids.stop - 1}{where}"
    _refuse(name, wanted, array, index, advice, inside)


def _refuse_item(name: str, wanted: str, array: Array, index: int) -> NoReturn:
    item = array.flat[index]
    if isinstance(item, list | tuple | np.ndarray):
        _refuse_ragged(name)
    missing = item is None or type(item).__name__ == "NAType"
    advice = "Fill in or drop missing (null) values." if missing else "Convert the value first."
    if isinstance(item, os.PathLike) or (isinstance(item, bytes) and array.ndim < 2):
        advice += (
            " If it is a picture, load the model with image_scale (--image-scale=...), and use "
            "the signature 'image'."
        )
    _refuse(name, wanted, array, index, advice)


def _refuse_ragged(name: str) -> NoReturn:
    raise InputError(
        f"Input {name!r} must be a rectangular array; got ragged rows of different lengths or "
        "depths. Pad or cut the rows to one shape."
    ) from None


def _refuse(
    name: str, wanted: str, array: Array, index: int, advice: str, fitting: Array | None = None
) -> NoReturn:
    item = array.item(index)
    shown = reprlib.repr(item.item() if isinstance(item, np.generic) else item)
    place: list[int] = []
    for size in reversed(array.shape):  # several times quicker than `np.unravel_index`
        index, position = divmod(index, size)
        place.insert(0, position)
    where = f" at {place}" if place else ""
    message = f"Input {name!r} must hold {wanted}; got {shown}{where}. {advice}"
    raise InputError(message, fitting=fitting) from None
