"""TensorFlow Serving's dialect of JSON, and tensors in it.

It differs from the standard in having bare `NaN`, `Infinity` and `Inf`, any bytes in a string,
a byte-order mark before the document, any text after it, and `{"b64": "..."}` for binary strings.
"""

import base64
import json
import re
import reprlib
from codecs import BOM_UTF8
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from hornbill.core.values import MAX_RANK, Array
from hornbill.errors import InputError

# Strings are matched so as to be skipped; an unclosed one matches too, which keeps this linear.
_STRING_OR_INF = re.compile(r'"(?:[^"\\]++|\\.)*+"?|Inf\b', re.DOTALL)
_DIALECT = json.JSONDecoder()
# Other threads get a turn only in Python code, and on a long text the C parser would run for
# seconds. So this one calls Python for each number.
_YIELDING = json.JSONDecoder(parse_float=lambda text: float(text), parse_int=lambda text: int(text))
_LONG_CHARACTERS = 32 * 1024
_NON_FINITE = np.array([b"NaN", b"Infinity", b"-Infinity"], object)


def loads(body: bytes) -> Any:
    """Parse the first JSON value in `body`, ignoring any text after it. Raises InputError."""
    body = body.removeprefix(BOM_UTF8)
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        return _loads_dialect(body)  # orjson is quick, but reads the standard only


def _loads_dialect(body: bytes) -> Any:
    text = body.decode(errors="surrogateescape").lstrip()
    if "Inf" in text:
        text = _STRING_OR_INF.sub(lambda m: "Infinity" if m[0] == "Inf" else m[0], text)
    try:
        return (_DIALECT if len(text) < _LONG_CHARACTERS else _YIELDING).raw_decode(text)[0]
    except RecursionError:
        raise InputError("The JSON is nested far deeper than any tensor can be.") from None
    except ValueError as error:
        raise InputError(f"Expected JSON, but the body does not parse. {error}.") from None


def is_b64(value: Any) -> bool:
    return type(value) is dict and len(value) == 1 and type(value.get("b64")) is str


def decode_strings(name: str, value: Any, depth: int = 0) -> Any:
    """`value` with each string and b64 object in it turned into bytes, and the rest as it came."""
    if type(value) is list:
        if depth == MAX_RANK:
            raise InputError(f"Input {name!r:.80} is nested more than {MAX_RANK} lists deep.")
        return [decode_strings(name, item, depth + 1) for item in value]
    try:
        if type(value) is str:
            return value.encode(errors="surrogateescape")
        if is_b64(value):
            # TensorFlow Serving asks for no padding, and allows the line breaks of MIME.
            text = value["b64"].encode().translate(None, b" \t\r\n\v\f").rstrip(b"=")
            return base64.b64decode(text + b"=" * (-len(text) % 4), validate=True)
    except ValueError as error:
        raise InputError(
            f'Input {name!r:.80} takes Unicode text, or {{"b64": "..."}} in the standard base64 '
            f"alphabet, but got {reprlib.repr(value)}: {error}."
        ) from None
    return value


def dumps(name: str, tensor: Array, binary: bool = False) -> bytes:
    """A tensor as JSON. Floats stay floats, in the fewest digits that read back the same.

    Strings are in base64 if they are `binary`, or if their name ends in `_bytes`.
    """
    kind = tensor.dtype.kind
    if kind == "O":
        return _dumps_strings(tensor, binary or name.endswith("_bytes"))
    if kind == "c":
        raise InputError(f"Output {name!r} holds complex numbers, which JSON cannot carry.")
    if kind == "V":  # bfloat16 and its kin, which float32 holds exactly
        tensor = tensor.astype(np.float32)
    if kind in "iu" and not tensor.ndim:  # orjson refuses ONNX Runtime's scalar type, longlong
        return b"%d" % tensor.item()
    # orjson takes only contiguous arrays, and a scalar only as a NumPy number.
    plain = np.ascontiguousarray(tensor) if tensor.ndim else tensor[()]
    text = orjson.dumps(plain, option=orjson.OPT_SERIALIZE_NUMPY)
    return _spell_non_finite(text, tensor) if b"n" in text else text


def _spell_non_finite(text: bytes, tensor: Array) -> bytes:
    """Put back the values that orjson wrote as `null`."""
    lost = tensor[~np.isfinite(tensor)]
    words = _NON_FINITE[(lost == np.inf) + 2 * (lost == -np.inf)]
    return text.replace(b"null", b"%b") % tuple(words)


def _dumps_strings(tensor: Array, binary: bool) -> bytes:
    def spell(value: bytes) -> str | dict[str, str]:
        if binary:
            return {"b64": base64.b64encode(value).decode()}
        return value.decode(errors="surrogateescape")

    values = tensor.tolist()
    with suppress(orjson.JSONEncodeError):  # orjson is quicker, but cannot escape what is not ASCII
        if (text := orjson.dumps(values, default=spell)).isascii():
            return text
    return json.dumps(values, default=spell, separators=(",", ":")).encode()
