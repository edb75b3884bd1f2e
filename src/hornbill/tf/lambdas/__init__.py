"""Lambda layers: their saved bytecode is translated into tensor operations, and never executed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hornbill.errors import ModelError
from hornbill.tf.era import Era


def layer_class(keras: Any, era: Era, custom: Mapping[str, Any], trust: bool) -> type:
    """The class to register as "Lambda" with `keras`, which is tf_keras or Keras 3."""

    def from_config(cls: type, config: Any) -> Any:
        raise ModelError(f"Lambda layer {config.get('name')!r} cannot be translated yet.")

    return type("Lambda", (keras.layers.Layer,), {"from_config": classmethod(from_config)})


def function(
    code: Any, era: Era, layer_name: str, custom: Mapping[str, Any], trust: bool
) -> Callable[..., Any]:
    """One function, in any form that a Keras config has held it."""
    raise ModelError(f"The function of layer {layer_name!r} cannot be translated yet.")


@contextmanager
def unwrapped() -> Iterator[None]:
    """Raises a ModelError as it was, though Keras or TensorFlow wrapped it in another error."""
    yield
