import importlib

import pytest


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request):
    """Each generation of Keras in turn."""
    module = importlib.import_module(request.param)
    module.utils.set_random_seed(0)
    return module
