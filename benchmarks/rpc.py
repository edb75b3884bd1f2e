"""gRPC Predict on the mlp, against a `grpcio` handler that does nothing. The load is h2load's."""

import json
import re
import struct
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import httpx
import numpy as np

from benchmarks import servers
from benchmarks.common import CLIENT_CORE, heading, ratio, row
from benchmarks.workloads import workload
from hornbill.protocol import messages, tensors
from hornbill.protocol.channels import grpc

METHOD = "/tensorflow.serving.PredictionService/Predict"
CALLS, CONNECTIONS, ROUNDS = 6000, 32, 3


def serve_nothing(port):
    import uvloop

    async def nothing(body, context):
        return b""

    async def serve():
        handlers = {"Predict": grpc.unary_unary_rpc_method_handler(nothing)}
        routes = grpc.method_handlers_generic_handler(METHOD.split("/")[1], handlers)
        server = grpc.aio.server(handlers=[routes])
        server.add_insecure_port(f"127.0.0.1:{port}")
        await server.start()
        await server.wait_for_termination()

    uvloop.run(serve())


def call(port, message):
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        return channel.unary_unary(METHOD)(message, wait_for_ready=True, timeout=60)


def rate(port, message):
    with tempfile.NamedTemporaryFile() as file, servers.on_cores(CLIENT_CORE):
        file.write(struct.pack(">BI", 0, len(message)) + message)
        file.flush()
        headers = "-H", "content-type: application/grpc", "-H", "te: trailers"
        command = ["h2load", f"-n{CALLS}", f"-c{CONNECTIONS}", "-d", file.name, *headers]
        printed = subprocess.check_output([*command, f"http://127.0.0.1:{port}{METHOD}"], text=True)
    assert f"{CALLS} succeeded" in printed, printed
    return float(re.search(r"([\d.]+) req/s", printed)[1])


def main():
    work, ports = workload("mlp"), [servers.free_port() for _ in range(2)]
    request = messages.PredictRequest(model_spec={"name": "model"})
    rows = json.loads(work.ask.body)["instances"]
    tensors.encode(np.float32(rows), request.inputs["x"], True)
    message = request.SerializeToString()
    with ExitStack() as stack:
        empty = subprocess.Popen([sys.executable, "-m", "benchmarks.rpc", str(ports[0])])
        stack.enter_context(empty)
        stack.callback(empty.kill)
        arguments = servers.hornbill(work.path, f"--port={ports[1]}")
        server = stack.enter_context(servers.running(arguments, work.ask))
        _, answer = (call(port, message) for port in ports)
        [scores] = messages.PredictResponse.FromString(answer).outputs.values()
        np.testing.assert_allclose([scores.float_val], work.answer, rtol=1e-3)
        rounds = [[rate(port, message) for port in ports] for _ in range(ROUNDS)]
        # h2load does not read gRPC's status, so the server's own count must vouch for the calls.
        counts = httpx.get(f"http://127.0.0.1:{server.port}/metrics", trust_env=False).text
        assert f'entrypoint="GRPC"}} {CALLS * ROUNDS + 1}\n' in counts, counts
    theirs, ours = np.median(rounds, axis=0)
    heading("grpc", "Empty handler, calls/s", "Hornbill, calls/s", "Ratio")
    row(f"{theirs:,.0f}", f"{ours:,.0f}", ratio(ours, theirs))


if __name__ == "__main__":
    serve_nothing(sys.argv[1])
