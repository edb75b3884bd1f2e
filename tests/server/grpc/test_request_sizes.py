"""What a small message may claim, and that no damaged one fails the server."""

import asyncio
import threading

import grpc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from hornbill.protocol import messages, tensors, v2
from hornbill.protocol.limits import Limits
from hornbill.server.service import ServerConfig, Service, awaiting, calls
from hornbill.server.service.capacity import Capacity
from tests.protocol.mutations import mutated, seeded
from tests.server.grpc.support import DTYPES, assert_same, extremes, running

PATHS = {
    "PredictRequest": "/tensorflow.serving.PredictionService/Predict",
    "ClassificationRequest": "/tensorflow.serving.PredictionService/Classify",
    "RegressionRequest": "/tensorflow.serving.PredictionService/Regress",
    "MultiInferenceRequest": "/tensorflow.serving.PredictionService/MultiInference",
    "ModelInferRequest": "/inference.GRPCInferenceService/ModelInfer",
}
FLOAT, STRING = 1, 7
Status = grpc.StatusCode


@pytest.fixture(scope="module")
def call(catalog):
    """The code of a call, and its reply or else its message."""
    service = Service(catalog, ServerConfig(limits=Limits(max_rows=50, max_tensor_mb=1)))
    with running(service) as address, grpc.insecure_channel(address) as channel:

        def call(request, body=None):
            method = channel.unary_unary(PATHS[request.DESCRIPTOR.name])
            try:
                return Status.OK, method(request.SerializeToString() if body is None else body)
            except grpc.RpcError as error:
                return error.code(), error.details()

        yield call


def tensor(dtype, *shape, **fields):
    return {"dtype": dtype, "tensor_shape": {"dim": [{"size": n} for n in shape]}, **fields}


def predict(signature="", **inputs):
    spec = {"name": "m", "signature_name": signature}
    return messages.PredictRequest(model_spec=spec, inputs=inputs)


def infer(*shapes, values=()):
    inputs = [
        {"name": "xy"[n], "datatype": "FP32", "shape": shape, "contents": {"fp32_contents": values}}
        for n, shape in enumerate(shapes)
    ]
    return messages.ModelInferRequest(model_name="m", inputs=inputs)


def with_examples(count, note=0):
    """A request of each kind that takes examples."""
    one = {"features": {"feature": {"x": {"float_list": {"value": [1]}}}}}
    context = {"k": {"float_list": {"value": [2]}}, "n": {"bytes_list": {"value": [bytes(note)]}}}
    held = {"examples": [one] * count, "context": {"features": {"feature": context}}}
    given = {"example_list_with_context": held}
    classify, regress = ({"name": "m", "signature_name": name} for name in ("classify", "regress"))
    task = {"model_spec": regress, "method_name": "tensorflow/serving/regress"}
    return [
        messages.ClassificationRequest(model_spec=classify, input=given),
        messages.RegressionRequest(model_spec=regress, input=given),
        messages.MultiInferenceRequest(tasks=[task], input=given),
    ]


GOOD = [
    predict(x=tensor(FLOAT, 50, 2, float_val=[1])),
    predict("text", text=tensor(STRING, 50, string_val=[bytes(10_000)])),
    infer([50, 2], values=[1] * 100),
    *with_examples(50, 10_000),
]
TOO_MANY_ROWS = [
    predict(x=tensor(FLOAT, 51, 2)),
    predict(x=tensor(FLOAT, 10**9, 0)),
    infer([51, 2], values=[1] * 102),
    *with_examples(51),
]
TOO_MANY_BYTES = [
    predict(x=tensor(FLOAT, 1, 10**9, float_val=[1])),
    predict(x=tensor(FLOAT, 0, 2**62, 2**62)),
    predict(x=tensor(FLOAT, 1, 200_000), y=tensor(FLOAT, 1, 200_000)),
    predict(**{str(number): tensor(FLOAT) for number in range(2000)}),
    predict("text", text=tensor(STRING, 50, string_val=[bytes(30_000)])),
    predict("text", text=tensor(STRING, 1, 100_000)),
    infer([1, 10**9]),
    infer([1, 200_000], [1, 200_000]),
    *with_examples(50, 30_000),
]


