"""Requests that share a turn run as one, and each gets the reply that it would have had alone."""

import asyncio
import gc
import json
import weakref
from math import inf

import grpc
import numpy as np
import pytest

import hornbill
from hornbill.core import deadlines
from hornbill.protocol import messages, tensors
from hornbill.runtime import internals
from hornbill.runtime.runner import Runner
from hornbill.server.http import Connections
from hornbill.server.rest.pipeline import Pipeline
from hornbill.server.service import awaiting, calls, repeats
from hornbill.server.service.catalog import Catalog
from hornbill.server.service.dispatcher import Dispatcher
from hornbill.server.service.jobs import Endpoint, Target
from tests.server.grpc.support import running
from tests.server.limits.wire import connect, replies, whole
from tests.server.rest.listening import listening, service_of
from tests.server.service.turns import assert_each_is_answered_as_if_alone, post
from tests.support import assert_close, wait_until

PREDICT = "/v1/models/m:predict"
X = np.random.default_rng(0).normal(size=(40, 6)).astype("f4")


@pytest.fixture(scope="module")
def mlp(zoo):
    with hornbill.load(zoo / "mlp.keras", engine="onnxruntime") as model:
        yield model


def test_rows_of_every_form_among_bad_ones(mlp):
    rows = X.tolist()
    good = [
        *({"instances": [row]} for row in rows[:9]),
        {"instances": rows[9:12]},
        {"instances": [{"features": rows[12]}]},
        {"inputs": rows[13:15]},
        {"inputs": {"features": rows[15:16]}},
        {"instances": rows[16:18], "signature_name": "serving_default"},
        {"instances": [[float("nan")] * 6]},
        {"instances": [[1e30] * 6]},
    ]
    bad = [
        {"instances": []},
        {"instances": rows[0]},
        {"instances": [rows[0], rows[1][:5]]},
        {"instances": [["1"] * 6]},
        {"instances": [[None] * 6]},
        {"instances": rows[:1], "signature_name": "absent"},
        b'{"instances": [[1, 2, 3, 4, 5, 6]',
        b"[[1, 2, 3, 4, 5, 6]]}",
    ]
    sent = [*good[:5], *bad, *good[5:]]
    statuses, _ = assert_each_is_answered_as_if_alone(service_of({"m": mlp}), PREDICT, sent)
    assert statuses == [200] * 5 + [400] * len(bad) + [200] * (len(good) - 5)


def test_each_v2_request_keeps_its_own_id(mlp):
    tensor = {"name": "features", "datatype": "FP32", "shape": [1, 6]}
    sent = [{"id": str(n), "inputs": [tensor | {"data": x}]} for n, x in enumerate(X[:8].tolist())]
    found = assert_each_is_answered_as_if_alone(service_of({"m": mlp}), "/v2/models/m/infer", sent)
    assert found == ([200] * 8, 8)


def test_sequences_of_different_lengths_are_not_padded(zoo):
    sent = [{"instances": [[n + 1] * (3 + n % 2)]} for n in range(16)] + [{"instances": [[50]]}]
    with hornbill.load(zoo / "lstm.h5") as model:
        found = assert_each_is_answered_as_if_alone(service_of({"m": model}), PREDICT, sent)
    assert found == ([200] * 16 + [400], 8)


def test_a_request_that_only_the_engine_refuses_fails_alone(zoo):
    sent = [{"instances": [{"pair": [n, n], "age": [n]}]} for n in (1, 2, 10, 3, 4)]
    with hornbill.load(zoo / "towers.keras", engine="onnxruntime") as model:
        service = service_of({"m": model})
        statuses, _ = assert_each_is_answered_as_if_alone(service, PREDICT, sent)
    assert statuses == [200, 200, 400, 200, 200]
    assert service.metrics.tallies["m", 7].fallbacks == 2  # the bad one, each time


