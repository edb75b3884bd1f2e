"""What a model takes and gives, and the one place where input is validated."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Protocol, Self, cast

import numpy as np

from hornbill.core.columns import Columns, read, split
from hornbill.core.composites import Ragged, Sparse
from hornbill.core.values import Array, Arrays, ColumnCheck, ColumnIds, check_ids, to_array
from hornbill.errors import InputError

__all__ = [
    "ANY_INPUT",
    "ANY_OUTPUT",
    "ANY_TENSOR",
    "COLUMN_MARK",
    "STRINGS",
    "Array",
    "Arrays",
    "Shape",
    "Signature",
    "StepSignature",
    "TensorSpec",
]

Shape = tuple[int | None, ...]

# A side of a signature that holds any values is declared as one string tensor, with these names.
ANY_INPUT, ANY_OUTPUT = "inputs", "outputs"
ANY_TENSOR = "hornbill/hook:0"
"""The tensor name by which metadata tells clients that a side holds any values."""


class RawCheck(Protocol):
    """Tells whether numbers that were sent to the default signature are raw values."""

    def __call__(self, x: Any) -> bool: ...


@dataclass(frozen=True)
class TensorSpec:
    """The type and shape of one input or output."""

    dtype: np.dtype[Any]
    """Its NumPy type. Strings are `bytes` objects, so theirs is `object`."""
    shape: Shape | None
    """Its size on each axis, with `None` where that is free. `None` alone is any shape."""
    ids: range | None = field(default=None, compare=False, repr=False)
    """The values that the model accepts, where it uses each as an index into a table."""
    exact: bool = field(default=False, compare=False, repr=False)
    """Whether an integer that this float type would round is refused.

    It is set where the type is only a guess, and the model itself computes with integers as given.
    """
    column_ids: ColumnIds = field(default=(), compare=False, repr=False)
    """Like `ids`, for each position on the last axis, where columns have tables of their own.

    A column that may hold any number has `None`.
    """

    EXACT: ClassVar[str] = "hornbill/exact"
    """The name of such an input's first axis in a SignatureDef, which tells clients."""

    @cached_property
    def _check_columns(self) -> ColumnCheck:
        return ColumnCheck(self.column_ids, self.dtype)

    def __str__(self) -> str:
        kind = "string" if self.dtype.kind == "O" else self.dtype.name
        return f"{kind} {'of any shape' if self.shape is None else self.shape}"


COLUMN_MARK = "hornbill/"
"""With a raw column's `summary`, the name of its first axis in a SignatureDef."""

STRINGS = TensorSpec(np.dtype(object), (None,))
"""One string for each row."""


