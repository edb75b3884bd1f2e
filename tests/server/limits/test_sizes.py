"""The real command, with its default limits and little memory to spare."""

import gzip
import json
import resource
import zlib

import grpc
import numpy as np
import psutil
import pytest

import hornbill
from tests.server.limits.wire import BODY, DIGIT, PIXELS, connect, head, reply_on
from tests.server.running import serve

DIGITS = "/v1/models/digits:predict"
MB = 1 << 20


@pytest.fixture(scope="module")
def server():
    with serve("--demo") as server:
        process = psutil.Process(server.process.pid)
        cap = process.memory_info().data + 400 * MB
        process.rlimit(resource.RLIMIT_DATA, (cap, cap))
        yield server
        reply = server.client.post(DIGITS, content=BODY)
        assert np.argmax(reply.json()["predictions"]) == DIGIT


def two_gigabytes():
    return (b" " * MB for _ in range(2048))


@pytest.mark.parametrize("fields", [[], ["Expect: 100-continue"]])
def test_a_vast_body_is_refused_before_it_is_sent(server, fields):
    with connect(server.client) as connection:
        connection.sendall(head(f"Content-Length: {2048 * MB}", *fields))
        status, document = reply_on(connection)
    assert status == 413 and "128 MB; this one is 2,048 MB" in document["error"]


@pytest.mark.parametrize(
    "headers", [{"content-length": str(2048 * MB)}, {}], ids=["sized", "chunked"]
)
def test_a_client_that_sends_two_gigabytes_before_it_reads_gets_its_413(server, headers):
    reply = server.client.post(DIGITS, content=two_gigabytes(), headers=headers)
    assert reply.status_code == 413 and "--max_body_mb" in reply.json()["error"]


@pytest.mark.parametrize("coding", ["gzip", "deflate"])
def test_a_bomb_is_refused(server, coding):
    stream = zlib.compressobj()
    block = stream.compress(b" " * MB) + stream.flush(zlib.Z_FULL_FLUSH)
    bomb = gzip.compress(b" " * MB) * 2048 if coding == "gzip" else block + block[2:] * 2047
    reply = server.client.post(DIGITS, content=bomb, headers={"content-encoding": coding})
    assert reply.status_code == 413 and "inflates to" in reply.json()["error"]


@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
def test_json_nested_a_hundred_thousand_deep_is_refused(server, opening):
    reply = server.client.post(DIGITS, content=b'{"instances": ' + opening * 100_000)
    assert reply.status_code in (400, 413) and "nest" in reply.json()["error"]


@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip])
def test_a_vast_grpc_message_is_refused(server, compression):
    with grpc.insecure_channel(server.grpc_address) as channel:
        call = channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
        with pytest.raises(grpc.RpcError) as refusal:
            call(bytes(600 * MB), compression=compression)
    assert refusal.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED


def test_each_limit_is_a_flag():
    flags = "--max_body_mb=1", "--max-in-flight-mb=1", "--client_timeout_seconds=90"
    with serve("--demo", *flags) as server:
        assert server.client.post(DIGITS, content=BODY.ljust(MB)).is_success
        assert server.client.post(DIGITS, content=BODY.ljust(MB + 1)).status_code == 413
        with (
            hornbill.Client(server.url) as client,
            pytest.raises(hornbill.InputError, match="1 MB"),
        ):
            client.predict("digits", np.array([PIXELS] * 9000, "f4"))
        rows = json.dumps({"instances": [PIXELS] * 3000}).encode()
        assert len(server.client.post(DIGITS, content=rows).json()["predictions"]) == 3000
