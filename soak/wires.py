"""The four ways to ask for a prediction. Each holds one connection, and never retries."""

import json
import re
import socket
import struct
from contextlib import suppress

import grpc
import numpy as np
import urllib3

from hornbill.protocol import messages

HUNG_SECONDS = 60


class Hung(Exception):
    """No reply came."""


class Cut(Exception):
    """The connection broke."""


class Refused(Exception):
    """The server says that the request is wrong."""


def _v2_input(key, x):
    return {"name": key, "datatype": "BYTES" if x.dtype == object else "FP32", "shape": x.shape}


class _Rest:
    transport = "REST"

    def __init__(self, ports):
        self._address = "127.0.0.1", ports[self.transport]
        self._pool = urllib3.HTTPConnectionPool(*self._address, HUNG_SECONDS, retries=False)

    def send(self, name, body):
        """The outputs, and the version if the reply names one."""
        try:
            reply = self._pool.request("POST", self.path.format(name), body)
        except urllib3.exceptions.ReadTimeoutError:
            raise Hung from None
        except urllib3.exceptions.ProtocolError as error:
            raise Cut(error) from None
        if reply.status != 200:
            raise (Refused if reply.status == 400 else RuntimeError)(reply.status, reply.data)
        return self.decode(reply.json())

    def abandon(self, name, body, random):
        """Hang up in the middle of the request, or just after it."""
        head = f"POST {self.path.format(name)} HTTP/1.1\r\nContent-Length: {len(body)}\r\n"
        request = head.encode() + b"Host: localhost\r\n\r\n" + body
        with socket.create_connection(self._address) as line, suppress(ConnectionError):
            line.sendall(request[: random.choice([len(request), random.integers(len(request))])])

    def close(self):
        self._pool.close()


class RestServing(_Rest):
    path = "/v1/models/{}:predict"

    def encode(self, name, key, x):
        return json.dumps({"inputs": {key: x.tolist()}}).encode()

    def decode(self, reply):
        return np.array(reply["outputs"]), None


class RestV2(_Rest):
    path = "/v2/models/{}/infer"

    def encode(self, name, key, x):
        tensor = {**_v2_input(key, x), "data": x.ravel().tolist()}
        return json.dumps({"inputs": [tensor]}).encode()

    def decode(self, reply):
        [y] = reply["outputs"]
        return np.reshape(y["data"], y["shape"]), int(reply["model_version"])


class _Grpc:
    transport = "gRPC"

    def __init__(self, ports):
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        self._channel = grpc.insecure_channel(f"127.0.0.1:{ports[self.transport]}", options)
        self._call = self._channel.unary_unary(self.path)

    def send(self, name, body):
        try:
            return self.decode(self._call(body, timeout=HUNG_SECONDS, wait_for_ready=True))
        except grpc.RpcError as error:
            code, details = error.code().name, error.details()
        # The server's own UNAVAILABLE is a failure; only the library's is a broken connection.
        if code == "UNAVAILABLE" and re.search("(?i)socket|connection|stream removed", details):
            raise Cut(details)
        kinds = {"DEADLINE_EXCEEDED": Hung, "INVALID_ARGUMENT": Refused}
        raise kinds.get(code, RuntimeError)(code, details)

    def abandon(self, name, body, random):
        with suppress(grpc.RpcError):
            self._call(body, timeout=random.uniform(0, 0.002))

    def close(self):
        self._channel.close()


class GrpcServing(_Grpc):
    path = "/tensorflow.serving.PredictionService/Predict"

    def encode(self, name, key, x):
        shape = {"dim": [{"size": size} for size in x.shape]}
        if x.dtype == object:
            values = {"dtype": "DT_STRING", "string_val": [text.encode() for text in x]}
        else:
            values = {"dtype": "DT_FLOAT", "tensor_content": x.tobytes()}
        tensor = {"tensor_shape": shape, **values}
        request = messages.PredictRequest(model_spec={"name": name}, inputs={key: tensor})
        return request.SerializeToString()

    def decode(self, raw):
        reply = messages.PredictResponse.FromString(raw)
        shape = [dim.size for dim in reply.outputs["y"].tensor_shape.dim]
        return np.reshape(reply.outputs["y"].float_val, shape), reply.model_spec.version.value


class GrpcV2(_Grpc):
    path = "/inference.GRPCInferenceService/ModelInfer"

    def encode(self, name, key, x):
        if x.dtype == object:
            raw = b"".join(struct.pack("<I", len(text)) + text for text in map(str.encode, x))
        else:
            raw = x.tobytes()
        return messages.ModelInferRequest(
            model_name=name, inputs=[_v2_input(key, x)], raw_input_contents=[raw]
        ).SerializeToString()

    def decode(self, raw):
        reply = messages.ModelInferResponse.FromString(raw)
        y = np.frombuffer(reply.raw_output_contents[0], "f4").reshape(reply.outputs[0].shape)
        return y, int(reply.model_version)


WIRES = [RestServing, RestV2, GrpcServing, GrpcV2]
