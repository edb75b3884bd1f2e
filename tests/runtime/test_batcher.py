"""Requests that share a batch: a bad one fails alone, and one that is given up is not run."""

import asyncio
import threading

import numpy as np
import pytest

import hornbill
from hornbill.runtime.runner import Runner
from tests.support import ENGINES, assert_close


def feeds(recorded, count):
    """Each tenth names a row that its table lacks, which only the engine can tell."""
    for number in range(count):
        feed = {key: recorded[key][[number % 3]] for key in ("pair", "age")}
        yield {**feed, "pair": [[10, 3]]} if number % 10 == 7 else feed


@pytest.mark.parametrize("engine", ENGINES)
def test_with_a_tenth_bad_no_good_request_fails(zoo, engine):
    recorded = np.load(zoo / "towers.npz")

    async def together(model):
        calls = map(model.apredict, feeds(recorded, 200))
        return await asyncio.gather(*calls, return_exceptions=True)

    with hornbill.load(zoo / "towers.keras", engine=engine) as model:
        for number, answer in enumerate(asyncio.run(together(model))):
            if number % 10 == 7:
                assert isinstance(answer, hornbill.InputError)
            else:
                assert_close(answer["rating"], recorded["rating"][[number % 3]])


def test_good_requests_never_wait_for_tensorflow_to_judge_bad_ones(zoo, monkeypatch):
    recorded, go, judge = np.load(zoo / "towers.npz"), threading.Event(), Runner._on_reference

    async def together(model):
        calls = [asyncio.create_task(model.apredict(feed)) for feed in feeds(recorded, 200)]
        await asyncio.gather(*(call for number, call in enumerate(calls) if number % 10 != 7))
        assert not any(call.done() for call in calls[7::10])
        go.set()
        return await asyncio.gather(*calls[7::10], return_exceptions=True)

    with hornbill.load(zoo / "towers.keras", engine="onnxruntime") as model:
        monkeypatch.setattr(Runner, "_on_reference", lambda *call: go.wait(60) and judge(*call))
        assert {type(error) for error in asyncio.run(together(model))} == {hornbill.InputError}


def test_a_long_request_is_answered_whole_and_stops_when_it_is_given_up(zoo, monkeypatch):
    recorded, run, ran = np.load(zoo / "mlp.npz"), Runner.run, []
    x = np.tile(recorded["x"], (99, 1))

    async def give_up(model):
        assert_close(await model.apredict(x), np.tile(recorded["y"], (99, 1)))
        call, loop = asyncio.create_task(model.apredict(x)), asyncio.get_running_loop()

        def run_and_cancel(runner, feed, rows):
            ran.append(rows)
            loop.call_soon_threadsafe(call.cancel)
            return run(runner, feed, rows)

        monkeypatch.setattr(Runner, "run", run_and_cancel)
        await asyncio.wait([call])

    with hornbill.load(zoo / "mlp.keras") as model:
        asyncio.run(give_up(model))
    assert len(ran) == 1 and ran[0] < len(x)
