import pytest

from tests.support import made_by


@pytest.fixture(scope="session")
def slow_model():
    """Its signature `count` counts to 10,000 for each row that is "!"."""
    return made_by("tests.faults.support") / "slow"
