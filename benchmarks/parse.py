"""From a JSON body to a validated array, against the standard library and NumPy."""

import json
import time
from functools import partial

import numpy as np

from benchmarks.common import heading, ratio, row
from hornbill.core.signature import Signature, TensorSpec
from hornbill.protocol.limits import Limits
from hornbill.protocol.predict import decode_request

SHAPE = (224, 224, 3)
PICTURES = Signature("s", {"x": TensorSpec(np.dtype("f4"), (None, *SHAPE))}, {}, True, True)
ROUNDS = 31


def standard(body):
    return np.array(json.loads(body)["instances"], np.float32)


def ours(body, limits):
    return PICTURES.validate(decode_request(body, limits).feed(PICTURES))[0]["x"]


def seconds(call):
    start = time.thread_time()
    call()
    return time.thread_time() - start


def main():
    heading("parse", "Values", "MB", "`json` and NumPy, ms", "Hornbill, ms", "Ratio")
    fractions = np.random.default_rng(0).random((1, *SHAPE))
    for name, tensor in [
        ("floats, 17 digits", fractions),
        ("floats, 3 digits", fractions.round(3)),
        ("integers", (fractions * 256).astype(int)),
    ]:
        body = json.dumps({"instances": tensor.tolist()}).encode()
        calls = [partial(standard, body), partial(ours, body, Limits())]
        np.testing.assert_array_equal(calls[0](), calls[1](), strict=True)
        slow, quick = np.median([[seconds(call) for call in calls] for _ in range(ROUNDS)], axis=0)
        times = f"{slow * 1e3:.1f}", f"{quick * 1e3:.1f}"
        row(name, f"{len(body) / 1e6:.1f}", *times, ratio(slow, quick))
