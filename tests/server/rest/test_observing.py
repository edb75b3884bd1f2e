"""Request ids, and the metrics of batches, fallbacks and versions."""

import asyncio
import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

import grpc
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from hornbill import asgi, demo
from hornbill.protocol import messages
from hornbill.server.rest.pipeline import Pipeline
from hornbill.server.service import Service
from hornbill.server.service.catalog import Catalog, Listing, Servable, State, Status
from hornbill.server.service.status import StatusCode
from tests.server.grpc.support import running
from tests.server.rest.listening import hosting, listening, service_of
from tests.support import wait_until

PREDICT, ROW = "/v1/models/digits:predict", demo.sample()[0]
IMAGE = {"instances": [ROW]}
MADE = re.compile("[0-9a-f]{32}").fullmatch
REPLACED = ["", "a" * 129, "two words", "<b>", 'a"b', "=A1", "%0d%0a", "${x}"]


def series(service, name):
    """A metric's values, by the values of its labels."""
    text = service.measure().render(service.catalog).decode()
    found = (s for family in text_string_to_metric_families(text) for s in family.samples)
    return {tuple(s.labels.values()): s.value for s in found if s.name == name}


@pytest.mark.parametrize("mounted", [False, True])
def test_a_harmless_id_is_echoed_and_any_other_is_replaced(models, mounted):
    with hosting(asgi(models)) if mounted else listening(service_of(models)) as client:

        def ask(sent, path=PREDICT, body=IMAGE):
            return client.post(path, json=body, headers={"X-Request-ID": sent}).headers

        version = "1" if mounted else "7"
        for path, body, named in [
            (PREDICT, IMAGE, version),
            (PREDICT, {"instances": [1]}, version),
            ("/v1/models/digits/versions/9:predict", IMAGE, None),
            ("/absent", IMAGE, None),
        ]:
            headers = ask("Order-4711/a.b", path, body)
            assert headers["x-request-id"] == "Order-4711/a.b"
            assert headers.get("x-model-version") == named
        made = [ask(sent)["x-request-id"] for sent in [*REPLACED, "é".encode()]]
        made += [client.get("/healthz").headers["x-request-id"] for _ in range(300)]
    assert all(map(MADE, made)) and len(set(made)) == len(made)


def test_malformed_http_gets_its_id_back(client):
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        connection.sendall(b"POST / HTTP/1.1\r\nX-Request-ID: mine\r\nContent-Length: x\r\n\r\n")
        reply = connection.recv(4096)
    assert reply.startswith(b"HTTP/1.1 400") and b"\r\nx-request-id: mine\r\n" in reply


def test_pages_may_send_and_read_the_headers(models):
    with listening(service_of(models, cors=True)) as client:
        headers = client.post(PREDICT, json=IMAGE).headers
    assert "X-Request-ID, traceparent" in headers["access-control-allow-headers"]
    assert "X-Request-ID, X-Model-Version" in headers["access-control-expose-headers"]


def test_the_logs_name_the_request_that_failed(capsys, caplog):
    with listening(service_of({"digits": object()}, access_log=True)) as client:
        reply = client.post(PREDICT, json=IMAGE)
    assert reply.status_code == 500
    assert json.loads(capsys.readouterr().out)["id"] == reply.headers["x-request-id"]
    assert reply.headers["x-request-id"] in caplog.text


def test_grpc_has_the_id_in_its_trailers_and_counts_a_failure_under_its_version(models, capsys):
    service = service_of(models, access_log=True, api_key="secret")
    no_inputs = messages.PredictRequest(model_spec={"name": "digits"}).SerializeToString()
    key = ("authorization", "Bearer secret")
    predict = "/tensorflow.serving.PredictionService/Predict"
    with running(service) as address, grpc.insecure_channel(address) as channel:

        def ask(method, body, *metadata):
            call = channel.unary_unary(method).future(body, metadata=metadata)
            return call.code().name, dict(call.trailing_metadata())["x-request-id"]

        assert ask("/grpc.health.v1.Health/Check", b"", ("x-request-id", "a")) == ("OK", "a")
        assert ask(predict, no_inputs, key, ("x-request-id", "b")) == ("INVALID_ARGUMENT", "b")
        assert ask(predict, no_inputs, ("x-request-id", "c")) == ("UNAUTHENTICATED", "c")
        _, made = ask(predict, b"\xff", key, ("x-request-id", "<b>"))
    assert MADE(made)
    logged = [json.loads(line)["id"] for line in capsys.readouterr().out.splitlines()]
    assert logged == ["a", "b", "c", made]
    assert series(service, ":tensorflow:serving:request_count_total") == {
        ("digits", "7", "INVALID_ARGUMENT"): 1,
        ("", "", "INVALID_ARGUMENT"): 1,
    }


