import asyncio
import threading

import pytest

import hornbill
from hornbill import demo
from hornbill.runtime.batcher import gathered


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
        callers = gathered.get()
        self.came += callers
        try:
            while not self.gate.is_set():
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            self.dropped += callers
            raise
        self.ran += callers
        return await self._model.apredict(x, signature)


@pytest.fixture
def gated(digits):
    model = Gated(digits)
    yield model
    model.gate.set()
