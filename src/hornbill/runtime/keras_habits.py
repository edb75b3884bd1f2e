"""What programs call on a Keras model, so that only their loading line has to change."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from hornbill.core.signature import Array, Shape, Signature, TensorSpec
from hornbill.errors import InputError
from hornbill.runtime.answers import as_tensors

NO_STEPS = (
    "predict answers every row that it is given, so it takes no steps. Leave steps out, and "
    "pass x[:n] for fewer rows. For a generator or a dataset, call predict on each batch."
)


class Absent:
    """A member of Keras's models that Hornbill's lack. Asking for it says what to do instead.

    `__getattr__` would do the same, but it slows every other attribute of its class.
    """

    def __init__(self, advice: str) -> None:
        self._advice = advice

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(f"A hornbill.{owner.__name__} is no Keras model. {self._advice}")


class KerasHabits(ABC):
    """The members of a Keras model that `Model` and `Live` share."""

    if TYPE_CHECKING:

        @property
        def signatures(self) -> dict[str, Signature]: ...

    @abstractmethod
    def predict(self, x: object, signature: str | None = None) -> Any: ...

    @abstractmethod
    def _own_signature(self) -> Signature:
        """The default signature of the model itself, without the steps around it."""

    def __call__(self, inputs: object, training: bool | None = None) -> Any:
        """Answer as `predict` does, with arrays that have a tensor's `numpy` method.

        Raises `InputError` for `training=True`.
        """
        if training:
            raise InputError(
                "training must be False, since a call never updates batch normalisation or turns "
                "dropout on. For Monte Carlo dropout, use hornbill.load(..., dropout=True) and "
                "leave training out. To train, use the model that hornbill.Live's edit() gives."
            )
        return as_tensors(self.predict(inputs))

    def predict_on_batch(self, x: object) -> Any:
        """The same as `predict`."""
        return self.predict(x)

    def predict_proba(self, x: object, batch_size: int | None = None, verbose: Any = 0) -> Any:
        """The same as `predict`, under its name in Keras 2."""
        return self.predict(x)

    def predict_classes(self, x: object, batch_size: int | None = None, verbose: Any = 0) -> Array:
        """Return the index of each row's highest score, or whether a lone score is above 0.5."""
        scores = self.predict(x)
        if not (isinstance(scores, np.ndarray) and scores.ndim > 1 and scores.dtype.kind == "f"):
            raise InputError(
                "predict_classes needs one output, with a row of scores for each row of input, "
                "and this answer is not that. Call predict, and take the classes from its answer."
            )
        classes: Array = scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype("i4")
        return classes

    def make_predict_function(self, force: bool = False) -> None:  # noqa: B027
        """Do nothing: the model is ready for any thread."""

    _make_predict_function = make_predict_function

    @property
    def input_shape(self) -> Shape | list[Shape | None] | None:
        """The shape of the model's own input, before any step. A list if it has several."""
        return _shapes(self._own_signature().inputs)

    @property
    def output_shape(self) -> Shape | list[Shape | None] | None:
        """The shape of the model's own output, before any step. A list if it has several."""
        return _shapes(self._own_signature().outputs)

    @property
    def input_names(self) -> list[str]:
        """The names of the model's own inputs, in the order of `input_shape`."""
        return list(self._own_signature().inputs)

    @property
    def output_names(self) -> list[str]:
        """The names of the model's own outputs, in the order of `output_shape`."""
        return list(self._own_signature().outputs)

    def summary(self, *_: Any, print_fn: Callable[[str], object] | None = None, **__: Any) -> None:
        """Print the engine and each signature's inputs and outputs, or pass them to `print_fn`.

        It lists no layers, and ignores Keras's options for layout.
        """
        write = print_fn or print
        write(repr(self))
        for signature in self.signatures.values():
            write(f"Signature {signature.name!r}")
            for role, specs in (("input ", signature.inputs), ("output", signature.outputs)):
                for name, spec in specs.items():
                    write(f"  {role} {name!r}: {spec}")

    input = inputs = output = outputs = Absent(
        "It has no symbolic tensors. Use input_shape, output_shape or signature(). For an inner "
        'layer\'s output, use hornbill.load(..., outputs="layer_name").'
    )
    predict_generator = Absent("Call predict on each of the generator's batches.")
    reset_states = reset_state = Absent(
        "A stateful layer starts every call from its initial state, so there is nothing to reset. "
        "To carry state from call to call, use hornbill.load(..., explicit_state=True)."
    )


def _shapes(specs: dict[str, TensorSpec]) -> Shape | list[Shape | None] | None:
    shapes = [spec.shape for spec in specs.values()]
    return shapes[0] if len(shapes) == 1 else shapes