def test_each_row_wait_and_fallback_is_counted_once_under_its_own_version(models):
    model = models["digits"]
    old, new = Servable("m", 1, model), Servable("m", 2, model)
    service, row = Service(Catalog.of([old, new])), np.float32([ROW])

    async def send():
        pipeline = Pipeline(service, asyncio.get_running_loop())
        await model.apredict(row)  # which is not the server's
        for servable, feeds in [(old, [row] * 20), (new, [row * np.nan, row, row.repeat(9000, 0)])]:
            plan = pipeline.plan(
                "POST", f"/v1/models/m/versions/{servable.version}:predict", {}, None
            )
            bodies = [json.dumps({"instances": x.tolist()}).encode() for x in feeds]
            await asyncio.gather(*(pipeline.answer(plan, body, b"id") for body in bodies))

    asyncio.run(send())
    assert series(service, "hornbill_batch_rows_sum") == {("m", "1"): 20, ("m", "2"): 9002}
    assert series(service, "hornbill_batch_rows_count")["m", "1"] < 20
    assert series(service, "hornbill_queue_seconds_count") == {("m", "1"): 20, ("m", "2"): 3}
    assert series(service, "hornbill_queue_seconds_sum")["m", "1"] > 0
    assert series(service, "hornbill_fallbacks_total") == {("m", "1"): 0, ("m", "2"): 1}


def test_requests_are_in_flight_until_they_are_answered(models):
    model, release = models["digits"], Event()

    async def held(x, signature):
        await asyncio.to_thread(release.wait, 60)
        return await model.apredict(x, signature)

    slow = SimpleNamespace(**vars(model), signature=model.signature, apredict=held)
    service = service_of({"digits": slow})
    with listening(service) as client, ThreadPoolExecutor() as pool:
        replies = [pool.submit(client.post, PREDICT, json=IMAGE) for _ in range(3)]
        wait_until(lambda: series(service, "hornbill_requests_in_flight") == {("digits",): 3})
        release.set()
        assert all(reply.result().is_success for reply in replies)
    assert series(service, "hornbill_requests_in_flight") == {("digits",): 0}


def test_only_a_few_ended_versions_and_models_keep_their_series(models):
    model, ended = models["digits"], Status(State.END)
    statuses = dict.fromkeys(range(1, 50), ended) | {50: Status(State.AVAILABLE)}
    statuses |= dict.fromkeys((51, 52, 53), Status(State.END, StatusCode.UNKNOWN, "broken"))
    listings = {name: Listing({1: ended}) for name in "abcd"}
    listings["m"] = Listing(statuses, {50: Servable("m", 50, model)}, 50)
    service = Service(Catalog(listings))
    for name, version in [*(("m", number) for number in range(1, 51)), ("a", 1), ("d", 1)]:
        service.record(name, version, "predict", "REST", StatusCode.OK, [0.1])
    counted = series(service, ":tensorflow:serving:request_count_total")
    assert {key[:2] for key in counted} == {("m", "48"), ("m", "49"), ("m", "50"), ("d", "1")}
    assert series(service, "hornbill_version_state").keys() == {
        *((name, "1", "END", "OK") for name in "cd"),
        *(("m", version, "END", "OK") for version in ("48", "49")),
        ("m", "50", "AVAILABLE", "OK"),
        *(("m", version, "END", "UNKNOWN") for version in ("52", "53")),
    }
    assert series(service, "hornbill_version_engine") == {("m", "50", model.engine): 1}