def test_requests_with_bad_ids_leave_the_others_together(tmp_path):
    import keras

    ids = keras.Input((2,), dtype="int32")
    keras.Model(ids, keras.layers.Embedding(20, 2)(ids)).save(tmp_path / "m.keras")
    sent = [{"instances": [[n, 1]] * (1 + n % 2)} for n in (0, 1, 99, 2, 3, 4, 98, 5)]
    with hornbill.load(tmp_path / "m.keras") as model:
        found = assert_each_is_answered_as_if_alone(service_of({"m": model}), PREDICT, sent)
    assert found == ([200, 200, 400, 200, 200, 200, 400, 200], 16)


def test_no_batch_is_larger_than_its_bound(zoo):
    sent = [{"instances": [row]} for row in X[:21].tolist()]
    with hornbill.load(zoo / "mlp.keras") as model:
        internals.bound_batches(model, 4)
        found = assert_each_is_answered_as_if_alone(service_of({"m": model}), PREDICT, sent)
    assert found == ([200] * 21, 4)


def test_small_requests_need_no_task_future_or_timer(mlp, monkeypatch):
    written = []

    class Wire(asyncio.Transport):
        write, is_closing = written.append, bool

        def set_write_buffer_limits(self, _):
            pass

    async def send():
        connections, loop = Connections(service_of({"m": mlp})), asyncio.get_running_loop()
        with monkeypatch.context() as patch:
            for name in ("create_task", "create_future", "call_at"):
                patch.setattr(loop, name, None)
            for row in X[:3].tolist():
                connection = connections.connect()
                connection.connection_made(Wire())
                connection.data_received(whole(json.dumps({"instances": [row]}).encode(), "m"))
            await asyncio.sleep(0)

    asyncio.run(send())
    answers = [json.loads(reply.partition(b"\r\n\r\n")[2])["predictions"][0] for reply in written]
    assert_close(np.float32(answers), mlp.predict(X[:3]))


class Held:
    """A model whose calls wait until `go` is set."""

    def __init__(self, model):
        self._model, self.go, self.came, self.dropped = model, asyncio.Event(), asyncio.Event(), 0

    def __getattr__(self, name):
        return getattr(self._model, name)

    async def apredict(self, x, signature):
        self.came.set()
        try:
            await self.go.wait()
        except asyncio.CancelledError:
            self.dropped += 1
            raise
        return await self._model.apredict(x, signature)


@pytest.mark.parametrize("leaving", [1, 3])
def test_a_job_is_dropped_only_when_all_its_clients_have_left(mlp, leaving):
    service = service_of({"m": (held := Held(mlp))})

    async def send():
        pipeline = Pipeline(service, asyncio.get_running_loop())
        sent = [post(pipeline, PREDICT, {"instances": [row]}) for row in X[:3].tolist()]
        tasks = list(map(asyncio.create_task, sent))
        await held.came.wait()
        for task in tasks[:leaving]:
            task.cancel()
        await asyncio.wait(tasks[:leaving])
        held.go.set()
        return await asyncio.gather(*tasks[leaving:])

    for row, reply in zip(X[leaving:3], asyncio.run(send()), strict=True):
        assert_close(np.float32(json.loads(reply.body)["predictions"]), mlp.predict(row[None]))
    assert held.dropped == (leaving == 3)
    assert f'status="CANCELLED"}} {leaving}\n'.encode() in service.metrics.render()


def test_every_request_of_a_job_that_hangs_is_refused_in_time(mlp):
    service = service_of({"m": (held := Held(mlp))}, rest_timeout_seconds=0.05)

    async def send():
        pipeline = Pipeline(service, asyncio.get_running_loop())
        body = {"instances": X[:1].tolist()}
        late = await asyncio.gather(*(post(pipeline, PREDICT, body) for _ in range(3)))
        return [reply.status for reply in late if b"--rest_api_timeout_in_ms" in reply.body]

    assert asyncio.run(send()) == [504] * 3
    assert held.dropped == 1 and not service.measure().in_flight.total()


def predict_request(x, as_content=True, **fields):
    request = messages.PredictRequest(model_spec={"name": "m"}, **fields)
    tensors.encode(x, request.inputs["features"], as_content)
    return request.SerializeToString()


