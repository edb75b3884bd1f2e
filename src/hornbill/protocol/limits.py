"""How much one request may hold. Each limit is a flag of `hornbill serve`, of the same name."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from hornbill.errors import InputError

MB = 1 << 20
VALUE_BYTES = 32
"""About what a number costs as a Python object in a list."""
OBJECT_BYTES = 56
"""About what a string or a list costs, before its contents."""
_LEAST_TENSOR_BYTES = 1024


class TooLargeError(InputError):
    """A request is past a limit: 413, or RESOURCE_EXHAUSTED. The message names the flag."""


@dataclass(frozen=True, slots=True)
class Limits:
    max_body_mb: int = 128
    """The size of a body, both as sent and once decompressed.

    32 pictures of 224 by 224 pixels are 96 MB of JSON.
    """
    max_tensor_mb: int = 256
    """All of a request's tensors, at the size that their shapes claim.

    A tensor counts for at least 1 KiB, a string for 56 bytes more than its own, and a JSON value
    for 32, or 8 in a plain array.
    """
    max_rows: int = 1_000_000
    max_nesting: int = 64
    """The depth of lists and objects in JSON."""


class Allowance:
    """Counts one request's bytes against `max_tensor_mb`, and raises TooLargeError beyond it."""

    __slots__ = ("limits", "taken")

    def __init__(self, limits: Limits) -> None:
        self.limits, self.taken = limits, 0

    def take(self, size: int, what: str) -> None:
        """Count `size` bytes, before they are allocated."""
        self.taken += size
        if self.taken > self.limits.max_tensor_mb * MB:
            self._refuse(what)

    def take_tensor(self, name: str, shape: Sequence[int], size: int) -> None:
        if shape:
            check_rows(shape[0], self.limits)
        self.taken += size if size > _LEAST_TENSOR_BYTES else _LEAST_TENSOR_BYTES
        if self.taken > self.limits.max_tensor_mb * MB:
            self._refuse(f"{name!r:.80} of shape {list(shape)!s:.200}")

    def _refuse(self, what: str) -> NoReturn:
        raise TooLargeError(
            f"A request's tensors may hold {self.limits.max_tensor_mb} MB; with {what}, these need "
            "more. Send fewer rows at a time, or raise --max_tensor_mb."
        )


def check_rows(count: int, limits: Limits) -> None:
    if count > limits.max_rows:
        raise TooLargeError(
            f"A request may hold {limits.max_rows:,} rows; got {count:,}. Send fewer rows at a "
            "time, or raise --max_rows."
        )


def claimed_bytes(shape: Sequence[int], dtype: np.dtype[Any]) -> int:
    """The memory that a tensor of this shape is charged for.

    A size of zero counts as one, since a model or a hook may still loop over the other axes.
    """
    size = math.prod(shape)
    if size and not dtype.hasobject:
        return size * dtype.itemsize
    return math.prod(filter(None, shape)) * OBJECT_BYTES
