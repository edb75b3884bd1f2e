"""Runs the tests of inside.py, in namespaces of their own."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_a_cluster_of_two_nodes(zoo, tmp_path):
    if not (find_spec("ray") and shutil.which("unshare")):
        pytest.skip("needs Ray, and Linux's unshare")
    from tests.cluster.nodes import UNSHARE

    if subprocess.run([*UNSHARE, "mount", "-t", "tmpfs", "none", tmp_path]).returncode:
        pytest.skip("needs user, network, mount and PID namespaces, which this system refuses")
    inside = Path(__file__).with_name("inside.py")
    tests = [sys.executable, "-m", "pytest", inside, "--noconftest", "-xq", "--tb=short"]
    tests += ["--durations=0", "--basetemp", tmp_path / "inside", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*UNSHARE, sys.executable, "-m", "tests.cluster.nodes", *tests],
        cwd=inside.parents[2],
        env=os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "ZOO": str(zoo)},
    )
    assert done.returncode == 0
