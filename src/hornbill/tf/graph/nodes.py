"""Walking and editing a GraphDef as plain data. Nothing here runs or imports an operation."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef

Nodes = dict[str, NodeDef]

CALLS = {"PartitionedCall", "StatefulPartitionedCall"}
IFS = {"If", "StatelessIf"}
WHILES = {"While", "StatelessWhile"}
VARIABLES = {"VarHandleOp", "Variable", "VariableV2"}


def by_name(graph: GraphDef) -> Nodes:
    return {node.name: node for node in graph.node}


def every_node(graph: GraphDef) -> list[NodeDef]:
    """The graph's own nodes and those of its functions."""
    return [*graph.node, *(node for f in graph.library.function for node in f.node_def)]


def node_of(tensor: str) -> str:
    """The name of the node behind an entry of `NodeDef.input`."""
    return tensor.lstrip("^").partition(":")[0]


def port_of(tensor: str) -> int:
    return int(tensor.partition(":")[2] or 0)


def in_full(tensor: str) -> str:
    """A tensor's name with its port. GraphDefs leave out ":0", and this adds it."""
    return tensor if ":" in tensor or tensor.startswith("^") else f"{tensor}:0"


def data_inputs(node: NodeDef) -> list[str]:
    return [source for source in node.input if not source.startswith("^")]


def subscript_of(bounds: Iterable[Any], attribute: Callable[[str], int]) -> list[Any]:
    """A StridedSlice as the items of a Python subscript, from the begin, end and step of each."""
    items: list[Any] = []
    for n, (begin, end, step) in enumerate(bounds):
        masks = ("ellipsis", "new_axis", "shrink_axis", "begin", "end")
        on = {mask for mask in masks if attribute(f"{mask}_mask") >> n & 1}
        if "ellipsis" in on:
            items.append(...)
        elif "new_axis" in on:
            items.append(None)
        elif "shrink_axis" in on:
            items.append(begin)
        else:
            items.append(
                slice(None if "begin" in on else begin, None if "end" in on else end, step)
            )
    return items


def ancestry(nodes: Nodes, tensors: Iterable[str], fed: Collection[str] = ()) -> list[NodeDef]:
    """The nodes that `tensors` need when `fed` are given, each after its inputs."""
    given = {*map(in_full, fed), *(f"^{node_of(tensor)}" for tensor in fed)}
    seen: set[str] = set()
    order = []
    stack = [(node_of(t), False) for t in tensors if in_full(t) not in given][::-1]
    later: list[str] = []
    while stack or later:
        name, ready = stack.pop() if stack else (later.pop(), False)
        if ready:
            order.append(nodes[name])
        elif name not in seen:
            seen.add(name)
            stack.append((name, True))
            for source in (node_of(t) for t in nodes[name].input if in_full(t) not in given):
                if nodes[source].op == "NextIteration":
                    later.append(source)
                else:
                    stack.append((source, False))
    return order


def origin(nodes: Nodes, tensor: str, through: Collection[str] = ("Identity",)) -> str:
    """The tensor that `tensor` is a copy of, following first inputs `through` these operations."""
    for _ in nodes:  # A damaged graph may have a cycle.
        node = nodes.get(node_of(tensor))
        if node is None or node.op not in through or not node.input:
            break
        tensor = node.input[0]
    return tensor


def always_runs(nodes: Nodes, name: str) -> bool:
    """Whether the node runs exactly once on every call: it is outside any TF1 cond or loop."""
    return all(node.op not in ("Switch", "Enter") for node in ancestry(nodes, [name]))


def is_compiled(node: NodeDef) -> bool:
    """Whether the node calls a function that was saved with `jit_compile=True`."""
    return "_XlaMustCompile" in node.attr and bool(node.attr["_XlaMustCompile"].b)


def called_by(node: NodeDef) -> list[str]:
    """The names by which `node` may call library functions."""
    return [node.op, *_functions_in(node.attr)]


def _functions_in(attributes: Any) -> Iterator[str]:
    for key, value in attributes.items():
        if not key.startswith("_") and value.WhichOneof("value") in ("func", "list"):
            for function in (value.func, *value.list.func):
                if function.name:
                    yield function.name
                    yield from _functions_in(function.attr)


def functions_of(graph: GraphDef, nodes: Iterable[NodeDef]) -> list[Any]:
    """The library functions that `nodes` may call, directly or not."""
    unused = {function.signature.name: function for function in graph.library.function}
    used = []
    callers = list(nodes)
    while callers and unused:
        for name in called_by(callers.pop()):
            if name in unused:
                used.append(unused.pop(name))
                callers.extend(used[-1].node_def)
    return used


def reachable(graph: GraphDef, tensors: Iterable[str], fed: Collection[str] = ()) -> list[NodeDef]:
    """The nodes that computing `tensors` may run, those of called functions too."""
    nodes = ancestry(by_name(graph), tensors, fed)
    return nodes + [node for function in functions_of(graph, nodes) for node in function.node_def]


def prune(graph: GraphDef, tensors: Iterable[str]) -> GraphDef:
    """A copy of `graph` with only the nodes and functions that `tensors` need."""
    kept = GraphDef(versions=graph.versions)
    kept.node.extend(ancestry(by_name(graph), tensors))
    kept.library.function.extend(functions_of(graph, kept.node))
    return kept


def rewire(nodes: Iterable[NodeDef], moves: dict[str, str]) -> None:
    """Makes whatever reads a key of `moves` ("node:0", or "^node") read its value instead."""
    for node in nodes:
        for index, source in enumerate(node.input):
            node.input[index] = moves.get(in_full(source), source)


def become(node: NodeDef, op: str, **types: int) -> NodeDef:
    """Turns `node` into another operation, whose only attributes are `types`."""
    node.op = op
    node.ClearField("attr")
    node.ClearField("experimental_type")
    for key, dtype in types.items():
        node.attr[key].type = dtype
    return node


def become_constant(node: NodeDef, value: Any, dtype: Any) -> NodeDef:
    tensor = tf.make_tensor_proto(value, dtype)
    become(node, "Const", dtype=tensor.dtype).attr["value"].tensor.CopyFrom(tensor)
    return node
