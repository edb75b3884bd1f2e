import asyncio
import threading

import pytest

import hornbill
from hornbill import demo


@pytest.fixture(scope="package")
def digits():
    with hornbill.load(demo.MODEL) as model:
        yield model


class Gated:
    """A real model, whose calls wait until the test opens the gate."""

    def __init__(self, model):
        self._model, self.gate = model, threading.Event()
        self.came = self.ran = self.dropped = 0

    def __getattr__(self, name):
        return getattr(self._model, name)

    async def apredict(self, x, signature=None):
        self.came += 1
        try:
            while not self.gate.is_set():
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            self.dropped += 1
            raise
        self.ran += 1
        return await self._model.apredict(x, signature)


@pytest.fixture
def gated(digits):
    model = Gated(digits)
    yield model
    model.gate.set()
