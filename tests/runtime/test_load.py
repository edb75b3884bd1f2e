import inspect
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import hornbill
from hornbill import cache
from hornbill.core.options import Options
from hornbill.prepare import first_load, stages
from hornbill.prepare.load_spec import LoadSpec
from hornbill.process.machine import usable_cores
from hornbill.steps.registry import LOAD_OPTIONS, STEP_OPTIONS
from tests.cases import Case
from tests.support import assert_close, is_gone, run_script, wait_until


def test_a_cached_load_is_silent_and_starts_no_tensorflow(zoo):
    hornbill.load(zoo / "mlp.keras").close()
    script = """
        import sys, psutil, hornbill
        model = hornbill.load(sys.argv[1])
        model.predict([[0] * 6])
        print({"tensorflow", "keras"} & sys.modules.keys(), psutil.Process().children())
    """
    assert run_script(script, zoo / "mlp.keras") == "set() []"


@pytest.mark.slow
def test_a_first_load_outlives_its_caller_and_a_damaged_entry_is_remade(zoo, tmp_path, monkeypatch):
    monkeypatch.setenv("HORNBILL_CACHE", str(tmp_path))
    source, recorded = zoo / "mlp.keras", np.load(zoo / "mlp.npz")
    spec = LoadSpec(source, Options())
    caller = subprocess.Popen([sys.executable, "-c", f"import hornbill; hornbill.load('{source}')"])
    wait_until(first_load.progress_file(spec, tmp_path).exists)
    caller.kill()
    caller.wait()
    wait_until(lambda: stages.find_float(spec))
    for path in tmp_path.glob("*/engines/*/*.*"):
        path.write_bytes(path.read_bytes()[:100])
    with hornbill.load(source) as model:
        assert_close(model.predict(recorded["x"]), recorded["y"])


def test_the_key_follows_content_not_names(zoo, tmp_path):
    copy = shutil.copy(zoo / "mlp.keras", tmp_path / "other.name")
    original = LoadSpec(zoo / "mlp.keras", Options()).key
    assert LoadSpec(copy, Options(engine="openvino")).key == original
    assert LoadSpec(copy, Options(threads=77)).key == original
    copy.write_bytes(copy.read_bytes()[:-1] + b"x")
    assert LoadSpec(copy, Options()).key != original


def test_eviction_takes_the_oldest_and_spares_what_is_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv("HORNBILL_CACHE", str(tmp_path))
    monkeypatch.setenv("HORNBILL_CACHE_MB", "3.5")
    (tmp_path / "mine").mkdir()
    held = None
    for number, letter in enumerate("abcd"):
        with cache.filling(tmp_path, letter * 32) as draft:
            (draft / "weights").write_bytes(bytes(10**6))
        held = held or cache.find("a" * 32)
        os.utime(tmp_path / (letter * 32) / "used", (number, number))
    assert sorted(path.name[0] for path in tmp_path.iterdir() if path.is_dir()) == list("acdm")
    held.release()


def test_a_failed_fill_leaves_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError), cache.filling(tmp_path, "a" * 32):
        raise ZeroDivisionError
    assert not [path for path in tmp_path.iterdir() if path.is_dir()]


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path, monkeypatch):
    monkeypatch.setenv("HORNBILL_CACHE", f"{os.devnull}/cache")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    root = cache.writable_root()
    assert (root.parent, root.stat().st_mode & 0o777) == (tmp_path, 0o700)


def test_closing_ends_the_worker_and_later_calls(zoo):
    model = hornbill.load(zoo / "mlp.keras", engine="tensorflow")
    twin, pid = pickle.loads(pickle.dumps(model)), model._reference.process.pid
    assert_close(twin.predict([[0] * 6]), model.predict([[0] * 6]))
    model.close()
    twin.predict([[0] * 6])
    assert twin._reference.process.pid == pid
    twin.close()
    wait_until(lambda: is_gone(pid))
    with pytest.raises(hornbill.ModelError, match="closed"):
        model.predict([[0] * 6])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "onnx"}, "onnxruntime, openvino"),
        ({"threads": 0}, "from 1"),
        ({"egnine": 1}, "engine"),
    ],
)
def test_a_bad_option_is_refused_before_any_work(options, message):
    with pytest.raises(hornbill.OptionError, match=message):
        hornbill.load("anything", **options)


def test_load_shows_every_option_with_its_default():
    _, *shown, _ = inspect.signature(hornbill.load).parameters.values()
    defaults = {name: option.default for name, option in LOAD_OPTIONS.items()}
    assert {item.name: item.default for item in shown} == defaults | dict.fromkeys(STEP_OPTIONS)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(hornbill.ModelError, match=r"absent\.h5.*No such file"):
        hornbill.load(tmp_path / "absent.h5")


@pytest.mark.parametrize(("quota", "most"), [("50000 100000", 1), ("max 100000", 10**6)])
def test_default_threads_respect_a_container_quota(tmp_path, quota, most):
    (tmp_path / "cpu.max").write_text(quota)
    assert usable_cores(tmp_path) == min(most, len(os.sched_getaffinity(0)))


@pytest.mark.parametrize("limited", ["a.slice", "a.slice/b.service"])
def test_default_threads_respect_the_quota_of_a_systemd_unit(tmp_path, limited):
    (tmp_path / "a.slice/b.service").mkdir(parents=True)
    (tmp_path / limited / "cpu.max").write_text("100000 100000")
    (tmp_path / "membership").write_text("0::/a.slice/b.service\n")
    assert usable_cores(tmp_path, tmp_path / "membership") == 1


@pytest.mark.slow
def test_a_loop_with_transposes_in_it_converts():
    case = Case("tf28-convlstm-h5")
    with hornbill.load(case.model) as model:
        assert model.engine != "tensorflow"
        case.check(model.predict)
