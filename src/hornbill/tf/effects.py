"""What a graph does besides computing its outputs, judged from the operations that it can reach."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from hornbill.tf.reference import Reference

_CHANGES_STATE = re.compile(
    r"Assign.*|(Resource)?(Sparse)?Apply[A-Z].*|ResourceScatter.*|(Resource)?StridedSliceAssign"
    r"|Scatter(Nd)?(Update|Add|Sub|Mul|Div|Min|Max)|(Resource)?CountUpTo"
    r"|LookupTable(Insert|Remove|Import).*|Queue(En|De)queue.*|IteratorGetNext.*|Rng(ReadAnd)?Skip"
    r"|Stateful(Uniform|StandardNormal|TruncatedNormal|RandomBinomial).*"
)
_RANDOM = re.compile(r"Random.*|.*TruncatedNormal|Multinomial|.*CandidateSampler")


def reachable(graph: Any, tensors: Iterable[str], fed: Iterable[str] = ()) -> Iterator[Any]:
    """The nodes of a GraphDef that computing `tensors` may run, those of called functions too."""
    nodes = {node.name: node for node in graph.node}
    functions = {function.signature.name: function for function in graph.library.function}
    given = {name if ":" in name else f"{name}:0" for name in fed}
    names, seen = list(tensors), set()
    bodies: list[Any] = []
    while names or bodies:
        if bodies:
            node = bodies.pop()
        else:
            name = names.pop()
            node = nodes[name.lstrip("^").partition(":")[0]]
            if node.name in seen or name in given or f"{name}:0" in given:
                continue
            seen.add(node.name)
            names += node.input
        yield node
        for called in _functions_named(node):
            if called in functions:
                bodies += functions.pop(called).node_def


def keeps_state(reference: Reference) -> bool:
    """Whether a call to any signature can change the answer to a later one."""
    return any(
        _CHANGES_STATE.fullmatch(node.op)
        for name, definition in reference.meta_graph.signature_def.items()
        if not name.startswith("__saved_model_")
        for node in reachable(
            reference.meta_graph.graph_def,
            [info.name for info in definition.outputs.values() if info.name],
            [info.name for info in definition.inputs.values()],
        )
    )


def draws_random_numbers(graph: Any) -> bool:
    every = reachable(graph, [node.name for node in graph.node])
    return any(_RANDOM.fullmatch(node.op) for node in every)


def _functions_named(node: Any) -> Iterator[str]:
    yield node.op
    for value in node.attr.values():
        if value.HasField("func"):
            yield value.func.name
        elif value.HasField("list"):
            yield from (function.name for function in value.list.func)
