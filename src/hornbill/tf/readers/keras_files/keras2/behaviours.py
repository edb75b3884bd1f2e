"""What layers used to compute. Each class goes in front of a tf_keras layer, and overrides it."""

from typing import TYPE_CHECKING, Any

import tensorflow as tf

if TYPE_CHECKING:
    _Layer = Any
else:
    _Layer = object


class RepeatsOverPadding(_Layer):
    """A Bidirectional whose halves repeat their last output on masked steps, and don't give 0."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.forward_layer.zero_output_for_mask = self.backward_layer.zero_output_for_mask = False


class CornerAlignedPixels(_Layer):
    """An UpSampling2D that interpolates from each pixel's corner, and not from its centre."""

    def call(self, inputs: Any) -> Any:
        if self.interpolation != "bilinear":
            return super().call(inputs)
        first = self.data_format == "channels_first"
        images = _channels_last(inputs) if first else inputs
        images = tf.compat.v1.image.resize_bilinear(images, tf.shape(images)[1:3] * self.size)
        images = tf.cast(_channels_first(images) if first else images, inputs.dtype)
        images.set_shape(self.compute_output_shape(inputs.shape))
        return images


class ChannelsFirstOnCpu(_Layer):
    """A convolution or pooling run with its channels last, as TensorFlow's CPU kernels demand."""

    def call(self, inputs: Any) -> Any:
        if self.data_format != "channels_first":
            return super().call(inputs)
        rank = len(self.strides)
        settings = vars(self).copy()
        vars(self).update(
            data_format="channels_last",
            _tf_data_format=("NWC", "NHWC", "NDHWC")[rank - 1],
            _channels_first=False,
            activation=None,  # softmax must see the axes in the order that the model has them
        )
        try:
            outputs = _channels_first(super().call(_channels_last(inputs, rank)), rank)
        finally:
            vars(self).clear()
            vars(self).update(settings)
        return settings["activation"](outputs) if settings.get("activation") else outputs


def _channels_last(x: Any, rank: int = 2) -> Any:
    axes = list(range(x.shape.rank))
    axes.append(axes.pop(-rank - 1))
    return tf.transpose(x, axes)


def _channels_first(x: Any, rank: int = 2) -> Any:
    axes = list(range(x.shape.rank))
    axes.insert(-rank, axes.pop())
    return tf.transpose(x, axes)