@pytest.mark.parametrize("as_content", [True, False])
def test_grpc_calls_that_differ_only_in_their_numbers_are_read_together(mlp, as_content):
    feeds = [X[:1], X[1:2], X[2:4], X[4:5], X[5:6].view("i4"), X[6:7].reshape(2, 3), X[7:8]]
    service, endpoint = service_of({"m": mlp}), Endpoint(calls.PREDICT, Target("m"))

    def calls_of(loop):
        for feed in feeds:
            body = predict_request(feed, as_content)
            call = awaiting.AwaitedCall(endpoint, messages.PredictRequest.FromString(body), b"id")
            call.serialised, call.ended = body, loop.create_future()
            yield call

    async def send():
        loop = asyncio.get_running_loop()
        dispatcher, sent = Dispatcher(service, awaiting.transport(), loop), [*calls_of(loop)]
        job, _ = repeats.read_together(calls.PREDICT.read, service, sent)
        assert job.calls == [sent[number] for number in (0, 1, 3, 6)]
        for call in sent:
            dispatcher.submit(call, 0)
        return await asyncio.gather(*(call.ended for call in sent))

    for number, (feed, reply) in enumerate(zip(feeds, asyncio.run(send()), strict=True)):
        assert (reply is None) == (number in (4, 5))
        if reply:
            scores = messages.PredictResponse.FromString(reply).outputs["scores"]
            assert_close(tensors.decode("scores", scores), mlp.predict(feed))


def test_a_tensor_s_bytes_that_end_a_request_by_chance_are_not_taken_for_it():
    x = np.frombuffer(b"abcd" * 6, "f4")[None]
    assert repeats._head(predict_request(x), x)
    assert repeats._head(predict_request(x, output_filter=["abcd" * 6]), x) is None


def test_zeros_of_another_type_do_not_pass_for_the_tensor_s_bytes():
    zeros = np.zeros((1, 6), "f4")
    assert repeats._head(predict_request(zeros.view("i4")), zeros) is None


def test_a_request_does_not_run_by_the_deadline_of_the_one_before(mlp, monkeypatch):
    seen, attempt = [], Runner.attempt

    def watched(*given):
        seen.append(deadlines.current.get())
        return attempt(*given)

    monkeypatch.setattr(Runner, "attempt", watched)
    small = json.dumps({"instances": X[:1].tolist()}).encode()
    with listening(service_of({"m": mlp})) as client, connect(client) as connection:
        connection.sendall(whole(small.ljust(70_000), "m") + whole(small, "m"))
        assert [status for status, _ in replies(connection, 2)] == [200, 200]
    assert seen[1] == inf


def test_a_batch_does_not_run_by_the_deadline_of_its_first_request(mlp, monkeypatch):
    attempt = Runner.attempt

    def in_time(*given):
        deadlines.seconds_left()  # as a string prefix does
        return attempt(*given)

    async def ask(deadline):
        deadlines.current.set(deadline)
        return await mlp.apredict(X[:1])

    async def send():
        return await asyncio.gather(ask(0), ask(inf), return_exceptions=True)

    monkeypatch.setattr(Runner, "attempt", in_time)
    assert_close(asyncio.run(send())[1], mlp.predict(X[:1]))


@pytest.mark.parametrize("rows", [1, 20_000])
@pytest.mark.parametrize("over", ["REST", "GRPC"])
def test_a_refused_request_does_not_keep_its_version_loaded(mlp, over, rows):
    service, x = service_of({"m": mlp}), np.ones((rows, 5), "f4")
    version = weakref.ref(service.catalog.find("m"))
    gc.disable()
    try:
        with (
            listening(service) as client,
            running(service) as address,
            grpc.insecure_channel(address) as channel,
        ):
            if over == "REST":
                assert client.post(PREDICT, json={"instances": x.tolist()}).status_code == 400
            else:
                predict = channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
                with pytest.raises(grpc.RpcError, match="must have shape"):
                    predict(predict_request(x))
            service.catalog = Catalog()
            wait_until(lambda: version() is None, 10)
    finally:
        gc.enable()
