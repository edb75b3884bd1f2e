"""The client against stand-ins that answer as TensorFlow Serving does, which cannot be run here."""

import http.server
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import json_format
from tensorflow_serving.apis import get_model_metadata_pb2, predict_pb2, prediction_service_pb2_grpc

import hornbill
from hornbill import Client, TensorSpec


def info(dtype, *sizes, **more):
    dims = [{"size": str(size), "name": ""} for size in sizes]
    shape = {"dim": dims, "unknown_rank": not sizes}
    return {"dtype": dtype, "tensor_shape": shape, **(more or {"name": "t:0"})}


def signature(inputs, outputs):
    return {"inputs": inputs, "outputs": outputs, "method_name": "", "defaults": {}}


SIGNATURES = {
    "__saved_model_init_op": signature({}, {"__saved_model_init_op": info("DT_INVALID")}),
    "sparse": signature({"x": info("DT_FLOAT", -1, coo_sparse={})}, {"y": info("DT_FLOAT")}),
    "short": signature({"x": info("DT_BFLOAT16", -1)}, {"y": info("DT_FLOAT")}),
    "serving_default": signature(
        {"x": info("DT_FLOAT", -1, 1), "n": info("DT_INT64", -1), "s": info("DT_STRING")},
        {"y": info("DT_FLOAT_REF", -1), "raw": info("DT_STRING", -1)},
    ),
}
FEED = {"x": [[np.nan], [2]], "n": [1.0, 2**40], "s": ["é", b"\xff"]}
REPLY = b'{"outputs": {"y": [7e+06, -Infinity, 2.33333325], "raw": ["\xff\\u0000"]}}'


def assert_answer(answer):
    want = np.array([7e6, -np.inf, 2.33333325], np.float32)
    np.testing.assert_array_equal(answer["y"], want, strict=True)
    assert answer["raw"].tolist() == [b"\xff\0"]


@pytest.fixture
def rest():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            metadata = {"metadata": {"signature_def": {"signature_def": SIGNATURES}}}
            self.answer(200, json.dumps(metadata).encode())

        def do_POST(self):
            server.seen = self.path, self.rfile.read(int(self.headers["content-length"]))
            self.answer(*server.reply)

        def answer(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.reply, server.client = (200, REPLY), Client(f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


def test_only_signatures_that_numpy_can_hold_are_read(rest):
    [found] = rest.client.signatures("m").values()
    assert found.inputs == {
        "n": TensorSpec(np.dtype("int64"), (None,)),
        "s": TensorSpec(np.dtype(object), None),
        "x": TensorSpec(np.dtype("float32"), (None, 1)),
    }


def test_rest_requests_use_only_literals_that_tf_serving_accepts(rest):
    assert_answer(rest.client.predict("a b", FEED, label="x/y"))
    assert rest.seen == (
        "/v1/models/a%20b/labels/x%2Fy:predict",
        b'{"signature_name":"serving_default","inputs":{"x":[[NaN],[2.0]],"n":[1,1099511627776],'
        b'"s":[{"b64":"w6k="},{"b64":"/w=="}]}}',
    )


@pytest.mark.parametrize(
    ("status", "body", "error"),
    [
        (400, b'{"error": "told"}', hornbill.InputError),
        (403, b'{"error": "told"}', hornbill.AccessError),
        (404, b"<html>told</html>", hornbill.NotFoundError),
        (429, b'{"error": "told"}', hornbill.UnavailableError),
        (500, b'{"error": "told"}', hornbill.RemoteError),
        (503, b'{"error": "told"}', hornbill.UnavailableError),
        (504, b'{"error": "told"}', hornbill.DeadlineError),
        (200, b"<html>told</html>", hornbill.RemoteError),
        (200, b'{"told": 1}', hornbill.RemoteError),
    ],
)
def test_each_status_has_its_error(rest, status, body, error):
    rest.reply = status, body
    with pytest.raises(error, match="told") as caught:
        rest.client.predict("m", FEED)
    assert type(caught.value) is error


def test_grpc_requests_are_read_by_tensorflow_itself():
    seen = []

    class Servicer(prediction_service_pb2_grpc.PredictionServiceServicer):
        def GetModelMetadata(self, request, context):
            assert request.metadata_field == ["signature_def"]
            response = get_model_metadata_pb2.GetModelMetadataResponse()
            shown = get_model_metadata_pb2.SignatureDefMap()
            json_format.ParseDict({"signature_def": SIGNATURES}, shown)
            response.metadata["signature_def"].Pack(shown)
            return response

        def Predict(self, request, context):
            seen.append(request)
            outputs = {"y": [7e6, -np.inf, 2.33333325], "raw": [b"\xff\0"]}
            return predict_pb2.PredictResponse(
                outputs={name: tf.make_tensor_proto(value) for name, value in outputs.items()}
            )

    server = grpc.server(ThreadPoolExecutor(1))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(Servicer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with Client(f"grpc://127.0.0.1:{port}") as client:
        assert list(client.signatures("m")) == ["serving_default"]
        assert_answer(client.predict("m", FEED))
        client.predict("m", FEED, version=0)
    server.stop(None)
    assert [item.model_spec.WhichOneof("version_choice") for item in seen] == [None, "version"]
    types = {"x": tf.float32, "n": tf.int64, "s": tf.string}
    parsed = {
        name: tf.io.parse_tensor(tensor.SerializeToString(), types[name]).numpy().tolist()
        for name, tensor in seen[0].inputs.items()
    }
    np.testing.assert_equal(parsed, {**FEED, "s": ["é".encode(), b"\xff"]})
