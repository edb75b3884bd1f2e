"""One signature of a SavedModel as a plain graph: no calls, no variables, no settled branches."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.python.grappler import tf_optimizer

from hornbill.tf.effects import has_effects, is_pure
from hornbill.tf.graph import (
    VARIABLES,
    always_runs,
    ancestry,
    become,
    become_constant,
    in_full,
    node_of,
    prune,
    rewire,
)
from hornbill.tf.reference import Reference

tf1 = tf.compat.v1

WHILES = {"While", "StatelessWhile"}
IFS = {"If", "StatelessIf"}
_LIGHT_BYTES = 4096
_PASS_HANDLES = {"Identity", "Enter", "Switch", "RefIdentity", "RefEnter", "RefSwitch"}


@dataclass(frozen=True)
class Frozen:
    """`inputs` and `outputs` map the signature's keys to tensor names in `graph`.

    Every input is a Placeholder and every output an Identity of its own. Nodes are in an order in
    which they can run, TF1's loop edges apart.
    """

    graph: GraphDef
    inputs: dict[str, str]
    outputs: dict[str, str]


def freeze(reference: Reference, signature: str) -> Frozen:
    """The graph behind `signature`, with the values that its variables have now."""
    definition = reference.meta_graph.signature_def[signature]
    graph = GraphDef()
    graph.CopyFrom(reference.meta_graph.graph_def)
    inputs, outputs = _cut(graph, definition)
    ends = [*inputs.values(), *outputs.values()]
    graph = _inline(prune(graph, ends), ends)
    _embed_variables(graph, reference)
    while True:
        graph = prune(_skip_identities(graph, ends), ends)
        if _fold_ifs(graph):
            graph = _inline(prune(graph, ends), ends)
        elif not _fold_switches(graph):
            break
    unfed = [n.name for n in graph.node if n.op == "Placeholder" and f"{n.name}:0" not in ends]
    if unfed:
        raise ValueError(f"the signature needs {', '.join(unfed)} but does not feed it")
    return Frozen(graph, inputs, outputs)


def _cut(graph: GraphDef, definition: Any) -> tuple[dict[str, str], dict[str, str]]:
    """Gives the signature's inputs and outputs nodes of their own; unfed defaults then apply."""
    inputs, outputs, moves = {}, {}, {}
    for index, (key, info) in enumerate(sorted(definition.outputs.items())):
        node = graph.node.add(name=f"hornbill/output_{index}", input=[info.name])
        become(node, "Identity", T=tf.as_dtype(info.dtype).base_dtype.as_datatype_enum)
        outputs[key] = f"{node.name}:0"
    for index, (key, info) in enumerate(sorted(definition.inputs.items())):
        node = graph.node.add(name=f"hornbill/input_{index}")
        become(node, "Placeholder", dtype=tf.as_dtype(info.dtype).base_dtype.as_datatype_enum)
        node.attr["shape"].shape.CopyFrom(info.tensor_shape)
        inputs[key] = moves[in_full(info.name)] = f"{node.name}:0"
    for node in graph.node:
        if node.op.startswith("Placeholder") and f"{node.name}:0" in moves:
            moves[f"^{node.name}"] = f"^{node_of(moves[f'{node.name}:0'])}"
        if node.op == "PlaceholderWithDefault":
            become(node, "Identity", T=node.attr["dtype"].type)
    rewire(graph.node, moves)
    if not all(_is_as_recorded(graph, info) for info in definition.inputs.values()):
        _forget_shapes(graph)
    return inputs, outputs


def _is_as_recorded(graph: GraphDef, info: Any) -> bool:
    name, _, port = in_full(info.name).partition(":")
    node = next(node for node in graph.node if node.name == name)
    recorded = node.attr.get("_output_shapes")
    return recorded is not None and bool(recorded.list.shape[int(port)] == info.tensor_shape)


def _forget_shapes(graph: GraphDef) -> None:
    """Drops the shapes that were worked out for other inputs than the signature declares."""
    for holder in (*graph.node, *(n for f in graph.library.function for n in f.node_def)):
        holder.attr.pop("_output_shapes", None)


def _inline(graph: GraphDef, ends: list[str]) -> GraphDef:
    bodies = [node for function in graph.library.function for node in function.node_def]
    for holder in (*graph.node, *bodies, *graph.library.function):
        for key in ("_class", "_noinline", "_XlaMustCompile", "api_implements"):
            holder.attr.pop(key, None)
    for node in (*graph.node, *bodies):
        node.ClearField("device")
        node.attr.pop("_lower_using_switch_merge", None)
    # Grappler inlines a call with effects (an Assert, an assignment) only if something awaits them.
    nodes = {node.name: node for node in graph.node}
    for call in graph.node:
        if call.op == "StatefulPartitionedCall" and always_runs(nodes, call.name):
            nodes[node_of(ends[-1])].input.append(f"^{call.name}")
    config = tf1.ConfigProto()
    options = config.graph_options.rewrite_options
    options.optimizers.extend(["function", "dependency"])
    options.min_graph_nodes = -1
    meta_graph = tf1.MetaGraphDef(graph_def=graph)
    meta_graph.collection_def["train_op"].node_list.value.extend(map(node_of, ends))
    return tf_optimizer.OptimizeGraph(config, meta_graph)


