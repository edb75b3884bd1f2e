"""`Model.predict`, checks included, against a traced concrete `tf.function`."""

import statistics
import sys
import time
from functools import partial

import numpy as np

import hornbill
from benchmarks.common import USERS, WORDS, heading, model_paths, ratio, row

MODELS = ["mlp", "cnn", "lstm", "transformer", "mobilenetv2", "resnet50"]
MODELS += ["text_pooled", "text_bilstm", "feature_space", "recommender"]
ROUNDS, ROUND_SECONDS = 9, 0.3


def median_call(call):
    times, deadline = [], time.perf_counter() + ROUND_SECONDS
    while len(times) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def traced(path, inputs):
    """The quickest way to call a Keras model in TensorFlow: arrays in, arrays out."""
    import keras
    import tensorflow as tf

    model = keras.models.load_model(path)

    def call(*tensors):
        x = dict(zip(inputs, tensors, strict=True)) if len(inputs) > 1 else tensors[0]
        return model(x, training=False)

    specs = [tf.TensorSpec(spec.shape, tf.as_dtype(spec.dtype)) for spec in inputs.values()]
    function = tf.function(call).get_concrete_function(*specs)
    if isinstance(function.structured_outputs, dict):
        return lambda x: {name: y.numpy() for name, y in function(tf.constant(x)).items()}
    if len(inputs) > 1:
        return lambda x: function(*[tf.constant(x[name]) for name in inputs]).numpy()
    return lambda x: function(tf.constant(x)).numpy()


def one_row(name, inputs):
    random = np.random.default_rng(0)
    if name.startswith("text"):
        return np.array([" ".join(random.choice(WORDS, 40)).title() + "!"], object)
    if name == "feature_space":
        values = {"age": 41, "country": "ES", "plan": 3}
        return {key: np.array([[values[key]]], spec.dtype) for key, spec in inputs.items()}
    if name == "recommender":
        return np.array(USERS[:1])
    (spec,) = inputs.values()
    return random.uniform(0, spec.ids.stop if spec.ids else 1, (1, *spec.shape[1:])).astype(
        spec.dtype
    )


def assert_same(ours, theirs):
    for name, want in theirs.items() if isinstance(theirs, dict) else [(None, theirs)]:
        np.testing.assert_allclose(ours[name] if name else ours, want, rtol=1e-3, atol=1e-5)


def main(names=MODELS):
    heading("predict", "Model", "Engine", "`tf.function`, µs", "Hornbill, µs", "Ratio")
    for path in model_paths(*names):
        with hornbill.load(path) as model:
            inputs = model.signature().inputs
            x = one_row(path.stem, inputs)
            calls = partial(traced(path, inputs), x), partial(model.predict, x)
            assert_same(calls[1](), calls[0]())
            rounds = [[median_call(call) for call in calls] for _ in range(ROUNDS)]
            theirs, ours = np.median(rounds, axis=0) * 1e6
            row(path.stem, model.engine, f"{theirs:,.0f}", f"{ours:,.1f}", ratio(theirs, ours))


if __name__ == "__main__":
    main(sys.argv[1:] or MODELS)
