"""Rules for operations that take a part of a tensor, and must leave the rows' axis whole."""

from typing import Any

from hornbill.tf.graph.batching.call import ACROSS, Call, apart, labels, require_free
from hornbill.tf.graph.batching.rules.table import rule
from hornbill.tf.graph.batching.sizes import Dim, grows, quotient
from hornbill.tf.graph.batching.states import Dependence, Tensor
from hornbill.tf.graph.nodes import subscript_of


def subscript(call: Call) -> list[Any]:
    """A StridedSlice as the items of a Python subscript. Its numbers may be symbols."""
    bounds = zip(call.sizes(1), call.sizes(2), call.numbers(3), strict=True)
    return subscript_of(bounds, call.attr)


@rule("StridedSlice")
def strided_slice(call: Call) -> Tensor:
    x, parts = call.data(0), subscript(call)
    at = parts.index(...) if ... in parts else len(parts)
    named = sum(part is not None and part is not ... for part in parts)
    parts[at : at + 1] = [slice(None, None, 1)] * (x.rank - named)
    remaining, dims = list(x.dims), list[Dim]()
    for part in parts:
        if part is None:
            dims.append(1)
            continue
        dim = remaining.pop(0)
        bounds = [part.start, part.stop, part.step] if isinstance(part, slice) else [part]
        if bounds[0] in (None, 0) and bounds[1:] in ([None, 1], [dim, 1]):
            dims.append(dim)
            continue
        if grows(dim):
            raise Dependence(ACROSS)
        require_free(bounds)
        if isinstance(part, slice):
            known = all(isinstance(n, int | None) for n in bounds)
            dims.append(len(range(dim)[part]) if known and isinstance(dim, int) else call.fresh())
    return x.shaped(*dims)


@rule("Slice")
def plain_slice(call: Call) -> Tensor:
    starts, sizes = call.numbers(1), call.sizes(2)
    x, dims = call.data(0, rank=len(starts)), list[Dim]()
    for dim, start, size in zip(x.dims, starts, sizes, strict=True):
        if start == 0 and size in (-1, dim):
            dims.append(dim)
        elif grows(dim) or grows(size):
            raise Dependence(ACROSS)
        elif isinstance(size, int) and size >= 0:
            dims.append(size)
        elif size == -1 and isinstance(start, int):
            dims.append(call.total([dim, -start]))
        else:
            dims.append(call.fresh())
    return x.shaped(*dims)


@rule("Unpack")
def unstack(call: Call) -> list[Tensor]:
    x = call.data(0)
    [axis] = apart(x, [call.attr("axis")])
    return [x.shaped(*x.dims[:axis], *x.dims[axis + 1 :])] * int(call.attr("num"))


@rule("Split")
def split(call: Call) -> list[Tensor]:
    """An even split.

    The rows' axis may be split only between repeats, as old RNNs split [T * B].
    """
    x, [axis], count = call.data(1), call.constants(0), int(call.attr("num_split"))
    axis, repeats = range(x.rank)[axis], x.repeats
    if axis == x.axis:
        if (fewer := quotient(repeats, count)) is None:
            raise Dependence(ACROSS)
        repeats = fewer
    part = quotient(x.dims[axis], count) or call.fresh()
    return [Tensor((*x.dims[:axis], part, *x.dims[axis + 1 :]), repeats)] * count


@rule("SplitV")
def split_unevenly(call: Call) -> list[Tensor]:
    x, sizes = call.data(0), call.numbers(1)
    [axis] = apart(x, call.constants(2))
    known = [size for size in sizes if isinstance(size, int)]
    rest = call.total([x.dims[axis], -1 - sum(known)]) if known == sizes else call.fresh()
    parts = (rest if s == -1 else s if isinstance(s, int) else call.fresh() for s in sizes)
    return [x.shaped(*x.dims[:axis], part, *x.dims[axis + 1 :]) for part in parts]


@rule("Gather GatherV2")
def gather(call: Call) -> Tensor:
    table, indices = call.data(0), call.data(1)
    axes = labels(table.rank)
    axis = range(table.rank)[call.constants(2)[0] if call.node.op == "GatherV2" else 0]
    if (shared := call.attr("batch_dims", 0)) < 0:
        shared += indices.rank
    own = labels(indices.rank - shared, "index")
    operands = [(table, axes), (indices, [*axes[:shared], *own])]
    return call.combine(operands, [*axes[:axis], *own, *axes[axis + 1 :]])


@rule("GatherNd")
def gather_nd(call: Call) -> Tensor:
    table, indices = call.data(0), call.data(1)
    if not isinstance(depth := indices.dims[-1], int):
        raise Dependence("takes indices of unknown depth")
    axes, own = labels(table.rank), labels(indices.rank, "index")
    return call.combine([(table, axes), (indices, own)], [*own[:-1], *axes[depth:]])
