"""What a trace of a model depends on, besides the values of its variables."""

import re
from functools import lru_cache
from typing import Any

import numpy as np
import tensorflow as tf

# What compiling, training and calling leave on a model or a layer.
_BOOKKEEPING = re.compile(
    r"_(?!dtype_policy$).*|\w*(optimizer|trainable)|\w+_function|stop_\w+|compiled\w*|history|loss"
    r"|steps_per_execution|built|input_spec|supports_masking|inputs|outputs|(in|out)put_names"
)
_SCALARS = (bool, int, float, str, type(None))


class Layout:
    """A model's layers, their weights, and their settings, such as an activation or a vocabulary.

    It also keeps those objects alive, since a trace may use a table that the model has replaced.
    """

    def __init__(self, model: Any) -> None:
        self.weights = list(model.weights)
        self._parts = list(self.weights)
        for layer in model._flatten_layers():
            attributes = vars(layer)
            self._parts.append(layer)
            for value in map(attributes.get, _settings(tuple(attributes))):
                self._parts += value if isinstance(value, list | tuple) else [value]

    def matches(self, other: "Layout") -> bool:
        return len(self._parts) == len(other._parts) and all(
            ours is theirs or _equal(ours, theirs)
            for ours, theirs in zip(self._parts, other._parts, strict=True)
        )


@lru_cache(maxsize=1024)
def _settings(names: tuple[str, ...]) -> list[str]:
    return sorted(name for name in names if not _BOOKKEEPING.fullmatch(name))


def _equal(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, _SCALARS):
        return type(ours) is type(theirs) and bool(ours == theirs)
    if isinstance(ours, tf.Tensor) and isinstance(theirs, tf.Tensor):
        # A layer may keep a symbolic tensor from its last call, which no later trace can use.
        symbolic = [tf.is_symbolic_tensor(tensor) for tensor in (ours, theirs)]
        return all(symbolic) if any(symbolic) else np.array_equal(ours, theirs)
    return False
