"""`.keras` and `.h5` files of Keras 3 and tf.keras 2, each opened by its own generation."""

import importlib
import json
import zipfile
from pathlib import Path

import h5py

from hornbill.errors import ModelError
from hornbill.options import Options
from hornbill.sources import Source
from hornbill.tf.readers.reading import Reading
from hornbill.tf.saving import save_keras


def read(found: Source, options: Options, folder: Path) -> Reading:
    source = found.path
    if h5py.is_hdf5(source):
        with h5py.File(source) as file:
            kind, version, config = "h5", file.attrs["keras_version"], file.attrs["model_config"]
    else:
        with zipfile.ZipFile(source) as archive:
            kind, config = "keras", archive.read("config.json")
            version = json.loads(archive.read("metadata.json"))["keras_version"]
    version = version.decode() if isinstance(version, bytes) else version
    json.loads(config, object_hook=_refuse_code)
    keras = importlib.import_module("keras" if version.startswith("3") else "tf_keras")
    link = folder.with_name(f"source.{kind}")  # Keras tells a format by its extension
    link.symlink_to(source)
    model = keras.models.load_model(link, compile=False)
    link.unlink()
    for layer in model._flatten_layers():
        if vars(layer).get("stateful") or vars(layer).get("_stateful"):
            layer.stateful = False  # every call starts from the initial state
        if "recurrent_dropout" in vars(layer) and '"training": true' not in str(config):
            layer.dropout = layer.recurrent_dropout = 0.0  # Keras 3 draws masks that it won't use
    return Reading(f"Keras .{kind}", f"Keras {version}", save_keras(model, folder))


def _refuse_code(item: dict[str, object]) -> dict[str, object]:
    if item.get("class_name") == "Lambda":
        raise ModelError(
            "Hornbill runs no code from a model file, and this one has a Lambda layer. "
            "Export it as a SavedModel, and load that."
        )
    return item
