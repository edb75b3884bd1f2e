"""The models that speed figures refer to. Their weights are random, which costs the same."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from benchmarks.common import USERS, WORDS


def stack(shape, *body, dtype="float32"):
    return keras.Sequential([keras.Input(shape, dtype=dtype, name="x"), *body])


def mlp():
    hidden = [layers.Dense(units, "relu") for units in (128, 64)]
    return stack((30,), *hidden, layers.Dense(3, "softmax"))


def cnn():
    return stack(
        (28, 28, 1),
        layers.Conv2D(32, 3, activation="relu"),
        layers.MaxPool2D(),
        layers.Conv2D(64, 3, activation="relu"),
        layers.MaxPool2D(),
        layers.Flatten(),
        layers.Dropout(0.5),
        layers.Dense(10, "softmax"),
    )


def lstm():
    body = layers.Embedding(20000, 128), layers.LSTM(128), layers.Dense(1, "sigmoid")
    return stack((80,), *body, dtype="int32")


def transformer():
    ids = keras.Input((128,), dtype="int32", name="x")
    state = layers.Embedding(20000, 128)(ids)
    for _ in range(2):
        attended = layers.MultiHeadAttention(num_heads=4, key_dim=32)(state, state)
        state = layers.LayerNormalization()(state + attended)
        widened = layers.Dense(512, "gelu")(state)
        state = layers.LayerNormalization()(state + layers.Dense(128)(widened))
    return keras.Model(ids, layers.Dense(2, "softmax")(layers.GlobalAveragePooling1D()(state)))


def ranker(first=lambda ids: ids[:, 0]):
    """Each of two ids has a table of its own size."""
    ids = keras.Input((2,), dtype="int32", name="x")
    parts = [layers.Embedding(1000, 32)(first(ids)), layers.Embedding(100_000, 32)(ids[:, 1])]
    hidden = layers.Dense(64, "relu")(layers.Concatenate()(parts))
    return keras.Model(ids, layers.Dense(1, "sigmoid")(hidden))


def crossed_ranker():
    """One id is computed from both columns, so only the engine can tell that it is too large."""
    return ranker(first=lambda ids: ids[:, 0] + ids[:, 1] // 1000)


def on_text(summary):
    words = layers.TextVectorization(vocabulary=WORDS, output_sequence_length=80)
    body = words, layers.Embedding(words.vocabulary_size(), 64), summary
    return stack((), *body, layers.Dense(1, "sigmoid"), dtype="string")


def text_pooled():
    return on_text(layers.GlobalAveragePooling1D())


def text_bilstm():
    return on_text(layers.Bidirectional(layers.LSTM(64)))


def feature_space():
    """A table's row: a number, two categories, and the cross of those."""
    space = keras.utils.FeatureSpace(
        {"age": "float_normalized", "country": "string_categorical", "plan": "integer_categorical"},
        crosses=[("country", "plan")],
        output_mode="concat",
    )
    rows = {
        "age": np.linspace(18, 90, 15),
        "country": ["FR", "ES", "DE"] * 5,
        "plan": [*range(5)] * 3,
    }
    space.adapt(tf.data.Dataset.from_tensors(rows))
    hidden = layers.Dense(32, "relu")(space.get_encoded_features())
    return keras.Model(space.get_inputs(), layers.Dense(1, "sigmoid")(hidden))


def recommender():
    """The ten best of 5,000 items for a user's id."""
    user = keras.Input((), dtype="int64", name="x")
    taste = layers.Embedding(len(USERS) + 1, 32)(layers.IntegerLookup(vocabulary=USERS)(user))
    scores = layers.Dense(5000, use_bias=False)(layers.Dense(32)(taste))
    best, items = keras.ops.top_k(scores, 10)
    return keras.Model(user, {"scores": best, "items": items})


def large():
    """256 MB of weights: two fifths in a table, and the rest in dense layers."""
    hidden = [layers.Dense(2048, "relu") for _ in range(9)]
    body = layers.Embedding(102_400, 256), layers.Flatten(), *hidden, layers.Dense(10, "softmax")
    return stack((8,), *body, dtype="int32")


def application(build):
    """Untrained batch statistics flatten every answer, so take them from one batch."""
    model = build(weights=None)
    for layer in model.layers:
        if hasattr(layer, "momentum"):
            layer.momentum = 0.0
    pictures = np.random.default_rng(0).uniform(-1, 1, (4, *model.input_shape[1:]))
    model(pictures.astype("float32"), training=True)
    return model


def mobilenetv2():
    return application(keras.applications.MobileNetV2)


def resnet50():
    return application(keras.applications.ResNet50)


if __name__ == "__main__":  # usage: python -m benchmarks.models FOLDER/NAME.keras ...
    for path in map(Path, sys.argv[1:]):
        keras.utils.set_random_seed(0)
        globals()[path.stem]().save(path)
