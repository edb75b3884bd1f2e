"""What `keras.applications` and `tf.nn` supplied, and files name without defining."""

from typing import Any

import tensorflow as tf
import tf_keras
from tf_keras.src.applications.convnext import LayerScale, StochasticDepth
from tf_keras.src.applications.inception_resnet_v2 import CustomScaleLayer


class FixedDropout(tf_keras.layers.Dropout):  # type: ignore[misc]
    """EfficientNet's dropout, whose `noise_shape` may hold None, as Keras's own now may."""


def hard_swish(x: Any) -> Any:
    return x * tf.nn.relu6(x + 3.0) * (1.0 / 6.0)


def _named(name: str, function: Any) -> Any:
    """Keras copies a layer through its config, which holds an activation by its `__name__`."""

    def activation(x: Any) -> Any:
        return function(x)

    activation.__name__ = name
    return activation


_ACTIVATIONS = {
    "relu6": tf.nn.relu6,
    "hard_swish": hard_swish,
    "_hard_swish": hard_swish,
    "swish_f32": tf.nn.silu,
    "leaky_relu": tf.nn.leaky_relu,
    "softmax_v2": tf.nn.softmax,
    "log_softmax": tf.nn.log_softmax,
    "log_softmax_v2": tf.nn.log_softmax,
}

OBJECTS: dict[str, Any] = {
    **{cls.__name__: cls for cls in (CustomScaleLayer, FixedDropout, LayerScale, StochasticDepth)},
    **{name: _named(name, function) for name, function in _ACTIVATIONS.items()},
}
