"""The request that the server benchmarks send to each model, and its right answer."""

import io
import json
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from typing import NamedTuple

import numpy as np

import hornbill
from benchmarks.common import model_paths
from benchmarks.servers import Ask

SCALE = "-1..1"


class Workload(NamedTuple):
    path: object
    ask: Ask
    flags: list[str]
    answer: np.ndarray
    """From Keras itself."""

    @property
    def first_number(self):
        return float(self.answer.flat[0])

    def check(self, reply):
        np.testing.assert_allclose(reply.json()["predictions"], self.answer, rtol=1e-3, atol=1e-5)


def photo():
    from PIL import Image
    from skimage import data

    file = io.BytesIO()
    Image.fromarray(data.coffee()).resize((640, 480)).save(file, "JPEG", quality=85)
    return file.getvalue()


@cache
def workload(name):
    [path], random = model_paths(name), np.random.default_rng(0)
    route = "/v1/models/model:predict"
    if name == "mobilenetv2":
        ask, flags = Ask(route, "image/jpeg", photo()), [f"--image_scale={SCALE}"]
    else:
        row = {
            "mlp": random.normal(size=30).astype("f4"),
            "lstm": random.integers(0, 20000, 80),
            "ranker": np.array([500, 50_000]),
            "crossed_ranker": np.array([500, 50_000]),
        }[name]
        body = json.dumps({"instances": [row.tolist()]}).encode()
        ask, flags = Ask(route, "application/json", body), []
    command = [sys.executable, "-m", "benchmarks.workloads", path]
    answer = subprocess.run(command, input=ask.body, capture_output=True, check=True).stdout
    return Workload(path, ask, flags, np.array(json.loads(answer)))


def write_onnx(path):
    """Hornbill's graph of the model, beside it."""
    with tempfile.TemporaryDirectory() as folder:
        graph = hornbill.export(path, folder) / "assets.extra/hornbill/0.onnx"
        shutil.copy(graph, path.with_suffix(".onnx"))


if __name__ == "__main__":
    from benchmarks.peers import on_tensorflow

    decode, predict = on_tensorflow(sys.argv[1], traced=False)
    print(predict([decode(sys.stdin.buffer.read())]).tolist())
