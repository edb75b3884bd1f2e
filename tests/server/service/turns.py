"""Requests that reach a service in one turn of its event loop, and the same ones one by one."""

import asyncio
import json

import numpy as np

from hornbill.server.rest.pipeline import Pipeline


def post(pipeline, path, document):
    body = document if isinstance(document, bytes) else json.dumps(document).encode()
    return pipeline.answer(pipeline.plan("POST", path, {}, None), body, b"id")


def assert_each_is_answered_as_if_alone(service, path, documents):
    """Returns their statuses, and the most rows that ran at once while they came together."""

    async def send():
        pipeline = Pipeline(service, asyncio.get_running_loop())
        together = await asyncio.gather(*(post(pipeline, path, item) for item in documents))
        [tally] = service.metrics.tallies.values()
        most = 2 ** np.flatnonzero(tally.rows[:-1])[-1]
        return together, most, [await post(pipeline, path, item) for item in documents]

    together, most, alone = asyncio.run(send())
    for got, want in zip(together, alone, strict=True):
        assert (got.status, got.headers) == (want.status, want.headers)
        assert_alike(json.loads(got.body), json.loads(want.body))
    assert not service.measure().in_flight.total()
    return [reply.status for reply in together], most


def assert_alike(got, want):
    assert type(got) is type(want)
    if isinstance(want, dict):
        assert got.keys() == want.keys()
        got, want = list(got.values()), list(want.values())
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            assert_alike(*pair)
    elif isinstance(want, float):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-6)
    else:
        assert got == want
