"""The bodies of TensorFlow Serving's REST `:predict` call.

A request has rows (`instances`, answered by `predictions`) or columns (`inputs`, answered by
`outputs`). This module finds the values of each input; the signature validates them.
"""

import functools
import json
import reprlib
import struct
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Self

import numpy as np
import orjson

from hornbill.core.rows import split
from hornbill.core.signature import Arrays, Signature
from hornbill.errors import InputError
from hornbill.protocol import hooked, json_bodies, json_numbers, json_tensors
from hornbill.protocol.limits import Limits, check_rows

_FORMS = '{"instances": [row, ...]} or {"inputs": tensors}'
_LISTS = (list, np.ndarray)


@dataclass(slots=True)
class PredictRequest:
    signature_name: str | None
    in_rows: bool
    values: Any

    def files(self) -> list[Any] | None:
        """The rows as files, if the first is a b64 object, bare or under any one name.

        Otherwise None.
        """
        rows = _bare(self.values)
        rows = rows if type(rows) is list else [rows]
        if rows and type(rows[0]) is dict and json_tensors.is_b64(_bare(rows[0])):
            return [_bare(row) for row in rows]
        return None

    def feed(self, signature: Signature) -> Any:
        """The input for `signature`: arrays or lists by name, or raw rows as they came."""
        if signature.any_input or signature.columns:
            return hooked.from_json(self.values)
        inputs = signature.inputs
        first = self.values[0] if self.in_rows else self.values
        if type(first) is not dict or json_tensors.is_b64(first):
            if len(inputs) != 1:
                raise InputError(
                    f"Signature {signature.name!r} has the inputs {list(inputs)}, but the values "
                    f"came without names. Send {'each row' if self.in_rows else 'the inputs'} "
                    "as an object with those keys."
                )
            feed = dict.fromkeys(inputs, self.values)
        elif self.in_rows:
            feed = _columns(self.values, signature)
        elif inputs.keys() <= first.keys():
            feed = {name: first[name] for name in inputs}  # TensorFlow Serving ignores the rest
        else:
            raise InputError(
                f'"inputs" must have the keys {list(inputs)}, but has {reprlib.repr(list(first))}.'
            )
        for name, spec in inputs.items():
            if spec.dtype.kind == "O":
                feed[name] = json_tensors.decode_strings(name, feed[name])
            elif not spec.exact:  # packing rounds integers
                feed[name] = json_numbers.packed(feed[name], spec.dtype)
        return feed


def _bare(value: Any) -> Any:
    is_named = type(value) is dict and len(value) == 1 and not json_tensors.is_b64(value)
    return next(iter(value.values())) if is_named else value


def _columns(rows: list[Any], signature: Signature) -> dict[str, Any]:
    names = signature.inputs.keys()
    for index, row in enumerate(rows):
        if type(row) is not dict or row.keys() != names:
            came = f"has {reprlib.repr(list(row))}" if type(row) is dict else "is not an object"
            raise InputError(
                f'Each row of "instances" must be an object with the keys {list(names)}, '
                f"but row {index} {came}."
            )
    return {name: [row[name] for row in rows] for name in names}


def decode_request(body: bytes, limits: Limits, plain: bool = False) -> PredictRequest:
    """Parse a `:predict` body. With `plain` it makes no arrays, so `1` and `1.0` stay distinct."""
    document = (json_bodies.read_plain if plain else json_bodies.read)(body, limits)
    if type(document) is not dict:
        raise InputError(f"Expected {_FORMS}, but got {reprlib.repr(document)}.")
    in_rows = "instances" in document
    if in_rows == ("inputs" in document):
        raise InputError(
            f"Expected either {_FORMS}, but got the keys {reprlib.repr(list(document))}."
        )
    values = document["instances" if in_rows else "inputs"]
    if in_rows and not (type(values) in _LISTS and len(values)):
        raise InputError(
            f'"instances" must be a list of one or more rows, but is {reprlib.repr(values)}.'
        )
    for column in values.values() if type(values) is dict else (values,):
        if type(column) in _LISTS:
            check_rows(len(column), limits)
    name = document.get("signature_name")
    if name is not None and type(name) is not str:
        raise InputError(f'"signature_name" must be a string, but is {reprlib.repr(name)}.')
    return PredictRequest(name or None, in_rows, values)


