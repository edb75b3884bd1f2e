"""Runs each page's examples in order, in a folder that holds the files that they name.

A function with a page's name supplies what that page takes for granted. What follows its `yield`
looks at what the examples left behind.
"""

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from starlette.testclient import TestClient

import hornbill
from tests.cases import FIXTURES
from tests.manual.pages import PAGES, examples
from tests.manual.reader import Reader
from tests.support import assert_close, made_by

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

ROWS = np.random.default_rng(0).normal(size=(6, 4)).astype("f4")
PHOTOS = np.random.default_rng(0).random((1, 8, 8, 3), "f4")
CLASSES = np.arange(6) % 3


def trainable():
    import keras

    model = keras.models.load_model("model.h5")
    model.compile("sgd", "sparse_categorical_crossentropy")
    return model


def tutorial(reader):
    yield
    assert reader.names["model"].predict(["sky.png"])["classes"].tolist() == [[b"blue", b"red"]]


def add_your_own_code(reader):
    yield
    assert json.loads(reader.printed)["predictions"][0].keys() == {"leaves"}


def deploy_and_monitor(reader):
    yield
    assert Path("models/pets/2/saved_model.pb").exists()


def export_a_model(reader):
    yield
    assert Path("models/pets/2/saved_model.pb").exists() and Path("pets.onnx").exists()


def look_inside_a_model(reader):
    stream = np.ones((3, 1, 5, 2))
    reader.names.update(x=PHOTOS.copy(), codes=np.ones((2, 8)), row=ROWS[0], stream=stream)
    yield
    assert reader.names["draws"].std(0).all()
    assert set(reader.names["state"]) == {"lstm_state_0", "lstm_state_1"}


def move_from_tf_serving(reader):
    """Hornbill stands in for TF Serving."""
    yield
    assert json.loads(Path("traffic/churn.jsonl").read_text().splitlines()[0])["instances"]


def serve_a_picture_model(reader):
    yield
    assert "--image-scale=" in reader.printed


def serve_a_text_model(reader):
    yield
    assert "--padding=post" in reader.printed


def train_while_serving(reader):
    Path("app.py").write_text(
        "import flask, hornbill\n"
        "app, live = flask.Flask(__name__), hornbill.Live('model.h5')\n"
        "app.post('/predict')(lambda: live.predict(flask.request.json).tolist())\n"
    )
    reader.names.update(keras_model=trainable(), y=CLASSES)
    yield


def upgrade_a_keras_file(reader):
    shutil.copy(FIXTURES / "k1-lstm-masked-h5/model.h5", "old.h5")
    sequences = np.random.default_rng(0).integers(0, 9, (16, 9))
    reader.names.update(sequences=sequences, classes=sequences[:, :1] % 2)
    yield
    tuned = reader.names["model"](np.array([[3, 1, 4, 1, 5, 0, 0, 0, 0]]))
    assert_close(json.loads(reader.printed)["predictions"], tuned)


def use_a_model_inside_flask(reader):
    yield
    app = TestClient(reader.names["app"])
    assert app.post("/ml/v1/models/pets:predict", json={"inputs": PHOTOS.tolist()}).is_success


def commands(reader):
    reader.serve("models/pets")
    yield
    assert Path("scores.csv").read_text().startswith("account,")


def model_formats(reader):
    yield
    scaling = hornbill.Live("scaling.h5", custom_objects="layers.py")
    assert_close(scaling.predict([[0, 255]]), [[-1, 1]])


def rest_and_grpc(reader):
    Path("models.config").write_text("""model_config_list {
        config { name: "churn" base_path: "models/churn" version_labels { key: "stable" value: 1 } }
    }""")
    reader.serve("--model_config_file=models.config")
    yield
    assert reader.names["scores"].shape == (6, 3)


def other_page(reader):
    yield


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(example.runs for example in examples(page))],
    ids=lambda page: page.stem,
)
def test_examples_run(page, tmp_path, monkeypatch):
    if page.stem != "tutorial":  # which starts from nothing
        shutil.copytree(made_by("tests.manual.files"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    setting = contextlib.contextmanager(globals().get(page.stem.replace("-", "_"), other_page))
    with Reader() as reader:
        reader.names["x"] = ROWS
        with setting(reader):
            for example in examples(page):
                if example.runs:
                    print(f"{page.name}:{example.line}\n{example.text}")  # shown on failure
                    reader.follow(example)
