"""Building a Keras 3 model from a vetted config."""

from typing import Any

import keras
from keras.src.legacy.saving import saving_options, saving_utils

from hornbill.tf.readers.keras_files.saved import Saved, Store

OBJECTS: dict[str, Any] = {}


def build(saved: Saved, custom: dict[str, Any], trust: bool) -> Any:
    if "'Lambda'" in str(saved.config):
        from hornbill.tf import lambdas

        custom = {"Lambda": lambdas.layer_class(keras, saved.era, custom, trust), **custom}
    if isinstance(saved.weights, Store):
        return keras.saving.deserialize_keras_object(
            {**saved.config, "compile_config": None}, custom
        )
    with saving_options.keras_option_scope(use_legacy_config=True):
        model = saving_utils.model_from_config(saved.config, custom)
    for name, arrays in saved.weights.items():
        layer = model.get_layer(name)
        for w, a in zip(
            layer.trainable_weights + layer.non_trainable_weights, arrays.values(), strict=True
        ):
            w.assign(a)
    return model
