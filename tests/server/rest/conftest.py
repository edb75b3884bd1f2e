import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

import hornbill
from hornbill import demo
from tests.server.rest.listening import listening, service_of


@pytest.fixture(scope="session")
def kinds_folder():
    folder = Path(os.environ["HORNBILL_TEST_SCRATCH"], "kinds")
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            script = Path(__file__).with_name("kinds.py")
            subprocess.run([sys.executable, script, folder], check=True)
    return folder


@pytest.fixture(scope="package")
def models(kinds_folder):
    with hornbill.load(kinds_folder) as kinds, hornbill.load(demo.MODEL) as digits:
        yield {"kinds": kinds, "digits": digits}


@pytest.fixture(scope="module")
def client(models):
    with listening(service_of(models)) as client:
        yield client
