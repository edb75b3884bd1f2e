"""`Model.predict`, checks included, against a traced concrete `tf.function`."""

import statistics
import time
from functools import partial

import numpy as np

import hornbill
from benchmarks.common import against, heading, model_paths, row

TARGETS = {"mlp": 10, "cnn": 5, "lstm": 6, "transformer": 1.8, "mobilenetv2": 2, "resnet50": 1.6}
ROUNDS, ROUND_SECONDS = 9, 0.3


def median_call(call):
    times, deadline = [], time.perf_counter() + ROUND_SECONDS
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def traced(path):
    """The quickest way to call a Keras model in TensorFlow: arrays in, arrays out."""
    import keras
    import tensorflow as tf

    model = keras.models.load_model(path)
    spec = tf.TensorSpec(model.input_shape, model.inputs[0].dtype)
    function = tf.function(partial(model, training=False)).get_concrete_function(spec)
    return lambda x: function(tf.constant(x)).numpy()


def main():
    heading("predict", "Model", "Engine", "`tf.function`, µs", "Hornbill, µs", "Ratio", "Target")
    for path in model_paths(*TARGETS):
        with hornbill.load(path) as model:
            (spec,) = model.signature().inputs.values()
            high = spec.ids.stop if spec.ids else 1
            x = np.random.default_rng(0).uniform(0, high, (1, *spec.shape[1:])).astype(spec.dtype)
            calls = partial(traced(path), x), partial(model.predict, x)
            np.testing.assert_allclose(calls[1](), calls[0](), rtol=1e-3, atol=1e-5)
            rounds = [[median_call(call) for call in calls] for _ in range(ROUNDS)]
            theirs, ours = np.median(rounds, axis=0) * 1e6
            verdict = against(theirs / ours, TARGETS[path.stem])
            row(path.stem, model.engine, f"{theirs:,.0f}", f"{ours:,.1f}", *verdict)
