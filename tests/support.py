"""What many tests need: comparing answers, running a script as a user would, and waiting."""

import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import psutil
from filelock import FileLock

ENGINES = ["onnxruntime", "openvino", "tensorflow"]


def made_by(module):
    """The folder that `python -m module FOLDER` writes, made once for the whole run."""
    folder = Path(os.environ["HORNBILL_TEST_SCRATCH"], module, module.rpartition(".")[2])
    folder.parent.mkdir(exist_ok=True)
    with FileLock(folder.with_name("lock")):
        if not folder.with_name("done").exists():
            command = [sys.executable, "-m", module, folder]
            subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
            folder.with_name("done").touch()
    return folder


def assert_close(got, want):
    assert np.shape(got) == np.shape(want)
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6)


def run_script(source, *arguments, **environment):
    """The output of `source` in a new Python, which must exit cleanly and print no error."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=240,
        env={**os.environ, **environment},
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.strip()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
