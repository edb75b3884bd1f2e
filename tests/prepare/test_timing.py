"""Which batch size and which variants win. Engines here only advance a clock of the test's own."""

import numpy as np
import pytest

import hornbill
from hornbill.core.probes.probe import Probe
from hornbill.prepare import timing
from hornbill.prepare.plan import Plan, Trial, choose

ROWS = {"x": hornbill.TensorSpec(np.dtype("f4"), (None, 2))}
SIGNATURE = hornbill.Signature("s", ROWS, ROWS, rowwise=True)
FEED = {"x": np.ones((1, 2))}


@pytest.fixture
def timed(monkeypatch):
    """Times an engine whose call takes `cost(rows, now)`. Returns its plan, and the time spent."""
    now = 0

    def timed(cost, variant=""):
        def run(feed):
            nonlocal now
            now += cost(len(feed["x"]), now)

        trial = timing.timed(Trial("engine", variant), run, SIGNATURE, Probe(FEED, FEED, {}))
        return Plan(trial, trial, [trial], []), now

    monkeypatch.setattr(timing, "_clock", lambda _: lambda: now)
    return timed


@pytest.mark.parametrize(
    ("cost", "rows_per_call"),
    [
        (lambda rows, _: 1e-5 + 5e-7 * rows, 1024),  # the call costs more than its rows
        (lambda rows, _: 2e-5 + (4e-5 if rows <= 16 else 6e-5) * rows, 16),  # 16 fit in the cache
        (lambda rows, _: 0.008 if rows == 1 else 0.0095 * rows, 1),  # only one fits
        (lambda rows, _: 0.009 + 0.001 * rows, 30),  # it reads its weights once for all the rows
    ],
)
def test_the_engine_is_given_the_batch_that_is_quickest_per_row(timed, cost, rows_per_call):
    plan, spent = timed(cost)
    assert plan.rows_per_call == rows_per_call
    assert plan.rows_per_run >= 12  # requests are still merged, and cut up afterwards
    assert spent < 0.45


def test_a_busy_moment_does_not_decide(timed):
    plan, _ = timed(lambda rows, now: (2e-4 + 2e-4 * rows) * (5 if 0.05 < now < 0.3 else 1))
    assert plan.batch.batch_rows is None
    assert plan.batch.batch_seconds == pytest.approx(2e-4, rel=0.02)


@pytest.mark.parametrize("variant", ["", "reference"])
def test_a_graph_that_takes_only_a_few_rows_can_be_timed(timed, variant):
    def cost(rows, _):
        if rows > 2:
            raise hornbill.InputError("too many rows")
        return 0.001

    plan, _ = timed(cost, variant)
    assert plan.batch.batch_seconds == plan.single.seconds == pytest.approx(0.001)


def test_an_engine_that_barely_wins_one_row_loses_to_one_that_is_quicker_under_load():
    lone = Trial("onnxruntime", seconds=400, batch_seconds=390)
    loaded = Trial("openvino", seconds=500, batch_seconds=230)
    static = Trial("openvino", "static", seconds=410, batch_seconds=410)
    reference = Trial("tensorflow", "reference", seconds=450, batch_seconds=10)
    trials = [lone, loaded, static, reference]
    assert choose(trials, "auto") == (static, loaded)
    assert choose(trials, "onnxruntime") == (lone, lone)