def _embed_variables(graph: GraphDef, reference: Reference) -> None:
    variables = [node for node in graph.node if node.op in VARIABLES]
    values = reference.variables([node.name for node in variables])
    handles = {}
    for node, value in zip(variables, values, strict=True):
        tensor = become_constant(node, value, node.attr["dtype"].type).attr["value"].tensor
        handles[f"{node.name}:0"] = (tensor.dtype, tensor.tensor_shape)
    functions = {function.signature.name: function for function in graph.library.function}
    _pass_values(graph.node, handles, functions, in_function=False)


def _pass_values(
    nodes: Any, handles: dict[str, Any], functions: dict[str, Any], *, in_function: bool
) -> dict[str, str]:
    """Retypes `nodes` for `handles` (tensor -> dtype and shape) now being the variables' values.

    Returns the tensors that this renamed.
    """
    moves = {}
    pending = list(nodes)
    while ready := [node for node in pending if _reads_handles(node, handles)]:
        done = {node.name for node in ready}
        pending = [node for node in pending if node.name not in done]
        for node in ready:
            found = {i: handles[t] for i, t in enumerate(map(in_full, node.input)) if t in handles}
            if node.op in WHILES | IFS:
                _pass_into_functions(node, found, functions)
                for index, handle in found.items() if node.op in WHILES else ():
                    handles[f"{node.name}:{'output:' * in_function}{index}"] = handle
            elif node.op in _PASS_HANDLES and 0 in found:
                node.op = node.op.removeprefix("Ref")
                node.attr["T"].type = found[0][0]
                node.attr.pop("_output_shapes", None)
                for port in ("0", "1", "output:0"):
                    handles[f"{node.name}:{port}"] = found[0]
            elif node.op == "ReadVariableOp":
                become(node, "Identity", T=found[0][0])
                moves[f"{node.name}:value:0"] = f"{node.name}:output:0"
            elif node.op == "VariableShape":
                become(node, "Shape", T=found[0][0], out_type=node.attr["out_type"].type or 3)
            elif node.op == "ResourceGatherNd":
                become(node, "GatherNd", Tparams=found[0][0], Tindices=node.attr["Tindices"].type)
            elif node.op == "ResourceGather":
                batch_dims, indices = node.attr["batch_dims"].i, node.attr["Tindices"].type
                axis = nodes.add(name=f"{node.name}/hornbill_axis")
                axis.input.append(f"^{node_of(node.input[1])}")  # Puts it in a TF1 loop's frame.
                become_constant(axis, batch_dims, indices)
                become(node, "GatherV2", Tparams=found[0][0], Tindices=indices, Taxis=indices)
                node.attr["batch_dims"].i = batch_dims
                node.input.insert(2, f"{axis.name}:{'output:' * in_function}0")
            elif has_effects(node) and node.op not in ("Assert", "CheckNumerics"):
                raise NotImplementedError(f"{node.op} needs a variable, which can't be frozen")
        # A loop may take some handles now and others, from a longer path, in a later round.
        pending += [node for node in ready if node.op in WHILES | IFS]
    rewire(nodes, moves)
    return moves


def _reads_handles(node: NodeDef, handles: dict[str, Any]) -> bool:
    fed = [in_full(source) in handles for source in node.input]
    if node.op in WHILES | IFS:
        types = node.attr["T" if node.op in WHILES else "Tin"].list.type
        pairs = zip(fed[node.op in IFS :], types, strict=False)
        return any(handle and dtype == tf.resource for handle, dtype in pairs)
    return any(fed)


def _pass_into_functions(node: NodeDef, found: dict[int, Any], functions: dict[str, Any]) -> None:
    loop = node.op in WHILES
    arguments = found if loop else {index - 1: found[index] for index in found if index}
    node.ClearField("experimental_type")
    if loop:
        node.attr.pop("_output_shapes", None)
    for index, (dtype, shape) in arguments.items():
        node.attr["T" if loop else "Tin"].list.type[index] = dtype
        if loop and node.attr["output_shapes"].list.shape:
            node.attr["output_shapes"].list.shape[index].CopyFrom(shape)
    for role in ("cond", "body") if loop else ("then_branch", "else_branch"):
        function = functions[node.attr[role].func.name]
        function.ClearField("resource_arg_unique_id")
        signature, handles = function.signature, {}
        for index, (dtype, shape) in arguments.items():
            handles[f"{signature.input_arg[index].name}:0"] = (dtype, shape)
            for side in (signature.input_arg, signature.output_arg)[: 1 + (role == "body")]:
                side[index].type = dtype
                side[index].ClearField("handle_data")
            function.arg_attr.pop(index, None)
            if "_input_shapes" in function.attr:
                function.attr["_input_shapes"].list.shape[index].CopyFrom(shape)
        moves = _pass_values(function.node_def, handles, functions, in_function=True)
        function.ret.update({key: moves.get(name, name) for key, name in function.ret.items()})


