import pytest

import hornbill
from hornbill import demo
from tests.server.rest.listening import listening, service_of
from tests.support import made_by


@pytest.fixture(scope="session")
def kinds_folder():
    return made_by("tests.server.rest.kinds")


@pytest.fixture(scope="package")
def models(kinds_folder):
    with hornbill.load(kinds_folder) as kinds, hornbill.load(demo.MODEL) as digits:
        yield {"kinds": kinds, "digits": digits}


@pytest.fixture(scope="module")
def client(models):
    with listening(service_of(models)) as client:
        yield client
