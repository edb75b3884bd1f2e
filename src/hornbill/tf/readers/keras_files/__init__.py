"""Keras files of every age: container -> `Saved` -> rewrites -> vetting -> model -> SavedModel.

Keras 3 builds its own files, and tf.keras builds all older ones. Each is imported when needed.
"""

import importlib
from pathlib import Path
from typing import Any

from hornbill.errors import HornbillError, ModelError
from hornbill.options import Options
from hornbill.sources import Kind, Source
from hornbill.tf.readers.keras_files import architecture, archive, custom, hdf5, store, vetting
from hornbill.tf.readers.keras_files.saved import Saved, Store
from hornbill.tf.readers.reading import Reading
from hornbill.tf.saving import save_keras

__all__ = ["open_model", "read"]


def read(source: Source, options: Options, folder: Path) -> Reading:
    model, saved = open_model(source, options)
    return Reading(saved.format, str(saved.era), save_keras(model, folder))


def open_model(source: Source, options: Options) -> tuple[Any, Saved]:
    """A Keras model that answers as it did when saved, and the contents that it was built from."""
    try:
        saved = _rewritten(_contents(source, options))
        model = _build(saved, options)
    except (HornbillError, MemoryError):
        raise
    except Exception as error:
        raise _explained(error, source.path) from error
    forget_state(model)
    _skip_unused_dropout(model, saved)
    return model, saved


def forget_state(model: Any) -> None:
    """Make every call start from the initial state, so that callers can't leak into each other."""
    for layer in model._flatten_layers():
        if vars(layer).get("stateful") or vars(layer).get("_stateful"):
            layer.stateful = False


def _contents(source: Source, options: Options) -> Saved:
    if source.kind is Kind.ARCHITECTURE:
        return architecture.read_model(
            source.path, options.weights or source.weights, options.trust
        )
    container = archive if source.kind is Kind.KERAS else hdf5
    saved: Saved = container.read_model(source.path, options.trust)
    return saved


def _rewritten(saved: Saved) -> Saved:
    if saved.era.keras >= (2, 2) and saved.era.backend != "theano":
        return saved
    from hornbill.tf.readers.keras_files import keras1

    if saved.era.keras < (2, 2):
        saved = keras1.upgrade(saved)
    return keras1.from_theano(saved) if saved.era.backend == "theano" else saved


def _build(saved: Saved, options: Options) -> Any:
    modern = saved.era.keras >= (3,)
    keras = importlib.import_module("keras" if modern else "tf_keras")
    builder = importlib.import_module(f"{__name__}.{'keras3' if modern else 'keras2'}")
    objects = custom.load(options.custom_objects, keras, saved.era)
    saved = vetting.vet(saved, keras, builder.OBJECTS, objects, options.trust)
    model = builder.build(saved, objects, options.trust)
    if isinstance(saved.weights, Store):
        store.load(model, saved.weights, objects)
    return model


def _skip_unused_dropout(model: Any, saved: Saved) -> None:
    """Keras 3's recurrent layers draw masks even for inference, which would bar the fast engines."""
    if not vetting.forces_training(saved.config):
        for layer in model._flatten_layers():
            if "recurrent_dropout" in vars(layer):
                layer.dropout = layer.recurrent_dropout = 0.0


def _explained(error: Exception, path: Path) -> Exception:
    """Keras wraps what is raised beneath it, and appends whole configs to its messages."""
    root: BaseException = error
    while inner := root.__cause__ or root.__context__:
        if isinstance(inner, HornbillError):
            return inner
        root = inner
    why = " ".join(str(error).rpartition("Exception encountered: ")[2].split())[:600].rstrip(".")
    return ModelError(
        f"Expected a Keras model that can be rebuilt; {path.name} gave {type(error).__name__}: "
        f"{why}. If it still loads where it was made, export it there as a SavedModel."
    )
