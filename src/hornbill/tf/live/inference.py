"""Making the user's own model fit to be traced for any caller, for the length of a `with` block."""

import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import tensorflow as tf

from hornbill.errors import ModelError
from hornbill.tf.era import Era


def keras_of(model: Any) -> Any:
    """The library that `model` belongs to. Raises ModelError unless Live can use it."""
    homes = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    for keras in map(importlib.import_module, homes & {"keras", "tf_keras"}):
        if (backend := keras.backend.backend()) != "tensorflow":
            raise ModelError(
                f"Live needs Keras to run on TensorFlow; it runs on {backend}. "
                "Set KERAS_BACKEND=tensorflow."
            )
        if isinstance(model, keras.Model):
            return keras
    raise ModelError(
        "Live takes a Keras or tf_keras model, or the path of a Keras file; got a "
        f"{type(model).__name__}. Wrap a lone layer in keras.Sequential."
    )


@contextmanager
def for_inference(model: Any) -> Iterator[None]:
    """Recurrent layers start from their initial state, and a subclass of Model has inputs."""
    keras = keras_of(model)
    with ExitStack() as undo:
        for layer in model._flatten_layers():
            if vars(layer).get("stateful") or vars(layer).get("_stateful"):
                undo.callback(setattr, layer, "stateful", True)
                layer.stateful = False
            if type(layer).__name__ == "TimeDistributed" and keras.__name__ == "keras":
                from hornbill.tf.readers.keras_files.keras3 import behaviours

                # Traced for any length, Keras 3's own counts the steps wrongly.
                undo.callback(setattr, layer, "__class__", type(layer))
                behaviours.restore(layer, Era.of(keras.__version__))
        if not getattr(model, "inputs", None):
            inputs = _inputs(model, keras)
            for name, value in {
                "inputs": tf.nest.flatten(inputs),
                "_inputs_struct": inputs,
            }.items():
                if name in vars(model):
                    undo.callback(vars(model).update, {name: vars(model)[name]})
                undo.callback(vars(model).pop, name)
                vars(model)[name] = value
        yield


def _inputs(model: Any, keras: Any) -> Any:
    """Placeholders like the model's first input, of which Keras 3 recalls only the shapes."""

    def like(item: Any, name: str) -> Any:
        if isinstance(item, tf.TensorSpec):
            return keras.Input(item.shape[1:], dtype=item.dtype, name=name)
        if isinstance(item, dict):
            return {key: like(part, key) for key, part in item.items()}
        if isinstance(item[0], int | None):
            return keras.Input(item[1:], name=name)
        return [like(part, f"{name}_{number}") for number, part in enumerate(item, 1)]

    if keras.__name__ == "keras":
        arguments = list((model._build_shapes_dict or {}).values())
    else:
        arguments = (model.save_spec() or [()])[0]
    if len(arguments) != 1:
        raise ModelError(
            f"Live needs the shape of a model's input, and {model.name!r} has recorded none. "
            "Give it an Input, or call it once with all of its inputs in the first argument."
        )
    return like(arguments[0], "input_1" if isinstance(arguments[0], tf.TensorSpec) else "input")
