"""What a layer's config meant to the release that wrote it, as small rewrites by version."""

from collections.abc import Callable, Mapping
from typing import Any

import tf_keras

from hornbill.tf.era import Era
from hornbill.tf.readers.keras_files.keras2 import behaviours
from hornbill.tf.readers.keras_files.saved import Config

_When = Callable[[Era], bool]
_Edit = Callable[[Config], object]


def _always(era: Era) -> bool:
    return True


def _before(*, keras: tuple[int, ...] = (3,), tf: tuple[int, ...] = ()) -> _When:
    """Until the first release of each line that has today's meaning. tf.keras goes by the number
    that it gave itself: 2.1.6 up to TensorFlow 1.12, 2.2.4 up to 2.1, and 2.4.0 in 2.3 and 2.4.
    """
    return lambda era: era.keras < (tf if era.in_tensorflow else keras)


def _default(**values: Any) -> _Edit:
    return lambda config: config.update(values | config)


def _drop(key: str) -> _Edit:
    return lambda config: config.pop(key, None)


def _rename(**names: str) -> _Edit:
    return lambda config: config.update(
        {new: config.pop(old) for old, new in names.items() if old in config}
    )


def _float_weights(config: Config) -> None:
    if "int" in str(config.get("dtype")):
        config["dtype"] = "float32"


RENAMED: dict[str, Any] = {"CuDNNLSTM": tf_keras.layers.LSTM, "CuDNNGRU": tf_keras.layers.GRU}

_EDITS: list[tuple[str, _When, _Edit]] = [
    # cuDNN's layers are the ordinary ones with these settings, and their weights in another layout.
    ("CuDNNLSTM CuDNNGRU", _always, _default(activation="tanh", recurrent_activation="sigmoid")),
    ("CuDNNGRU", _always, _default(reset_after=True)),
    # Settings that a file leaves out because they did not exist yet.
    ("GRU GRUCell", _always, _default(reset_after=False)),
    ("GRU GRUCell LSTM LSTMCell", _always, _default(recurrent_activation="hard_sigmoid")),
    # Inherited from Conv2D, and never used.
    ("DepthwiseConv1D DepthwiseConv2D SeparableConv1D SeparableConv2D", _always, _drop("groups")),
    # The dtype was that of the ids.
    ("Embedding", _before(tf=(2, 2, 4)), _float_weights),
]

_BEHAVIOURS: list[tuple[str, _When, type]] = [
    ("Bidirectional", _before(tf=(2, 2, 4)), behaviours.RepeatsOverPadding),
    ("UpSampling2D", _before(), behaviours.CornerAlignedPixels),
    (
        "Conv1D Conv2D Conv3D Conv1DTranspose Conv2DTranspose Conv3DTranspose DepthwiseConv1D "
        "DepthwiseConv2D SeparableConv1D SeparableConv2D MaxPooling1D MaxPooling2D MaxPooling3D "
        "AveragePooling1D AveragePooling2D AveragePooling3D",
        _always,
        behaviours.ChannelsFirstOnCpu,
    ),
]


def apply(entry: Config, era: Era) -> Config:
    """Edits the layer's config in place."""
    for names, when, edit in _EDITS:
        if entry["class_name"] in names.split() and when(era):
            edit(entry["config"])
    return entry


def classes(era: Era, supplied: Mapping[str, Any]) -> dict[str, Any]:
    """Subclasses, under the same names, for the layers that computed something else in `era`."""
    changed: dict[str, Any] = {}
    for names, when, behaviour in _BEHAVIOURS:
        for name in names.split() if when(era) else ():
            base = changed.get(name, supplied[name])
            changed[name] = type(base.__name__, (behaviour, base), {})
    return changed
