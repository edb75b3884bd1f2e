"""Drives tf2onnx, step by step, with our own fusions, guards and lowerings among its steps."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

import onnx
import tensorflow as tf
from onnx import TensorProto
from tf2onnx import handler, optimizer, rewriter, shape_inference, tf_loader, tf_utils, tfonnx
from tf2onnx.graph import Graph

from hornbill.tf.convert.editor import OWN_SCOPE, Editor, Node
from hornbill.tf.convert.fusions import fold_into_weights, fuse_layers
from hornbill.tf.convert.guards import add_guards
from hornbill.tf.convert.lowering import LOWERINGS, Lowering
from hornbill.tf.convert.operations import UnconvertibleError, check_operations
from hornbill.tf.convert.prepare import prepare
from hornbill.tf.frozen import Frozen, imported

OPSET = 17

# tf2onnx's other rewriters guess at layers, or drop dropout; the engines repeat its other passes.
_REWRITERS = [
    rewriter.rewrite_conv_dilations,
    rewriter.rewrite_conv2d_with_pad,
    rewriter.rewrite_generic_loop,
    rewriter.rewrite_cond,
]
_OPTIMIZERS = OrderedDict(
    identities=optimizer.IdentityOptimizer,
    transposes=optimizer.TransposeOptimizer,
    constants=optimizer.ConstFoldOptimizer,
    loops=optimizer.LoopOptimizer,
    pools=optimizer.GlobalPoolOptimizer,
    pairs=optimizer.BackToBackOptimizer,
)
_WIDE = {TensorProto.DOUBLE: "float64", TensorProto.INT64: "int64", TensorProto.INT32: "int32"}


def translate(frozen: Frozen, covered: set[str], handlers: dict[str, Any]) -> onnx.ModelProto:
    """`covered` names lookups that need no guard; `handlers` convert operations of our own."""
    outputs = list(frozen.outputs.values())
    definition = prepare(frozen.graph, outputs)
    check_operations(definition, also=handlers)
    graph, functions = _read(imported(definition), outputs)
    names = {tensor: f"input:{key}" for key, tensor in frozen.inputs.items()}
    names |= {tensor: f"output:{key}" for key, tensor in frozen.outputs.items()}

    fuse_layers(Editor(graph))
    checks = ("Assert", "CheckNumerics", "If", "While")
    roots = [graph.get_node_by_output(tensor) for tensor in outputs]
    roots += [node for node in graph.get_nodes() if node.type in checks]
    graph.reset_nodes(_needed(roots))
    if valid := add_guards(graph, functions, covered):
        graph.outputs.append(valid)
        names[valid] = "valid"
    graph.delete_unused_nodes(graph.outputs)
    fold_into_weights(Editor(graph))
    graph.rename_tensors(names)

    mapping = dict(handler.tf_op.create_mapping(OPSET, None))
    mapping |= {op: (_lowered(lowering), {}) for op, lowering in LOWERINGS.items()}
    mapping |= {op: (_handled(*entry), {}) for op, entry in handlers.items()}
    for name, function in functions.items():
        _convert(function, mapping)
        tf_loader.set_function(name, function)
    _convert(graph, mapping)
    graph = optimizer.optimize_graph(graph, catch_errors=False, optimizers=_OPTIMIZERS)
    return _tidy(graph.make_model("", graph_name="hornbill"))


def _read(source: tf.Graph, outputs: list[str]) -> tuple[Any, dict[str, Any]]:
    """tf2onnx's form of `source`, and of its functions with callees first."""
    operations = source.get_operations()
    if any(op.type == "Merge" for op in operations):
        # This recovers the shapes in TF1's loops, but takes an input of unknown rank for a scalar.
        if any(op.type == "Placeholder" and op.outputs[0].shape.rank is None for op in operations):
            raise UnconvertibleError("no faithful ONNX form for Merge on inputs of unknown rank")
        source = shape_inference.infer_shape(source, {})
    tf_loader.clear_functions()
    functions = {}
    for function in tf_loader.resolve_functions(source) if source._functions else ():
        inputs, results = ([t.name for t in side] for side in (function.inputs, function.outputs))
        values, _ = tf_utils.compute_const_folding_using_tf(function, None, results)
        graph = _graph(function, input_names=inputs, output_names=results, is_subgraph=True)
        graph.graph_name = function.name
        tfonnx.fold_constants_using_tf(graph, values)
        functions[function.name] = graph
    return _graph(source, output_names=list(outputs)), functions


def _graph(source: tf.Graph, **options: Any) -> Any:
    nodes, _, _, shapes, dtypes, _ = tf_utils.tflist_to_onnx(source, {})
    return Graph(nodes, shapes, dtypes, opset=OPSET, **options)


def _needed(roots: list[Node]) -> list[Node]:
    found = dict.fromkeys(roots)
    while roots:
        sources = [node for node in roots.pop().inputs if node not in found]
        found |= dict.fromkeys(sources)
        roots += sources
    return list(found)


def _lowered(lowering: Lowering) -> Callable[..., None]:
    def convert(graph: Any, node: Node, **_: Any) -> None:
        edit = Editor(graph)
        edit.become(node, "Identity", [lowering(edit, node)])

    return convert


def _handled(function: Callable[..., Any], arguments: list[Any]) -> Callable[..., None]:
    return lambda graph, node, **_: function(graph, node, node.name, arguments)


def _convert(graph: Any, mapping: dict[str, Any]) -> None:
    casts = {node.name for node in graph.get_nodes() if node.type == "Cast"}
    tfonnx.run_rewriters(graph, _REWRITERS, continue_on_error=False)
    graph.delete_unused_nodes(graph.outputs)
    graph.topological_sort(graph.get_nodes())
    _, unknown, errors = tfonnx.tensorflow_onnx_mapping(graph, mapping)
    if unknown:
        raise UnconvertibleError(f"no faithful ONNX form for {', '.join(sorted(unknown))}")
    if errors:
        raise errors[0]
    _refuse_narrowing(graph, casts)
    graph.topological_sort(graph.get_nodes())
    graph.update_proto()


def _refuse_narrowing(graph: Any, casts: set[str]) -> None:
    """Where ONNX lacks a type, tf2onnx quietly computes in float32. `casts` are the model's own."""
    for node in graph.get_nodes():
        added = node.type == "Cast" and node.name not in casts and OWN_SCOPE not in node.name
        if added and node.get_attr_int("to") == TensorProto.FLOAT:
            wide = _WIDE.get(graph.get_dtype(node.input[0]))
            users = sorted({user.type for user in graph.find_output_consumers(node.output[0])})
            if wide and users:
                raise UnconvertibleError(f"no faithful ONNX form for {', '.join(users)} of {wide}")


def _tidy(model: onnx.ModelProto) -> onnx.ModelProto:
    """Leaves no shape that could contradict an engine which pins the inputs' sizes."""
    graph = model.graph
    del graph.value_info[:]
    sizes = [dim for end in (*graph.input, *graph.output) for dim in end.type.tensor_type.shape.dim]
    for index, size in enumerate(sizes):
        if not size.HasField("dim_value"):
            size.dim_param = f"size_{index}"
    opsets = [opset for opset in model.opset_import if opset.domain != "ai.onnx.ml"]
    model.ClearField("opset_import")
    model.opset_import.extend(opsets)
    return model
