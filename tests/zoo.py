"""Small real models, saved with the answers of the library that made them.  usage: zoo.py FOLDER"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf_keras

random = np.random.default_rng(0)


def record(model, path, x):
    model.save(path)
    y = model.predict(x, verbose=0)
    arrays = {**x, **y} if isinstance(x, dict) else {"x": x, "y": y}
    np.savez(path.with_suffix(".npz"), **arrays)


def mlp(folder):
    layers = keras.layers
    features = keras.Input((6,), name="features")
    hidden = layers.Dropout(0.5)(layers.Dense(32, activation="gelu", name="hidden")(features))
    model = keras.Model(features, layers.Dense(3, activation="softmax", name="scores")(hidden))
    record(model, folder / "mlp.keras", random.normal(size=(64, 6)).astype("f4"))


def lstm(folder):
    layers = tf_keras.layers
    tokens = tf_keras.Input((None,), dtype="int32", name="tokens")
    hidden = layers.LSTM(16)(layers.Embedding(50, 8, mask_zero=True)(tokens))
    model = tf_keras.Model(tokens, layers.Dense(1, activation="sigmoid", name="score")(hidden))
    x = random.integers(1, 50, (64, 9)).astype("i4")
    x[1, 5:] = x[2, :4] = x[3, 2:6] = x[4] = 0
    record(model, folder / "lstm.h5", x)


def towers(folder):
    """Two inputs and two outputs, out of alphabetical order. Each id column has its own table.

    The first id is computed from both columns, so only a run shows that it is too large.
    """
    layers = keras.layers
    pair = keras.Input((2,), dtype="int32", name="pair")
    age = keras.Input((1,), name="age")
    first = pair[:, 0] + pair[:, 1] // 100
    parts = [layers.Embedding(10, 4)(first), layers.Embedding(100, 4)(pair[:, 1]), age]
    hidden = layers.Dense(8, activation="tanh")(layers.Concatenate()(parts))
    outputs = {"rating": layers.Dense(1)(hidden), "genre": layers.Dense(4, "softmax")(hidden)}
    x = {"pair": np.array([[0, 99], [9, 3], [4, 50]], "i4"), "age": np.array([[1], [2], [0]], "f4")}
    record(keras.Model({"pair": pair, "age": age}, outputs), folder / "towers.keras", x)


def shares(folder):
    """A row of zeros makes NaN ahead of a ReLU."""
    counts = keras.Input((4,))
    hidden = keras.layers.Dense(8, "relu")(counts / keras.ops.sum(counts, 1, keepdims=True))
    model = keras.Model(counts, keras.layers.Dense(2)(hidden))
    record(model, folder / "shares.keras", np.array([[0, 0, 0, 0], [1, 2, 3, 4]], "f4"))


def save_functions(path, root, **functions):
    def trace(function, spec):
        return tf.function(lambda x: {"y": function(x)}, autograph=False).get_concrete_function(
            spec
        )

    signatures = {name: trace(*item) for name, item in functions.items()}
    tf.saved_model.save(root, str(path), signatures)


def graphs(folder):
    """Signatures that each need other treatment, and no default among them."""
    rows, square = tf.TensorSpec([None, 2]), tf.TensorSpec([None, 128])
    weights = tf.constant(np.linalg.qr(random.normal(size=(128, 128)))[0], tf.float32)

    def heavy(x):
        wide = tf.tile(x[:, None], [1, 2048, 1]) * tf.linspace(0.5, 1.0, 2048)[:, None]
        return tf.reduce_max(tf.tanh(wide @ weights) @ weights, axis=1)

    save_functions(
        folder / "graphs",
        tf.Module(),
        double=(lambda x: 2 * x, rows),
        centred=(lambda x: x - tf.reduce_mean(x, axis=0), rows),
        noisy=(lambda x: x + tf.random.normal(tf.shape(x)), rows),
        triples=(lambda x: tf.reshape(x, [3, 2]) @ [[1.0], [10.0]], tf.TensorSpec([3, 2])),
        shout=(tf.strings.upper, tf.TensorSpec([None], tf.string)),
        heavy=(heavy, square),
    )


def counter(folder):
    root = tf.Module()
    root.total = tf.Variable(0.0)
    save_functions(folder / "counter", root, add=(root.total.assign_add, tf.TensorSpec([])))


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(exist_ok=True)
    keras.utils.set_random_seed(0)
    tf_keras.utils.set_random_seed(0)
    for make in (mlp, lstm, towers, graphs, counter, shares):
        make(target)
