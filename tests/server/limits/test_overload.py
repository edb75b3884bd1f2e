"""A worker that has too much refuses the rest, and only for the model that is full."""

import gzip
from contextlib import ExitStack

import pytest

from hornbill.server.http import pacing
from hornbill.server.service import admission
from hornbill.server.service.admission import ModelAdmission
from hornbill.server.service.capacity import Capacity
from tests.server.limits.wire import BODY, connect, head, is_right, reply_on, whole
from tests.server.rest.listening import listening, service_of
from tests.support import wait_until


def post(client, body=BODY, model="digits", **headers):
    return client.post(f"/v1/models/{model}:predict", content=body, headers=headers)


def test_a_full_model_refuses_and_recovers_while_others_answer(digits, gated):
    service = service_of({"digits": digits, "gated": gated}, capacity=Capacity(max_requests=3))
    with listening(service) as client, ExitStack() as stack:
        admitted = [stack.enter_context(connect(client)) for _ in range(3)]
        for connection in admitted:
            connection.sendall(whole(model="gated"))
        wait_until(lambda: gated.came == 3)

        refused = post(client, model="gated")
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
        assert "--max_requests" in refused.json()["error"]
        with connect(client) as early:  # before its body has come
            early.sendall(head("Content-Length: 9999999", model="gated"))
            assert reply_on(early)[0] == 429
        assert post(client).is_success and client.get("/readyz").is_success

        gated.gate.set()
        assert all(is_right(*reply_on(connection)) for connection in admitted)
        assert post(client, model="gated").is_success


def test_only_a_storm_of_refusals_is_slowed_and_by_no_more_than_they_ask(monkeypatch):
    now = 9
    monkeypatch.setattr(pacing, "monotonic", lambda: now)
    pacer = pacing.RetryPacer()
    delays = [pacer.delay() for _ in range(5000)]
    assert delays == sorted(delays) and (delays[90], delays[-1]) == (0, 1)
    now += 2
    for _ in range(5000):
        now += 0.001
        assert pacer.delay() == 0


def test_a_connection_that_is_slowed_is_still_answered(digits, gated, monkeypatch):
    monkeypatch.setattr(pacing.RetryPacer, "delay", lambda _: 0.01)
    service = service_of({"digits": digits, "gated": gated}, capacity=Capacity(max_requests=1))
    with listening(service) as client, connect(client) as first, connect(client) as second:
        first.sendall(whole(model="gated"))
        wait_until(lambda: gated.came)
        for model, status in [("gated", 429), ("gated", 429), ("digits", 200)]:
            second.sendall(whole(model=model))
            assert reply_on(second)[0] == status


def test_bytes_in_flight_are_bounded_and_small_requests_still_pass(digits, gated):
    service = service_of({"digits": digits, "gated": gated}, capacity=Capacity(max_in_flight_mb=1))
    large = BODY.ljust(1_500_000)
    with listening(service) as client, connect(client) as first, connect(client) as promiser:
        promiser.sendall(head("Content-Length: 100000000"))  # which holds nothing
        first.sendall(whole(large, "gated"))
        wait_until(lambda: gated.came)

        for refused in (
            post(client, large),
            post(client, iter([large])),
            post(client, gzip.compress(large), **{"content-encoding": "gzip"}),
        ):
            assert refused.status_code == 429 and "--max_in_flight_mb" in refused.text
        assert post(client).is_success

        gated.gate.set()
        assert is_right(*reply_on(first)) and post(client, large).is_success


@pytest.mark.parametrize(("pace", "admitted"), [(1 / 1024, 4096), (1 / 32, 161), (10, 64)])
def test_a_queue_holds_five_seconds_of_work_at_the_model_s_own_pace(monkeypatch, pace, admitted):
    now = 0
    monkeypatch.setattr(admission, "monotonic", lambda: now)
    lane, count = ModelAdmission(Capacity()), 0
    for _ in range(10):
        lane.enter()
        now += pace
        lane.leave(1, answered=True)
        now += 100  # idle time is not work
    while not (refusal := lane.enter()):
        count += 1
    assert count == admitted and "busy" in str(refusal)
