"""`tf.image.resize` without antialiasing, in NumPy.

Along one axis, each new pixel is a weighted sum of a few old ones, its taps. Positions are worked
out in float32, as TensorFlow's are, so that both round to the same taps.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Protocol

import numpy as np

from hornbill.core.signature import Array

_Taps = tuple[Array, Array]
"""Old positions and their weights, each of shape (taps, new size)."""

_CUBIC_TABLE = 1024
_BAND_VALUES = 1 << 16


class Pixels(Protocol):
    """As much of an array of (height, width, channels) as `resize` needs."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def take(self, rows: Array, /, axis: int) -> Array: ...


def rows_taken(old_height: int, height: int, method: str) -> int:
    """How many rows `resize` takes from its pixels, counting a row each time."""
    return _taps(method, old_height, height)[0].size


def resize(
    pixels: Pixels, height: int, width: int, method: str, channels: tuple[int, ...] | None = None
) -> Array:
    """An array of (height, width, channels) in float32, from one of any size and type.

    `channels` are the numbers of those to keep, in their new order. The default is all of them.
    """
    old_height, old_width, depth = pixels.shape
    channels = channels or tuple(range(depth))
    rows, row_weights = _taps(method, old_height, height)
    used, columns, column_weights = _taps_in_a_line(method, old_width, width, depth, channels)
    resized = np.empty((height, width * len(channels)), np.float32)
    # A band at a time stays in the processor's cache, and needs no fresh memory from the system.
    line = (old_width if used is None else len(used)) * depth
    step = max(1, _BAND_VALUES // max(len(rows) * line, columns.size))
    with np.errstate():  # it restores the size of the buffer too
        np.setbufsize(16)  # or NumPy would copy short lines and their weights into a long one
        for start in range(0, height, step):
            band = slice(start, start + step)
            lines = pixels.take(rows[:, band], axis=0)
            if used is not None:
                lines = lines.take(used, axis=2, mode="wrap")  # the quickest mode
            # Channels are folded into the width, since NumPy is slow along an axis of three.
            lines = lines.reshape(len(rows), -1, line).astype(np.float32)
            lines *= row_weights[:, band, np.newaxis]
            taken = _sum(lines, lines[0]).take(columns, axis=1, mode="wrap")
            taken *= column_weights
            _sum(taken.swapaxes(0, 1), resized[band])
    return resized.reshape(height, width, -1)


def _sum(terms: Array, out: Array) -> Array:
    """The sum of two or more terms, without the copy of the first that `np.sum` starts with."""
    np.add(terms[0], terms[1], out)
    for number in range(2, len(terms)):
        out += terms[number]
    return out


@lru_cache(32)
def _taps(method: str, old: int, new: int) -> _Taps:
    places, weights = _METHODS[method](np.float32(old) / np.float32(new), new)
    if method in ("bicubic", "lanczos3", "lanczos5"):  # the others repeat the edge instead
        weights = weights * ((places >= 0) & (places < old))
        weights /= weights.sum(axis=0)
    return places.clip(0, old - 1).astype(np.intp), weights.astype(np.float32)


@lru_cache(32)
def _taps_in_a_line(
    method: str, old: int, new: int, depth: int, channels: tuple[int, ...]
) -> tuple[Array | None, Array, Array]:
    """The columns to cut a line down to, if most have no tap, and each value's taps in the rest."""
    places, weights = _taps(method, old, new)
    used = None
    if places.size <= old // 2:
        used, places = places.ravel(), np.arange(places.size).reshape(places.shape)
    each = places[..., np.newaxis] * depth + channels
    return used, each.reshape(len(places), -1), weights.repeat(len(channels), axis=1)


def _centres(ratio: np.float32, new: int) -> Array:
    return (np.arange(new, dtype=np.float32) + 0.5) * ratio - 0.5


def _around(centres: Array, radius: int) -> Array:
    places: Array = np.floor(centres) + np.arange(1 - radius, radius + 1)[:, np.newaxis]
    return places


def _bilinear(ratio: np.float32, new: int) -> _Taps:
    centres = _centres(ratio, new)
    places = _around(centres, 1)
    return places, 1 - abs(places - centres)


def _bicubic(ratio: np.float32, new: int) -> _Taps:
    """Keys's kernel, which TensorFlow reads from a table."""
    centres = _centres(ratio, new)
    places = _around(centres, 2)
    x = np.rint(abs(places - centres) * _CUBIC_TABLE) / _CUBIC_TABLE
    near, far = (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
    return places, np.where(x <= 1, near, far)


def _lanczos(radius: int, ratio: np.float32, new: int) -> _Taps:
    centres = _centres(ratio, new)
    places = _around(centres, radius)
    return places, np.sinc(places - centres) * np.sinc((places - centres) / radius)


def _area(ratio: np.float32, new: int) -> _Taps:
    edges = np.arange(new + 1, dtype=np.float32) * ratio
    places = np.floor(edges[:-1]) + np.arange(int(np.ceil(ratio)) + 1)[:, np.newaxis]
    covered = np.minimum(places + 1, edges[1:]) - np.maximum(places, edges[:-1])
    within_one = (places < edges[:-1]) & (places + 1 > edges[1:])  # exact, though its edges round
    return places, np.where(within_one, 1, covered.clip(0) / ratio)


_METHODS: dict[str, Callable[[np.float32, int], _Taps]] = {
    "bilinear": _bilinear,
    "bicubic": _bicubic,
    "area": _area,
    "lanczos3": partial(_lanczos, 3),
    "lanczos5": partial(_lanczos, 5),
}