def _skip_identities(graph: GraphDef, ends: list[str]) -> GraphDef:
    """Bypasses what inlining leaves behind: plain copies, and waiting for things of no effect."""
    nodes = {node.name: node for node in graph.node}
    moves: dict[str, str] = {}
    inert = set()
    for node in ancestry(nodes, ends):
        node.input[:] = [source for source in node.input if source not in inert]
        rewire([node], moves)
        if node.op in ("Const", "Placeholder", "NoOp") and not node.input:
            inert.add(f"^{node.name}")
        elif node.op == "Identity" and len(node.input) == 1 and f"{node.name}:0" not in ends:
            source = node_of(node.input[0])
            if nodes[source].op != "Switch":  # There it marks a branch of TF1's cond or loop.
                moves[f"{node.name}:0"] = node.input[0]
                moves[f"^{node.name}"] = f"^{source}"
                if f"^{source}" in inert:
                    inert.add(f"^{node.name}")
    return graph


def _settled(graph: GraphDef, predicates: set[str]) -> dict[str, Any]:
    """The values of those `predicates` that are the same on every call."""
    nodes = {node.name: node for node in graph.node}
    sources = {}
    for predicate in predicates:
        source = predicate
        while (node := nodes[node_of(source)]).op == "Identity" or (
            node.op == "Enter" and node.attr["is_constant"].b
        ):
            source = node.input[0]
        if all(is_pure(needed) for needed in ancestry(nodes, [source])):
            sources[predicate] = in_full(source)
    return evaluate(graph, sources)


def evaluate(graph: GraphDef, tensors: dict[str, str]) -> dict[str, Any]:
    """The values of `tensors`, which must need no input, under the same keys."""
    if not tensors:
        return {}
    config = tf1.ConfigProto(device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf1.OptimizerOptions.L0
    with tf1.Session(graph=imported(prune(graph, tensors.values())), config=config) as session:
        return dict(session.run(tensors))


def imported(graph: GraphDef) -> tf.Graph:
    """`graph` as operations that know their types and shapes."""
    with tf.Graph().as_default() as result:
        tf.import_graph_def(graph, name="")
    return result


def outline(graph: GraphDef) -> tuple[tf.Graph, dict[str, bytes]]:
    """Like `imported` but much quicker: large weights are left out, and returned by node name."""
    light = GraphDef(versions=graph.versions, library=graph.library)
    weights = {}
    for node in graph.node:
        is_weight = node.op == "Const" and node.attr["dtype"].type == tf.float32
        if is_weight and len(content := node.attr["value"].tensor.tensor_content) > _LIGHT_BYTES:
            weights[node.name] = content
            hollow = light.node.add(name=node.name, input=node.input)
            become(hollow, "Const", dtype=node.attr["dtype"].type)
            tensor = hollow.attr["value"].tensor
            tensor.dtype = node.attr["dtype"].type
            tensor.tensor_shape.CopyFrom(node.attr["value"].tensor.tensor_shape)
        else:
            light.node.append(node)
    return imported(light), weights


def _fold_ifs(graph: GraphDef) -> bool:
    """Turns each TF2 cond whose predicate is settled into a call of the branch that it takes."""
    conds = [node for node in graph.node if node.op in IFS and node.attr["Tcond"].type == tf.bool]
    values = _settled(graph, {node.input[0] for node in conds})
    conds = [node for node in conds if np.shape(values.get(node.input[0], [])) == ()]
    for node in conds:
        branch = "then_branch" if values[node.input.pop(0)] else "else_branch"
        node.op = "StatefulPartitionedCall"
        node.attr["f"].CopyFrom(node.attr[branch])
        for key in set(node.attr) - {"f", "Tin", "Tout"}:
            del node.attr[key]
    return bool(conds)


def _fold_switches(graph: GraphDef) -> bool:
    """Leaves only the live side of each TF1 cond whose predicate is settled."""
    values = _settled(graph, {node.input[1] for node in graph.node if node.op == "Switch"})
    dead: set[str] = set()  # Names of nodes that never run, and of Switch outputs never taken.
    moves = {}
    for node in graph.node:
        live = [s for s in node.input if node_of(s) not in dead and in_full(s) not in dead]
        if node.op == "Merge" and len(live) < len(node.input):
            node.input[:] = live
            node.attr["N"].i = sum(not source.startswith("^") for source in live)
            if node.attr["N"].i == 1:
                become(node, "Identity", T=node.attr["T"].type)
            elif node.attr["N"].i == 0:
                dead.add(node.name)
        elif len(live) < len(node.input):
            dead.add(node.name)
            if node.op == "Enter":  # A whole loop is dead: its back edges don't revive a Merge.
                dead.update(
                    node_of(merge.input[1])
                    for merge in graph.node
                    if merge.op == "Merge" and node_of(merge.input[0]) == node.name
                )
        elif node.op == "Switch" and node.input[1] in values:
            taken = int(values[node.input.pop(1)])
            dead.add(f"{node.name}:{1 - taken}")
            moves[f"{node.name}:{taken}"] = f"{node.name}:0"
            become(node, "Identity", T=node.attr["T"].type)
    rewire(graph.node, moves)
    return bool(moves)
