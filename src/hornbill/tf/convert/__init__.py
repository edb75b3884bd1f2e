"""A frozen TensorFlow graph as an ONNX model."""

import onnx
from tf2onnx import optimizer, tfonnx

from hornbill.tf.frozen import Frozen, imported


def to_onnx(frozen: Frozen) -> onnx.ModelProto:
    """Inputs are named `input:KEY` and outputs `output:KEY`. Raises if it cannot be converted."""
    names = {tensor: f"input:{key}" for key, tensor in frozen.inputs.items()}
    names |= {tensor: f"output:{key}" for key, tensor in frozen.outputs.items()}
    graph = tfonnx.process_tf_graph(
        imported(frozen.graph),
        opset=17,
        input_names=list(frozen.inputs.values()),
        output_names=list(frozen.outputs.values()),
        tensors_to_rename=names,
    )
    model: onnx.ModelProto = optimizer.optimize_graph(graph, catch_errors=False).make_model("")
    return model
