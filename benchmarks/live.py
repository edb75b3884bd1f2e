"""What `Live` adds to a training step, and to a prediction."""

from functools import partial

import numpy as np

import hornbill
from benchmarks.common import heading, model_paths, row
from benchmarks.predict import median_call, traced


def publish(live):
    with live.edit():
        pass


def main():
    heading("live", "Median ms", "Publish", "`set_weights`", "`Live.predict`", "`tf.function`")
    for path in model_paths("mlp", "lstm", "mobilenetv2", "resnet50"):
        live = hornbill.Live(path)
        (x,) = live.signature().example().values()
        calls = [
            partial(publish, live),
            partial(live.set_weights, live.get_weights()),
            partial(live.predict, x),
            partial(traced(path, live.signature().inputs), x),
        ]
        np.testing.assert_allclose(calls[2](), calls[3](), rtol=1e-3, atol=1e-5)
        row(path.stem, *(f"{median_call(call) * 1e3:.2f}" for call in calls))