@dataclass(frozen=True)
class Signature:
    """One way to call a model: the inputs that it takes and the outputs that it gives.

    ```python
    for name, spec in model.signature().inputs.items():
        print(name, spec.dtype, spec.shape)
    ```
    """

    name: str
    """What `predict` takes as `signature`, such as `"serving_default"`."""
    inputs: dict[str, TensorSpec]
    """Each input's `TensorSpec` by name, in Keras's order or else sorted."""
    outputs: dict[str, TensorSpec]
    """Each output's `TensorSpec` by name, in Keras's order or else sorted."""
    binding: bool = field(default=False, repr=False)
    """Whether another shape is an error. Keras declares true shapes; bare graphs often don't."""
    rowwise: bool = field(default=False, repr=False)
    """Whether the first axis of every input and output counts rows, as far as probes can tell."""
    mergeable: bool = field(default=False, repr=False)
    """Whether the graph shows that each output row depends on its own input row alone.

    Only then are several callers' rows run together, or one caller's rows run in chunks.
    """
    ragged: tuple[Ragged, ...] = field(default=(), repr=False)
    """The ragged tensors whose parts are among the inputs."""
    sparse: tuple[Sparse, ...] = field(default=(), repr=False)

    # These five are fields only in `StepSignature`, since a manifest stores every field of this.
    any_input = False
    """Whether each input row may be any value, such as a JSON object, and not only a tensor."""
    any_output = False
    """Whether each output row may be any value."""
    takes_files = False
    """Whether its one input holds an encoded file for each row, so that uploads are sent to it."""
    columns = cast(Columns, {})
    """What each input holds, if they are raw columns, such as a text or a table's fields."""
    looks_raw = cast(RawCheck | None, None)
    """Recognises input that was sent to the default signature, and belongs with this one."""

    @property
    def has_strings(self) -> bool:
        return any(spec.dtype.hasobject for spec in (*self.inputs.values(), *self.outputs.values()))

    def may_merge(self, feed: Arrays) -> bool:
        """Whether `mergeable` holds for this validated input.

        An input of undeclared rank is probed and analysed as a matrix, so only that is vouched for.
        """
        return self.mergeable and all(
            spec.shape is not None or feed[name].ndim == 2 for name, spec in self.inputs.items()
        )

    def validate(self, x: object) -> tuple[Arrays, int | None]:
        """The arrays that `x` means, by input name, and how many rows they hold.

        Input to a signature that is not rowwise counts as one row. The count is None for input that
        only TensorFlow may see: empty, or not of the declared shapes. Raises InputError.
        """
        feed = self._by_name(x)
        rows: int | None = 1
        first = True
        for name, spec in self.inputs.items():
            array = feed[name]
            if type(array) is not np.ndarray or array.dtype != spec.dtype or array.dtype.hasobject:
                array = feed[name] = to_array(name, array, spec.dtype, spec.exact)
            fits = self._fits(array.shape, spec.shape)
            if not fits and self.binding:
                array = feed[name] = self._reshaped(name, array, spec)
            elif not fits:
                rows = None
            if spec.column_ids and (fits or self.binding):
                spec._check_columns(name, array)
            if spec.ids is not None:
                check_ids(name, array, spec.ids)
            if rows is None:
                continue
            count = len(array) if self.rowwise else 1
            if not (first or count == rows):
                self._refuse_uneven(name, count, rows)
                rows = None
            else:
                rows = count if array.size or not count else None
            first = False
        for composite in self.ragged + self.sparse:
            composite.check(feed)
        return feed, rows

    def example(self) -> Arrays:
        """Return a small made-up input, as a dict of arrays of the declared types and shapes."""
        feed = {}
        for name, spec in self.inputs.items():
            sizes = (None,) if spec.shape is None else spec.shape
            free = 32 if len(sizes) > 3 else 8  # convolutions need room for their kernels
            shape = [size or (free if axis else 1) for axis, size in enumerate(sizes)]
            feed[name] = np.full(shape, b"text" if spec.dtype.kind == "O" else 0, spec.dtype)
        return self.well_formed(feed)

    def well_formed(self, feed: Arrays) -> Arrays:
        """A made-up feed, with the parts of each ragged or sparse tensor made to fit together."""
        feed = dict(feed)
        for composite in self.ragged + self.sparse:
            composite.mend(feed)
        return feed

    def _by_name(self, x: Any) -> dict[str, Any]:
        names = self.inputs
        if type(x) is np.ndarray and len(names) == 1:
            return dict.fromkeys(names, x)
        if type(x) is dict and x.keys() == names.keys():
            return x.copy()
        if isinstance(x, Mapping) or (len(names) > 1 and hasattr(x, "columns")):
            given = {key if key in names else str(key).removesuffix(":0"): x[key] for key in x}
            if given.keys() == names.keys() and len(given) == len(x.keys()):
                return given
            came = _names_text(x)
        elif len(names) == 1:
            is_listed = type(x) is list and len(x) == 1 and type(x[0]) is np.ndarray
            return dict.fromkeys(names, x[0] if is_listed and self._is_whole(x[0]) else x)
        elif isinstance(x, list | tuple):
            if len(x) == len(names):
                return dict(zip(names, x, strict=True))
            came = f"a list of {len(x)}"
        else:
            came = f"one unnamed {type(x).__name__}"
        raise InputError(
            f"Signature {self.name!r} takes the inputs {_names_text(names)}; got {came}. "
            "Give each input once, by its name."
        )

    def _is_whole(self, array: Array) -> bool:
        """Whether this can only be all of the one input, which Keras also takes in a list."""
        [spec] = self.inputs.values()
        return self.binding and bool(spec.shape) and array.ndim == len(spec.shape or ())

    def _fits(self, shape: tuple[int, ...], declared: Shape | None) -> bool:
        if declared is None:
            return bool(shape) or not self.rowwise
        if len(shape) != len(declared):
            return False
        skip = int(self.rowwise)
        return shape[skip:] == declared[skip:] or all(
            want is None or want == got
            for got, want in zip(shape[skip:], declared[skip:], strict=True)
        )

    def _reshaped(self, name: str, array: Array, spec: TensorSpec) -> Array:
        """Give the declared shape to an empty list, or to an array that lacks a last axis of one.

        Raises InputError for any other array.
        """
        declared = spec.shape or ()
        if array.shape == (0,) and declared:
            return array.reshape(0, *(size or 1 for size in declared[1:]))
        # Keras supplies a missing last axis of size one: a column, or a grey picture's channel.
        if None not in declared[1:] and self._fits((*array.shape, 1), declared) and array.ndim:
            return array[..., np.newaxis]
        if self._fits((1, *array.shape), declared):
            advice = "That is a single row: wrap it in a list, or pass x[None]."
        else:
            advice = "The first axis counts the rows; reshape or resize the rest."
        wanted = (None, *declared[1:]) if self.rowwise else declared
        raise InputError(f"Input {name!r} must have shape {wanted}; got {array.shape}. {advice}")

    def _refuse_uneven(self, name: str, count: int, rows: int) -> None:
        if self.binding:
            raise InputError(
                f"Input {name!r} must have {rows} row(s), like {next(iter(self.inputs))!r}; "
                f"got {count}. Give every input the same number of rows."
            )


@dataclass(frozen=True)
class StepSignature(Signature):
    """A signature that steps declare. Unlike a graph's, it may take or give more than tensors."""

    any_input: bool = False
    any_output: bool = False
    takes_files: bool = False
    columns: Columns = field(default_factory=dict, repr=False)
    looks_raw: RawCheck | None = field(default=None, repr=False, compare=False)

    def taking(self, columns: Columns) -> Self:
        """A copy whose inputs are these raw columns."""
        inputs = {name: TensorSpec(c.dtype, (None, *c.shape)) for name, c in columns.items()}
        return replace(self, inputs=inputs, columns=dict(columns), any_input=False)

    def validate(self, x: object) -> tuple[Arrays, int | None]:
        if not self.columns:
            return super().validate(x)
        feed = read(self.columns, split(self.columns, x))
        return feed, len(next(iter(feed.values())))

    def example(self) -> Arrays:
        if not self.columns:
            return super().example()
        return {name: to_array(name, [c.sample()], c.dtype) for name, c in self.columns.items()}


def _names_text(names: Any) -> str:
    shown = [repr(name)[:80] for name, _ in zip(names, range(40), strict=False)]
    return ", ".join(shown) or "(none)"
