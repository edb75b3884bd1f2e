import pytest

from tests.hosts import engines


@pytest.fixture(scope="session")
def cached(zoo):
    """Pays for the first loads of `engines.load`, so that applications start quickly."""
    engines.close(engines.load(["onnxruntime", "litert"]))