def test_each_limit_holds_on_each_call_and_no_sooner(call):
    assert [call(request)[0] for request in GOOD] == [Status.OK] * len(GOOD)
    for flag, requests in (("--max_rows", TOO_MANY_ROWS), ("--max_tensor_mb", TOO_MANY_BYTES)):
        for number, (code, text) in enumerate(map(call, requests)):
            assert code == Status.RESOURCE_EXHAUSTED and flag in text, (number, text)


def test_a_large_message_that_runs_no_model_counts_as_bytes_in_flight(catalog):
    service = Service(catalog, ServerConfig(capacity=Capacity(max_in_flight_mb=1)))
    spec = {"name": "m", "signature_name": "a" * 600_000}
    body = messages.GetModelStatusRequest(model_spec=spec).SerializeToString()
    with running(service) as address, grpc.insecure_channel(address) as channel:
        status = channel.unary_unary("/tensorflow.serving.ModelService/GetModelStatus")
        assert status(body) and status(body)  # so each gave its bytes back
        service.byte_budget.take(600_000)
        assert status.future(body).code() is Status.RESOURCE_EXHAUSTED


def test_a_large_claim_is_not_filled_on_the_event_loop(catalog, monkeypatch):
    fill, threads = tensors.Sent.array, []
    monkeypatch.setattr(
        tensors.Sent, "array", lambda sent: threads.append(threading.get_ident()) or fill(sent)
    )
    for rows in (1, 100_000):
        request = predict(x=tensor(FLOAT, rows, 2, float_val=[2]))
        sent = asyncio.run(awaiting.answer(Service(catalog), calls.PREDICT, request))
        reply = messages.PredictResponse.FromString(sent)
        assert list(reply.outputs["y"].float_val) == [3, 3] * rows
    assert [thread == threading.get_ident() for thread in threads] == [True, False]


def echoes(feed, as_content=False):
    """A Predict and a ModelInfer of the same tensors."""
    first = predict("echo")
    choice = {"signature_name": {"string_param": "echo"}}
    second = messages.ModelInferRequest(model_name="m", parameters=choice)
    for name, array in feed.items():
        tensors.encode(array, first.inputs[name], as_content)
        second.inputs.add(name=name, datatype=v2.datatype_of(name, array.dtype), shape=array.shape)
        second.raw_input_contents.append(v2.to_raw(array))
    return first, second


SHAPES = arrays.array_shapes(min_dims=0, min_side=0, max_side=3)
FEEDS = st.fixed_dictionaries(
    {
        name: arrays.arrays(name, SHAPES, elements=st.binary() if name == "object" else None)
        for name in DTYPES
    }
)


@settings(seeded, max_examples=25)
@given(FEEDS, st.booleans())
def test_any_tensors_come_back_as_they_went(call, feed, as_content):
    first, second = echoes(feed, as_content)
    outputs = messages.PredictResponse.FromString(call(first)[1]).outputs
    assert_same({name: tensors.decode(name, outputs[name]) for name in outputs}, feed)
    reply = messages.ModelInferResponse.FromString(call(second)[1])
    pairs = zip(reply.outputs, reply.raw_output_contents, strict=True)
    assert_same({t.name: v2.from_raw(t.name, t.datatype, t.shape, raw) for t, raw in pairs}, feed)


SMALL = [
    predict(x=tensor(FLOAT, 1, 2, float_val=[1, 2])),
    predict("pair", a=tensor(FLOAT, 1, tensor_content=bytes(4))),
    predict("text", text=tensor(STRING, 2, string_val=[b"a"])),
    infer([1, 2], values=[1, 2]),
    *echoes({name: extremes(name) for name in DTYPES}),
    *with_examples(2),
]


@pytest.mark.slow
@settings(seeded, max_examples=3000)
@given(st.sampled_from(SMALL), st.data())
def test_no_damaged_message_fails_the_server(call, good, data):
    body = bytearray(good.SerializeToString(deterministic=True))
    if data.draw(st.booleans()):  # a change of length seldom leaves a message that parses
        body = data.draw(mutated(st.just(bytes(body))) | st.binary())
    else:
        for _ in range(data.draw(st.integers(1, 2))):
            body[data.draw(st.integers(0, len(body) - 1))] = data.draw(st.integers(0, 24))
    code, text = call(good, bytes(body))
    assert code not in (Status.INTERNAL, Status.UNKNOWN, Status.UNAVAILABLE), text