class TableDecoder:
    """Decodes bodies of the commonest form, flat `instances` and no other key, into one array.

    That takes a third of the time that `decode_request` and `feed` would.
    """

    def __init__(self, name: str, dtype: np.dtype[Any], width: int, max_rows: int) -> None:
        self._name, self._dtype, self._width, self._max_rows = name, dtype, width, max_rows
        self._pack = struct.Struct(f"{width}{dtype.char}").pack

    @classmethod
    def of(cls, signature: Signature, limits: Limits) -> Self | None:
        """A decoder, if the signature takes one matrix of plain numbers."""
        if len(signature.inputs) != 1 or signature.columns or limits.max_nesting < 3:
            return None
        [(name, spec)] = signature.inputs.items()
        width = spec.shape[1] if spec.shape and len(spec.shape) == 2 else None
        if not width or spec.exact or spec.dtype.char not in json_numbers.PACKABLE:
            return None
        return cls(name, spec.dtype, width, limits.max_rows)

    def decode(self, bodies: list[bytes]) -> tuple[Arrays, list[int]]:
        """The rows, and how many each body has. That is 0 for a body of any other form."""
        pack, packed, sizes = self._pack, [], []
        for body in bodies:
            size = 0
            # After the first bracket, a quote means texts or named columns.
            if len(body) < json_bodies.LARGE_BYTES and body.rfind(b'"') < body.find(b"["):
                try:
                    [(key, rows)] = orjson.loads(body).items()
                    if key == "instances" and len(rows) <= self._max_rows:
                        is_one = len(rows) == 1
                        packed.append(pack(*rows[0]) if is_one else b"".join(starmap(pack, rows)))
                        size = len(rows)
                except (
                    ValueError,
                    TypeError,
                    KeyError,
                    AttributeError,
                    OverflowError,
                    struct.error,
                ):
                    pass
            sizes.append(size)
        table = np.ndarray((sum(sizes), self._width), self._dtype, b"".join(packed))
        return {self._name: table}, sizes


def encode_request(feed: Arrays, signature_name: str | None = None) -> bytes:
    """A request for `feed`: in rows, the more familiar form, where it has rows."""
    head = b'"signature_name":%b,' % _quote(signature_name) if signature_name else b""
    if _row_count(feed):
        return b'{%b"instances":%b}' % (head, _dumps_rows(feed))
    return b'{%b"inputs":%b}' % (head, _dumps_columns(feed))


def encode_row(row: dict[str, Any], signature_name: str | None = None) -> bytes:
    """A request for one row of raw columns, spaced for people to read."""
    named = {"signature_name": signature_name} if signature_name else {}
    return json.dumps({**named, "instances": [row]}).encode()


def encode_values(rows: list[Any], in_rows: bool) -> bytes:
    """The reply of a signature whose output rows are any values."""
    return b'{"%b":%b}' % (b"predictions" if in_rows else b"outputs", hooked.to_json(rows))


def encode_reply(outputs: Arrays, in_rows: bool) -> bytes:
    if not in_rows:
        return b'{"outputs":%b}' % _dumps_columns(outputs)
    if _row_count(outputs) is None:
        shapes = {name: tensor.shape for name, tensor in outputs.items()}
        raise InputError(
            f'"instances" is answered row by row, but outputs of the shapes {shapes} do not '
            'split into rows. Send "inputs" instead.'
        )
    return b'{"predictions":%b}' % _dumps_rows(outputs)


def encode_replies(outputs: Arrays, sizes: list[int]) -> list[bytes]:
    """The replies to requests for so many `instances` each, which have been answered together."""
    if len(outputs) == 1:
        [(name, tensor)] = outputs.items()
        if tensor.ndim == 2 and len(tensor) == len(sizes) and not tensor.dtype.hasobject:
            rows = json_tensors.dumps(name, tensor)[2:-2].split(b"],[")
            return [b'{"predictions":[[%b]]}' % row for row in rows]
    return [encode_reply(part, True) for part in split(outputs, sizes)]


def _row_count(tensors: Arrays) -> int | None:
    """The length of the first axis, if all have one and the same."""
    count = None
    for tensor in tensors.values():
        if not tensor.ndim or count not in (None, len(tensor)):
            return None
        count = len(tensor)
    return count


def _dumps_columns(tensors: Arrays) -> bytes:
    if len(tensors) == 1:
        [(name, tensor)] = tensors.items()
        return json_tensors.dumps(name, tensor)
    fields = (_quote(name) + b":" + json_tensors.dumps(name, t) for name, t in tensors.items())
    return b"{%b}" % b",".join(fields)


def _dumps_rows(tensors: Arrays) -> bytes:
    if len(tensors) == 1:
        return _dumps_columns(tensors)
    columns = []
    for name, tensor in tensors.items():
        key = _quote(name) + b":"
        columns.append([key + json_tensors.dumps(name, tensor[i, ...]) for i in range(len(tensor))])
    return b"[%b]" % b",".join(b"{%b}" % b",".join(row) for row in zip(*columns, strict=True))


@functools.lru_cache(256)
def _quote(text: str) -> bytes:
    return json.dumps(text).encode()
