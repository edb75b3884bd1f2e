"""Quick ways from JSON's lists of numbers to arrays.

They refuse no value. Where anything is unusual they give up, and `to_array` says what is wrong.
"""

import math
import struct
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import simdjson

from hornbill.core.values import EXACT_IN_FLOAT, MAX_RANK, Array
from hornbill.protocol.limits import Allowance

PIECE_BYTES = 96 * 1024
"""How much text one call into C gets. This much fits the CPU's cache, and soon frees the GIL."""
PACKABLE = "fdbBhHiIlLqQ"
"""The types that `struct` and NumPy spell alike."""

_NOT_OUTLINE = b"0123456789+-.eE \t\r\n"


def packed(values: Any, dtype: np.dtype[Any]) -> Any:
    """Pack nested lists into an array of `dtype`, or return them unchanged if they do not fit."""
    if type(values) is not list or dtype.char not in PACKABLE:
        return values
    flat, shape = values, [len(values)]
    while flat and type(flat[0]) is list and len(shape) < MAX_RANK:
        shape.append(len(flat[0]))
        if len(flat) == 1:
            flat = flat[0]
        elif set(map(type, flat)) == {list} and len(set(map(len, flat))) == 1:
            flat = list(chain.from_iterable(flat))
        else:
            return values
    try:  # unlike NumPy, struct takes no text or null, and no fraction or overflow for an integer
        return np.ndarray(shape, dtype, struct.pack(f"{len(flat)}{dtype.char}", *flat))
    except (struct.error, TypeError, OverflowError):
        return values


def parse(
    text: bytes, start: int, end: int, parser: simdjson.Parser, allowance: Allowance
) -> Array | None:
    """The numbers of the list in `text[start:end]`, as exact as NumPy would have read them.

    simdjson checks the syntax but flattens any nesting, so the shape is read from the outline: the
    brackets and commas alone. Each place in a regular outline holds one number or none, and the
    count of numbers shows which.
    """
    parts, outlines, depth = [], [], 0
    for piece in _pieces(text, start, end):
        outline = piece.translate(None, _NOT_OUTLINE)
        marks, opened = np.frombuffer(outline, np.uint8), depth
        depth += int(np.count_nonzero(marks == ord("[")) - np.count_nonzero(marks == ord("]")))
        if not 0 <= depth <= MAX_RANK:
            return None
        part = _numbers(b"".join([b"[" * opened, piece, b"]" * depth]), parser)
        if part is None or not part.size:
            return None
        allowance.take(8 * part.size, "these JSON numbers, at 8 bytes each")
        parts.append(part)
        outlines.append(outline)
    shape = _shape(b",".join(outlines))
    if not shape or math.prod(shape) != sum(map(len, parts)):
        return None
    array = np.concatenate(parts).reshape(shape)
    # So large a float may have been an integer, which only the text still tells exactly.
    rounded = array.dtype.kind == "f" and max(-array.min(), array.max()) >= EXACT_IN_FLOAT
    return None if rounded else array


def _pieces(text: bytes, start: int, end: int) -> Iterator[bytes]:
    """Split the text at commas into pieces of up to `PIECE_BYTES`, without those commas.

    If a longer stretch has no comma, the last piece is empty, and the caller gives up.
    """
    while end - start > PIECE_BYTES:
        comma = text.rfind(b",", start, start + PIECE_BYTES)
        if comma < 0:
            yield b""
            return
        yield text[start:comma]
        start = comma + 1
    yield text[start:end]


def _numbers(piece: bytes, parser: simdjson.Parser) -> Array | None:
    whole = b"." not in piece and b"e" not in piece and b"E" not in piece
    try:
        values = parser.parse(piece)
        if not isinstance(values, simdjson.Array):
            return None
        if whole:
            return np.frombuffer(values.as_buffer(of_type="i"), np.int64)
        return np.frombuffer(values.as_buffer(of_type="d"), np.float64)
    except (ValueError, TypeError, RuntimeError):
        return None


def _shape(outline: bytes) -> list[int] | None:
    """The shape that an outline of brackets and commas describes, or None if it is ragged."""
    head = outline[: MAX_RANK + 1]
    rank = len(head) - len(head.lstrip(b"["))
    shape, inner = [], b""
    for depth in reversed(range(rank)):
        step = len(inner) + 1  # each item is followed by a comma, and the last by a bracket
        size = outline[depth + step :: step].find(b"]") + 1
        shape.append(size)
        inner = b"[%b%b]" % ((inner + b",") * (size - 1), inner)
    return shape[::-1] if rank <= MAX_RANK and inner == outline else None
