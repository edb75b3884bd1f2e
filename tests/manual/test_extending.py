"""Each example of the page on extending, applied to a copy of the package as the page says."""

import re
import shutil
from pathlib import Path

import pytest

import hornbill
from tests.manual.pages import ROOT
from tests.support import run_script

pytestmark = pytest.mark.slow

PAGE = ROOT / "docs/contributing/extending.md"
BLOCKS = re.findall(r'```\w+ title="(.+?)"\n(.*?)```', PAGE.read_text(), re.S)


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """The folder of a package that has every example's file and registry line."""
    folder = tmp_path_factory.mktemp("extended")
    package = shutil.copytree(Path(hornbill.__file__).parent, folder / "hornbill")
    for name, code in BLOCKS:
        file = package / name
        if file.name == "registry.py":
            assert code.count("\n") == 1
            text, count = re.subn(
                r"(?ms)(^(?:_CLASSES|FORMATS) = \[\n.*?)^\]",
                lambda found, line=code: f"{found[1]}{line}]",
                file.read_text(),
            )
            assert count == 1
            file.write_text(text)
        else:
            assert not file.exists()
            file.write_text(code)
    return folder


def test_each_example_is_one_file_and_one_line():
    assert [name.endswith("/registry.py") for name, _ in BLOCKS] == [False, True] * 3


@pytest.fixture
def linear(tmp_path):
    (tmp_path / "model.json").write_text('{"linear": [[1, 2], [3, -4], [0.5, 0]]}')
    return tmp_path / "model.json"


def test_the_format_is_read_and_runs_on_a_fast_engine(extended, linear):
    script = """
        import sys, hornbill
        model = hornbill.load(sys.argv[1])
        print(model.report.format, model.engine != "tensorflow", model.predict([[2, 1]]).tolist())
    """
    printed = run_script(script, linear, PYTHONPATH=str(extended))
    assert printed == "linear model True [[4.0, 2.0, 1.0]]"


def test_the_engine_gets_a_trial_and_can_be_forced(extended, linear):
    script = """
        import sys, hornbill
        model = hornbill.load(sys.argv[1], engine="toy")
        trials = model.report.plans["serving_default"].trials
        [trial] = [trial for trial in trials if trial.engine == "toy"]
        print(model.engine, trial.rejected, trial.seconds > 0, model.predict([[2, 1]]).tolist())
    """
    assert run_script(script, linear, PYTHONPATH=str(extended)) == "toy None True [[4.0, 2.0, 1.0]]"


def test_the_step_is_an_option_and_travels_in_an_export(extended, linear, tmp_path):
    script = """
        import logging, sys, hornbill
        from hornbill.cli import main
        logging.disable()
        print(hornbill.load(sys.argv[1], offset=1).predict([[1, 0]]).tolist())
        main(["export", sys.argv[1], sys.argv[2], "--offset", "1"])
        model = hornbill.load(f"{sys.argv[2]}/1")
        print(model.settings.offset, model.predict([[1, 0]]).tolist())
    """
    first, *_, last = run_script(script, linear, tmp_path / "out", PYTHONPATH=str(extended)).split(
        "\n"
    )
    assert (first, last) == ("[[4.0, 2.0, 1.0]]", "1.0 [[4.0, 2.0, 1.0]]")
