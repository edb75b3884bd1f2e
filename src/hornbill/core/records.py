"""Reads dataclasses from JSON, refusing any field or value that this release does not know.

A later release may store something that changes the model's answers, so nothing is ignored.
"""

from dataclasses import asdict, fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin

import numpy as np

from hornbill.errors import ModelError

_DTYPES = [np.dtype(code).name for code in "?bBhHiIqQefdFDO"]


def unknown(what: str) -> ModelError:
    """The error for an unknown item in a model's files. `what` reads like "the setting 'x'"."""
    return ModelError(
        f"This model has {what}, which this Hornbill does not know, and its answers may depend on "
        "that. Upgrade Hornbill. If no later release wrote the model, it is damaged: export it "
        "again."
    )


def as_dict(record: Any) -> dict[str, Any]:
    """A dataclass as a dict to store. `column_ids` is written only where an input has some."""
    return asdict(
        record, dict_factory=lambda items: {k: v for k, v in items if k != "column_ids" or v}
    )


def to_json(value: np.dtype[Any] | range) -> object:
    """Converts a dtype or a range for `json.dumps`, which cannot write them by itself."""
    return [value.start, value.stop] if isinstance(value, range) else value.name


def from_json(kind: Any, value: Any, place: str) -> Any:
    """Converts parsed JSON to the type annotation `kind`. `place` names the value in an error.

    Raises ModelError for what does not fit, and TypeError if a field with no default is missing.
    """
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if kind is Any or type(value) is kind:
        return value
    if origin is UnionType:  # always `X | None`
        return None if value is None else from_json(parts[0], value, place)
    match value:
        case dict() if is_dataclass(origin):
            kinds = {field.name: field.type for field in fields(kind)}
            if others := sorted(value.keys() - kinds):
                raise unknown(f"{', '.join(map(repr, others)):.200} in {place}")
            return kind(**{k: from_json(kinds[k], v, f"{place}/{k}") for k, v in value.items()})
        case dict() if origin is dict:
            return {k: from_json(parts[1], v, f"{place}/{k:.80}") for k, v in value.items()}
        case list() if origin is tuple and parts[-1] is ...:
            return tuple(from_json(parts[0], item, place) for item in value)
        case list() if origin is tuple and len(value) == len(parts):
            return tuple(from_json(*pair, place) for pair in zip(parts, value, strict=True))
        case [int(start), int(stop)] if origin is range:
            return range(start, stop)
        case str() if origin is np.dtype and value in _DTYPES:
            return np.dtype(value)
    raise unknown(f"the value {value!r:.80} in {place}")
