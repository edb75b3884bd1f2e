"""Writing a Keras model, of either generation, as a SavedModel with one signature."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from hornbill.errors import ModelError
from hornbill.signature import Signature
from hornbill.tf.signature_defs import tensor_spec


def save_keras(model: Any, folder: Path) -> Signature:
    """Trace `model` in inference mode, for any number of rows, and save what the trace uses."""
    function, specs, output_names = trace(model)
    # Saving the model itself would trace every layer again, several times over.
    root = tf.Module()
    root.weights = list(function.variables)
    root.resources = [
        value
        for layer in model._flatten_layers()
        for value in vars(layer).values()
        if isinstance(value, tf.saved_model.experimental.TrackableResource)
        or hasattr(value, "graph_debug_info")  # a loaded SavedModel, with tables of its own
    ]
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, str(folder), {"serving_default": function}, options)
    _rename_inputs(folder, {f"input_{number}": name for number, name in enumerate(specs)})
    return Signature(
        "serving_default",
        {name: tensor_spec(spec) for name, spec in specs.items()},
        {name: tensor_spec(function.structured_outputs[name]) for name in output_names},
        binding=True,
    )


def trace(model: Any) -> tuple[Any, dict[str, Any], list[str]]:
    """The concrete function, its inputs' specs by name, and its outputs' names in Keras's order."""
    structure = _input_structure(model)
    specs = {
        name: tf.TensorSpec([None, *tensor.shape[1:]], tensor.dtype)
        for name, tensor in _named(structure, "input").items()
    }
    output_names: list[str] = []

    def serve(*tensors: Any) -> dict[str, Any]:
        by_identity = dict(zip(map(id, _named(structure, "input").values()), tensors, strict=True))
        inputs = tf.nest.map_structure(lambda tensor: by_identity[id(tensor)], structure)
        outputs = _named_outputs(model, model(inputs, training=False))
        output_names[:] = outputs
        return {name: _plain(tensor) for name, tensor in outputs.items()}

    # Keras's names need not be Python identifiers, so the trace uses stand-ins.
    stand_ins = [
        tf.TensorSpec.from_spec(spec, f"input_{number}")
        for number, spec in enumerate(specs.values())
    ]
    try:
        function = tf.function(serve, autograph=False).get_concrete_function(*stand_ins)
    except tf.errors.OperatorNotAllowedInGraphError:
        # A layer branches or loops on a tensor in Python. AutoGraph is too slow to use unasked.
        function = tf.function(serve).get_concrete_function(*stand_ins)
    return function, specs, output_names


def _input_structure(model: Any) -> Any:
    """The model's symbolic inputs, nested as its `call` takes them."""
    if not getattr(model, "inputs", None):
        raise ModelError(
            "A model must record its input shape, and this one was saved without. "
            "Save it again with an Input layer in front."
        )
    structure = getattr(model, "_inputs_struct", None)
    if structure is None:
        structure = getattr(model, "_nested_inputs", model.inputs[0])
    return structure


def _named(structure: Any, side: str) -> dict[str, Any]:
    """Symbolic tensors by their dict keys, or else by their layers' names, in Keras's order."""
    if isinstance(structure, dict) and not any(map(tf.nest.is_nested, structure.values())):
        return dict(structure)
    named: dict[str, Any] = {}
    for tensor in tf.nest.flatten(structure):
        name = base = tensor._keras_history[0].name
        while name in named:
            name = f"{base}_{len(named)}"
        named[name] = tensor
    return named


def _named_outputs(model: Any, outputs: Any) -> dict[str, Any]:
    if isinstance(outputs, dict) and not any(map(tf.nest.is_nested, outputs.values())):
        return dict(outputs)
    tensors = tf.nest.flatten(outputs)
    if not getattr(model, "outputs", None):  # a subclass of Model
        return {f"output_{number}": tensor for number, tensor in enumerate(tensors, 1)}
    names = getattr(model, "output_names", None) or [model.layers[-1].name]
    if len(set(names)) != len(tensors):
        names = list(_named(model.outputs, "output"))
    return dict(zip(names, tensors, strict=True))


def _plain(tensor: Any) -> Any:
    """NumPy has no bfloat16, and float32 holds every such value exactly."""
    return tf.cast(tensor, tf.float32) if tensor.dtype == tf.bfloat16 else tensor


def _rename_inputs(folder: Path, names: dict[str, str]) -> None:
    from tensorflow.core.protobuf import saved_model_pb2

    saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    inputs = saved.meta_graphs[0].signature_def["serving_default"].inputs
    infos = {
        names[key]: type(info).FromString(info.SerializeToString()) for key, info in inputs.items()
    }
    inputs.clear()
    for name, info in infos.items():
        inputs[name].CopyFrom(info)
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())
    (folder / "fingerprint.pb").unlink(missing_ok=True)
