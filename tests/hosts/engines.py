"""A handle on every engine, for the applications that these tests start."""

import asyncio
from contextlib import closing
from functools import cache

import numpy as np

import hornbill
from tests.cases import Case
from tests.support import ENGINES, made_by

ALL = [*ENGINES, "litert"]
_LITE = Case("tf215-tflite-float")


def load(engines=ALL):
    """With two threads each, so that the engines have thread pools to lose in a fork."""
    _recorded()  # before any threads: early Python 3.11 can fail when two are in `np.load`
    paths = dict.fromkeys(ENGINES, made_by("tests.zoo") / "lstm.h5") | {"litert": _LITE.model}
    return [hornbill.load(paths[name], engine=name, threads=2) for name in engines]


@cache
def _recorded():
    with np.load(made_by("tests.zoo") / "lstm.npz") as lstm:
        lite = _LITE.arrays("in")["image"], _LITE.arrays("out")["scores"]
        return dict.fromkeys(ENGINES, (lstm["x"], lstm["y"])) | {"litert": lite}


def right(models):
    """The engines that give the recorded answers, for many rows and for one."""
    recorded = _recorded()
    return [
        model.engine
        for model in models
        for x, y in [recorded[model.engine]]
        if np.allclose(model.predict(x), y, 1e-4, 1e-5)
        and np.allclose(model.predict(x[:1]), y[:1], 1e-4, 1e-5)
    ]


def use_from_a_loop(models):
    """Leaves each model with the threads that `apredict` starts."""
    recorded = _recorded()
    # Not asyncio.run, which would replace the SIGINT handler by which uWSGI stops its workers.
    with closing(asyncio.new_event_loop()) as loop:
        for model in models:
            loop.run_until_complete(model.apredict(recorded[model.engine][0]))


def close(models):
    for model in models:
        model.close()
