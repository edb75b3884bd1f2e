"""int8 on real models, from the library, the command line and the server."""

import json
import logging
import pickle
import shutil

import numpy as np
import pytest

import hornbill
from hornbill import InputError, ModelError, OptionError
from hornbill.process.machine import usable_cores
from tests.server import running
from tests.support import made_by, run_script

pytestmark = pytest.mark.slow

random = np.random.default_rng(1)
ROWS = {"a": random.normal(size=(300, 4)), "b": random.normal(size=(300, 2))}
FRESH = {name: random.uniform(-1, 1, array.shape) for name, array in ROWS.items()}


@pytest.fixture(scope="module")
def folder():
    return made_by("tests.prepare.int8.models")


def heads(folder, **options):
    return hornbill.load(folder / "heads.keras", **{"precision": "int8", "samples": ROWS} | options)


def picture_flags(folder):
    return ["--precision", "int8", "--samples", folder / "pictures", "--image-scale", "0..1"]


def colours(folder):
    options = {"precision": "int8", "samples": folder / "pictures", "image_scale": "0..1"}
    return hornbill.load(folder / "colours.keras", **options)


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_each_engine_is_near_float_and_the_same_in_any_batch(folder, engine, caplog):
    with caplog.at_level(logging.INFO, "hornbill"):
        model = heads(folder, engine=engine)
    assert "top-1 agreement with float on 172 samples held aside" in caplog.text
    plan = model.report.plans["serving_default"]
    assert (plan.precision, plan.engine) == ("int8", engine)
    measures = {item.output: item.measure for item in plan.single.agreements}
    assert measures == {"positive": "top-1", "amount": "values"}
    got, want = model.predict(FRESH), hornbill.load(folder / "heads.keras").predict(FRESH)
    assert 1e-3 < np.abs(got["amount"] - want["amount"]).max() < 0.1
    for row in range(20):
        alone = model.predict({name: array[row : row + 1] for name, array in FRESH.items()})
        np.testing.assert_allclose(alone["amount"][0], got["amount"][row], atol=1e-6)


def test_nothing_is_answered_or_exported_in_float(folder, tmp_path):
    model = heads(folder)
    with pytest.raises(InputError, match="only finite numbers"):
        model.predict(FRESH | {"b": FRESH["b"] * np.nan})
    with pytest.raises(OptionError, match="Export in float"):
        hornbill.export(model, tmp_path)


def test_one_output_below_the_threshold_refuses_the_model(folder):
    """One huge column takes the whole range, and the sign of the small one is rounded away."""
    said = r"refused.*'positive' has \d+\.\d% top-1.*95.0% is needed.*min_agreement"
    with pytest.raises(ModelError, match=said):
        heads(folder, samples=ROWS | {"b": ROWS["b"] * 1000})


def test_a_model_that_stays_on_tensorflow_is_refused(zoo):
    with pytest.raises(ModelError, match="cannot leave TensorFlow"):
        hornbill.load(zoo / "counter", precision="int8", samples=np.ones(200))


def test_a_pickled_copy_remakes_a_deleted_entry(folder):
    with heads(folder) as model:
        want, pickled = model.predict(FRESH), pickle.dumps(model)
        shutil.rmtree(model._state().prepared().entries[-1].folder)
    got = pickle.loads(pickled).predict(FRESH)
    np.testing.assert_allclose(got["amount"], want["amount"], atol=0.05)


def test_a_warm_load_starts_no_process_and_works_in_a_fork(folder):
    colours(folder).close()
    script = """
        import os, sys, psutil, hornbill
        path, samples = sys.argv[1:]
        model = hornbill.load(path, precision="int8", samples=samples, image_scale="0..1")
        want = model.predict(samples + "/g/1.png", "image")
        assert not psutil.Process().children() and "tensorflow" not in sys.modules
        if not os.fork():
            sys.exit(int((model.predict(samples + "/g/1.png", "image") != want).any()))
        print(want.argmax(), os.wait()[1])
    """
    assert run_script(script, folder / "colours.keras", folder / "pictures") == "1 0"


def test_inspect_reports_the_agreement(folder):
    command = ["inspect", folder / "colours.keras", *picture_flags(folder)]
    assert "100.0% top-1 agreement with float on 75 samples" in running.hornbill(*command).stdout
    image = json.loads(running.hornbill(*command, "--json").stdout)["signatures"]["image"]
    assert (image["precision"], image["agreements"][0]["share"]) == ("int8", 1)


def test_server_workers_answer_pictures_as_the_library_does(folder):
    picture = (folder / "pictures" / "b" / "2.png").read_bytes()
    want = colours(folder).predict(picture, "image")
    # With other threads another engine might be selected, and in int8 engines round differently.
    flags = *picture_flags(folder), "--workers=2", f"--threads={usable_cores()}"
    with running.serve(folder / "colours.keras", *flags) as server:
        reply = server.client.post("/v1/models/colours:predict", files={"image": picture})
        np.testing.assert_allclose(reply.json()["predictions"], want, atol=1e-6)
        assert server.log.count("top-1 agreement") == 1
