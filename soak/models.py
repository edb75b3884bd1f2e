"""The served models, and their right answers from NumPy.  usage: python -m soak.models FOLDER

All have one shape. `fast` converts; the others end in a Bessel function, which only TensorFlow has.
Odd and even versions have other weights, and `spared` never gets a second version.
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np

NAMES = FAST, HEAVY, SPARED = "fast", "tensorflow", "spared"
WIDTH = 16


def source(folder, name, version):
    return folder / f"{name}-{version % 2}"


@cache
def _weights(name, parity):
    random = np.random.default_rng([NAMES.index(name), parity])
    return [random.normal(0, 0.3, shape).astype("f4") for shape in ((WIDTH, 64), (64, 4))]


def is_right(name, version, x, y):
    """Whether every row of `y` is what this one version answers to `x`."""
    first, second = _weights(name, version % 2)
    right = np.tanh(x.astype("f8") @ first) @ second
    if name != FAST:
        right = np.i0(right) * np.exp(-np.abs(right))
    return np.shape(y) == right.shape and np.allclose(y, right, rtol=1e-4, atol=1e-5)


def _save(folder, name, version):
    import tensorflow as tf

    root = tf.Module()
    root.weights = [tf.Variable(array) for array in _weights(name, version % 2)]

    @tf.function(input_signature=[tf.TensorSpec([None, WIDTH])], autograph=False)
    def answer(x):
        y = tf.tanh(x @ root.weights[0]) @ root.weights[1]
        return {"y": y if name == FAST else tf.math.bessel_i0e(y)}

    tf.saved_model.save(root, str(source(folder, name, version)), answer)


if __name__ == "__main__":
    for name, version in [(FAST, 1), (FAST, 2), (HEAVY, 1), (HEAVY, 2), (SPARED, 1)]:
        _save(Path(sys.argv[1]), name, version)
