"""Each stage of a first load is cached on its own."""

import pickle
import shutil

import numpy as np
import pytest

import hornbill
from hornbill.cache import disk
from hornbill.core.options import Options
from hornbill.prepare import stages
from hornbill.prepare.load_spec import LoadSpec
from tests.support import assert_close


@pytest.fixture
def warm(zoo, tmp_path, monkeypatch):
    """The three entries of the mlp, copied into a cache of the test's own."""
    with hornbill.load(zoo / "mlp.keras") as model:
        cached = [entry.folder for entry in model._state().prepared().entries]
    monkeypatch.setenv("HORNBILL_CACHE", str(tmp_path / "cache"))
    return [shutil.copytree(folder, tmp_path / "cache" / folder.name) for folder in cached]


def entries_of(model):
    return [entry.folder for entry in model._state().prepared().entries]


def assert_right(model, zoo):
    recorded = np.load(zoo / "mlp.npz")
    assert_close(model.predict(recorded["x"]), recorded["y"])


def test_another_thread_count_only_selects_again(zoo, warm):
    before = {path: path.stat().st_mtime_ns for folder in warm for path in folder.glob("*/*")}
    with hornbill.load(zoo / "mlp.keras", threads=77) as model:
        read, converted, selected = entries_of(model)
        assert_right(model, zoo)
        assert model.engine != "tensorflow"
    assert ([read, converted], selected in warm) == (warm[:2], False)
    assert before == {path: path.stat().st_mtime_ns for path in before}


def test_only_the_winners_files_are_kept_and_another_engines_are_made_when_wanted(zoo, warm):
    with hornbill.load(zoo / "mlp.keras") as model:
        plan = model.report.plans["serving_default"]
    kept = {path.name for path in (warm[2] / "engines").iterdir()}
    assert len(kept) == len({plan.single, plan.batch})
    assert len({name.split("-")[1] for name in kept}) == 1
    (other,) = {"onnxruntime", "openvino"} - {name.split("-")[1] for name in kept}
    with hornbill.load(zoo / "mlp.keras", engine=other) as model:
        assert (model.engine, entries_of(model)[:3]) == (other, warm)
        assert model.report.plans["serving_default"].trials == plan.trials
        assert_right(model, zoo)


def test_later_stages_belong_to_the_very_bytes_of_an_earlier_one(zoo, warm):
    """Reading again need not give the same SavedModel, and a graph of the old one could differ."""
    spec = LoadSpec(zoo / "mlp.keras", Options())
    assert stages.find_float(spec)
    (warm[0] / "checksums.json").unlink()
    (warm[0] / "used").unlink()
    (warm[0] / "bundle" / "note").write_text("another reading")
    disk.seal(warm[0])
    (warm[0] / "used").touch()
    assert spec.find()
    assert stages.find_float(spec) is None


def test_a_loaded_model_remakes_a_lost_stage(zoo, warm):
    with hornbill.load(zoo / "mlp.keras") as model:
        copy = pickle.dumps(model)
    shutil.rmtree(warm[2])
    assert_right(pickle.loads(copy), zoo)


def test_a_package_installed_since_the_last_load_counts(zoo, warm, tmp_path, monkeypatch):
    """The caller and the subprocess of its first load must agree on the keys."""
    monkeypatch.syspath_prepend(tmp_path)
    hornbill.load(zoo / "mlp.keras").close()
    (tmp_path / "openvino_extra-1.0.dist-info").mkdir()
    with hornbill.load(zoo / "mlp.keras") as model:
        assert (entries_of(model)[:2], entries_of(model)[2] in warm) == (warm[:2], False)
