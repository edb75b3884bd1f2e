"""HDF5 files: a whole model, or weights alone."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hornbill.tf.era import Era
from hornbill.tf.readers.keras_files.saved import LayerWeights, Saved


def read_model(path: Path) -> Saved:
    with h5py.File(path) as file:
        weights = layer_weights(file.get("model_weights", file))
        era = era_of(file.attrs.get("keras_version"), file.attrs.get("backend"), weights)
        return Saved("Keras HDF5", era, json.loads(file.attrs["model_config"]), weights)


def era_of(version: Any, backend: Any, weights: LayerWeights) -> Era:
    """Keras 1 names no backend, but TensorFlow's weight names end in `:0` and Theano's don't."""
    names = [name for arrays in weights.values() for name in arrays]
    guess = "theano" if names and not any(name.endswith(":0") for name in names) else "tensorflow"
    era = Era.of(_text(version or "1.0"))
    return Era.of(
        _text(version or "1.0"), _text(backend or (guess if era.keras < (2,) else era.backend))
    )


def layer_weights(group: Any) -> LayerWeights:
    return {
        layer: {
            name: np.asarray(group[layer][name]) for name in _names(group[layer], "weight_names")
        }
        for layer in _names(group, "layer_names")
    }


def _names(group: Any, key: str) -> list[str]:
    return [_text(name) for name in group.attrs[key]]


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
