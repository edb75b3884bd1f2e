"""The Open Inference Protocol (KServe V2): what its REST and gRPC forms have in common."""

import functools
import math
import reprlib
from collections.abc import Iterable, Sequence
from importlib import metadata
from typing import Any

import numpy as np

from hornbill.errors import InputError
from hornbill.protocol.tensors import MOST_BYTES
from hornbill.signature import Array, Arrays, Signature, TensorSpec
from hornbill.values import to_array

SIGNATURE_PARAMETER = "signature_name"
"""The protocol has no signatures, so a request names one among its `parameters`."""

DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    **{f"UINT{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "BYTES": np.dtype(object),
}
_DATATYPES = {dtype: datatype for datatype, dtype in DTYPES.items()}


def datatype_of(name: str, dtype: np.dtype[Any]) -> str:
    if dtype not in _DATATYPES:
        raise InputError(f"Tensor {name!r} holds {dtype}, which V2 cannot carry. Use Predict.")
    return _DATATYPES[dtype]


def from_values(name: str, datatype: str, shape: Sequence[int], values: Any) -> Array:
    """The tensor whose values, flat or nested, are in row-major order. Raises InputError."""
    dtype, size = _declared(name, datatype, shape)
    array = to_array(name, values, dtype)
    if array.size != size:
        raise _wrong_size(name, shape, f"{size} values", array.size)
    if array.ndim > 1 and size and array.shape != tuple(shape):
        raise _wrong_size(name, shape, "flat data, or data nested alike", list(array.shape))
    return array.reshape(shape)


def from_raw(name: str, datatype: str, shape: Sequence[int], raw: bytes) -> Array:
    """The tensor in `raw`: little-endian numbers, or strings that each follow their length."""
    dtype, size = _declared(name, datatype, shape)
    if dtype.hasobject:
        return from_values(name, datatype, shape, _split_strings(name, raw))
    if len(raw) != size * dtype.itemsize:
        raise _wrong_size(name, shape, f"{size * dtype.itemsize} bytes of {datatype}", len(raw))
    values = np.frombuffer(raw, np.uint8 if dtype.kind == "b" else dtype)
    return values.astype(dtype, copy=False).reshape(shape)


def to_raw(array: Array) -> bytes:
    if array.dtype.hasobject:
        return b"".join(len(item).to_bytes(4, "little") + item for item in array.flat)
    return array.tobytes()


def select(outputs: Arrays, names: Sequence[str]) -> Arrays:
    """The outputs that a request lists, in its order. Listing none means all."""
    chosen = {name: outputs[name] for name in names if name in outputs}
    if len(chosen) != len(names):
        raise InputError(
            f"The outputs are {list(outputs)}; got {reprlib.repr(list(names))}. "
            "Ask for each at most once."
        )
    return chosen or outputs


@functools.cache
def server_metadata() -> dict[str, Any]:
    """As JSON, which is also the keywords of a ServerMetadataResponse."""
    version = metadata.version("hornbill")
    return {"name": "hornbill", "version": version, "extensions": ["binary_tensor_data"]}


def model_metadata(name: str, versions: Iterable[int], signature: Signature) -> dict[str, Any]:
    """As JSON, which is also the keywords of a ModelMetadataResponse."""
    return {
        "name": name,
        "versions": [str(version) for version in sorted(versions)],
        "platform": "tensorflow_savedmodel",
        "inputs": [_tensor_metadata(*item) for item in signature.inputs.items()],
        "outputs": [_tensor_metadata(*item) for item in signature.outputs.items()],
    }


def _tensor_metadata(name: str, spec: TensorSpec) -> dict[str, Any]:
    sizes = (None,) if spec.shape is None else spec.shape  # V2 has no word for an unknown rank
    shape = [-1 if size is None else size for size in sizes]
    return {"name": name, "datatype": datatype_of(name, spec.dtype), "shape": shape}


def _declared(name: str, datatype: str, shape: Sequence[int]) -> tuple[np.dtype[Any], int]:
    if datatype not in DTYPES:
        raise InputError(
            f"Input {name!r:.80} must have one of the datatypes {', '.join(DTYPES)}; "
            f"got {datatype!r:.80}."
        )
    if len(shape) > 32 or not all(type(size) is int and size >= 0 for size in shape):
        raise InputError(
            f"Input {name!r:.80} must have a shape of up to 32 whole sizes, none negative; "
            f"got {reprlib.repr(list(shape))}."
        )
    dtype = DTYPES[datatype]
    if math.prod(filter(None, shape)) * dtype.itemsize > MOST_BYTES:
        raise InputError(
            f"Input {name!r:.80} may hold {MOST_BYTES:,} bytes; its shape {list(shape)!s:.200} "
            "needs more. Send fewer rows at a time."
        )
    return dtype, math.prod(shape)


def _split_strings(name: str, raw: bytes) -> list[bytes]:
    strings, end = [], 0
    while end < len(raw):
        start = end + 4
        end = start + int.from_bytes(raw[end:start], "little")
        strings.append(raw[start:end])
    if end != len(raw):
        raise InputError(
            f"Input {name!r:.80} must be strings that each follow a 4-byte length; "
            "its last one is cut short."
        )
    return strings


def _wrong_size(name: str, shape: Sequence[int], wanted: str, came: object) -> InputError:
    return InputError(
        f"Input {name!r:.80} of shape {list(shape)} needs {wanted}; got {came}. "
        "Correct the shape or the data."
    )
