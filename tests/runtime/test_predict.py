"""The same answers and the same refusals on every engine."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import hornbill
from hornbill import InputError
from tests.support import ENGINES, assert_close


@pytest.fixture(scope="module", params=ENGINES)
def engine(request):
    return request.param


def opened(path, engine):
    with hornbill.load(path, engine=engine) as model:
        assert model.engine == engine
        yield model, dict(np.load(path.with_suffix(".npz")))


@pytest.fixture(scope="module")
def mlp(zoo, engine):
    yield from opened(zoo / "mlp.keras", engine)


@pytest.fixture(scope="module")
def lstm(zoo, engine):
    yield from opened(zoo / "lstm.h5", engine)


@pytest.fixture(scope="module")
def towers(zoo, engine):
    yield from opened(zoo / "towers.keras", engine)


@pytest.mark.parametrize("rows", [0, 1, 2, 64])
def test_answers_are_those_of_keras(mlp, lstm, rows):
    for model, recorded in (mlp, lstm):
        assert_close(model.predict(recorded["x"][:rows]), recorded["y"][:rows])


def test_any_memory_layout_and_any_number_of_rows(mlp):
    model, recorded = mlp
    x = np.asfortranarray(np.tile(recorded["x"], (50, 1)))[::-1]
    x.flags.writeable = False
    assert_close(model.predict(x), np.tile(recorded["y"], (50, 1))[::-1])


def test_an_answer_is_not_overwritten_by_the_next(mlp):
    model, recorded = mlp
    first = model.predict(recorded["x"][:1])
    model.predict(recorded["x"][1:2])
    assert_close(first, recorded["y"][:1])


def test_nan_is_never_turned_into_a_plausible_answer(mlp):
    model, recorded = mlp
    x = recorded["x"][:2].copy()
    x[0, 3] = np.nan
    answer = model.predict(x)
    assert np.isnan(answer[0]).all()
    assert_close(answer[1], recorded["y"][1])


def test_several_inputs_and_outputs_keep_their_order(towers):
    model, recorded = towers
    assert list(model.signature().inputs) == ["pair", "age"]
    for x in ({key: recorded[key] for key in ("age", "pair")}, [recorded["pair"], recorded["age"]]):
        answer = model.predict(x)
        assert answer.keys() == {"rating", "genre"}
        for name, value in answer.items():
            assert_close(value, recorded[name])


@pytest.mark.parametrize("bad", [50, -1, 2**31 - 1])
def test_an_id_outside_the_table_is_refused_and_harms_nothing(lstm, bad):
    model, recorded = lstm
    with pytest.raises(InputError, match=f"'tokens' must hold ids from 0 to 49; got {bad}"):
        model.predict([[1, bad]])
    assert_close(model.predict(recorded["x"]), recorded["y"])


def test_an_id_outside_the_table_of_its_column_is_refused(towers):
    with pytest.raises(InputError, match=r"0 to 99 in column 1; got 100 at \[1, 1\]"):
        towers[0].predict({"pair": [[0, 99], [0, 100]], "age": [[1], [1]]})


def test_an_id_that_only_the_graph_can_judge_fails_alone(towers):
    model, recorded = towers

    async def both():
        good = model.apredict({key: recorded[key] for key in ("pair", "age")})
        bad = model.apredict({"pair": [[10, 3]], "age": [[1]]})
        return await asyncio.gather(good, bad, return_exceptions=True)

    good, bad = asyncio.run(both())
    assert_close(good["rating"], recorded["rating"])
    assert isinstance(bad, InputError)
    assert "'pair'" in str(bad)
    assert "10 is not in [0, 10)" in str(bad)


def test_threads_with_bad_calls_mixed_in(lstm):
    model, recorded = lstm

    def call(number):
        row = number % 64
        if number % 7 == 0:
            with pytest.raises(InputError):
                model.predict([1, 2, 3])
        return model.predict(recorded["x"][row : row + 1])

    with ThreadPoolExecutor(16) as threads:
        answers = list(threads.map(call, range(256)))
    assert_close(np.concatenate(answers), np.tile(recorded["y"], (4, 1)))


def test_concurrent_requests_of_several_lengths_get_their_own_rows(lstm):
    model, recorded = lstm
    feeds = [recorded["x"][n : n + 1 + n % 3, : 4 + n % 5] for n in range(40)]

    async def together():
        return await asyncio.gather(*map(model.apredict, feeds))

    for feed, answer in zip(feeds, asyncio.run(together()), strict=True):
        assert_close(answer, model.predict(feed))


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_threads_bounds_the_cpu_that_concurrent_calls_use(zoo, engine):
    """Load on the machine can only lower the share of a core, so this is no race with a clock."""
    options = {"signature": "heavy", "engine": engine, "threads": 1}
    with hornbill.load(zoo / "graphs", **options) as model, ThreadPoolExecutor(4) as pool:
        process = psutil.Process(model._reference.process.pid)  # this one, where there is no worker
        began, used = time.monotonic(), sum(process.cpu_times()[:2])
        list(pool.map(model.predict, np.ones((100, 4, 128), "f4")))
        assert sum(process.cpu_times()[:2]) - used < 1.25 * (time.monotonic() - began)
