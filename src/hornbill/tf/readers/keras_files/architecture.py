"""An architecture in JSON or YAML, with its weights in a second file."""

import json
from pathlib import Path

import h5py
import yaml

from hornbill.tf.readers.keras_files import hdf5
from hornbill.tf.readers.keras_files.saved import Saved


def read_model(path: Path, weights: Path | None, trust: bool) -> Saved:
    try:
        config = json.loads(path.read_bytes())
    except ValueError:
        config = yaml.safe_load(path.read_text().replace("!!python/tuple", ""))
    with h5py.File(weights) as file:
        arrays = hdf5.layer_weights(file)
        era = hdf5.era_of(
            config.get("keras_version"),
            config.get("backend") or hdf5.attribute(file, "backend"),
            arrays,
        )
    return Saved("Keras architecture and weights", era, config, arrays)
