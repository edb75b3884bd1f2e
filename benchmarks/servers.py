"""Starting a server on one core, and loading it from the other."""

import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil

from benchmarks.common import CLIENT_CORE

_CLIENT = httpx.Client(trust_env=False, timeout=600, headers={"connection": "close"})


class Ask(NamedTuple):
    """A request."""

    path: str
    kind: str
    body: bytes


class Server(NamedTuple):
    pid: int
    port: int
    first_answer: httpx.Response
    start_seconds: float

    def post(self, ask):
        """The reply, which comes only after what the server was still working on."""
        url, headers = f"http://127.0.0.1:{self.port}{ask.path}", {"content-type": ask.kind}
        return _CLIENT.post(url, content=ask.body, headers=headers)

    def send(self, number):
        """A signal, to every process of this server."""
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(self.pid)
            for process in [*root.children(recursive=True), root]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)

    @contextmanager
    def awake(self):
        """Between these it is stopped, since some servers poll while idle."""
        self.send(signal.SIGCONT)
        yield self
        self.send(signal.SIGSTOP)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def hornbill(path, *flags):
    ports = "--rest_api_port={port}", f"--port={free_port()}"
    return ["-m", "hornbill", "serve", path, "--model_name=model", *ports, *flags]


@contextmanager
def running(arguments, ask):
    """Python with these arguments, `{port}` filled in, once it has answered `ask`.

    A Hornbill with an empty cache has also swapped in its fast engine.
    """
    port = free_port()
    command = [sys.executable, *(str(item).replace("{port}", str(port)) for item in arguments)]
    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        with subprocess.Popen(command, stdout=log, stderr=log) as process:
            server = Server(process.pid, port, None, 0)
            try:
                with on_cores(CLIENT_CORE):
                    while not (reply := _try(server, ask)):
                        if process.poll() is not None or time.perf_counter() > began + 120:
                            log.seek(0)
                            sys.exit(f"{command} gave no answer:\n{log.read().decode()[-3000:]}")
                        time.sleep(0.005)
                seconds = time.perf_counter() - began
                while "hornbill" in command and _is_preparing(port):
                    time.sleep(0.2)
                yield server._replace(first_answer=reply, start_seconds=seconds)
            finally:
                server.send(signal.SIGKILL)


def _is_preparing(port):
    [model] = httpx.get(f"http://127.0.0.1:{port}/v1/models", trust_env=False).json()["models"]
    return any(version["preparing"] for version in model["engines"].values())


@contextmanager
def on_cores(cores):
    """This process runs on these meanwhile, and whatever it starts stays on them."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def wrk(server, ask, connections, seconds, first_number, bad=(), cores=CLIENT_CORE):
    """The median latency in milliseconds, and right answers a second.

    Every reply must be a 200 whose first number is `first_number`. The bodies in `bad` take turns
    as each tenth request, and a tenth of the replies must then be 400. A run too short for any
    reply is made again, twice as long.
    """
    with tempfile.TemporaryDirectory() as folder, on_cores(cores):
        bodies = Path(folder, "good"), Path(folder, "bad")
        bodies[0].write_bytes(ask.body)
        bodies[1].write_bytes(b"\n".join(bad))
        command = [
            *("wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s"),
            *("-s", Path(__file__).with_name("wrk.lua")),
            *(f"http://127.0.0.1:{server.port}{ask.path}", "--", ask.kind, str(first_number)),
            *bodies,
        ]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    median, right, refused, wrong, elapsed = map(float, printed.splitlines()[-1].split())
    if not right + refused + wrong and seconds < 30:
        server.post(ask)
        return wrk(server, ask, connections, seconds * 2, first_number, bad, cores)
    # The requests in flight at the end have no reply, and may be of either kind.
    due, slack = ((right + refused) / 10, connections) if bad else (0, 0)
    if wrong or not right or abs(refused - due) > slack:
        sys.exit(
            f"{right:g} right answers, {refused:g} refusals and {wrong:g} failures:\n{printed}"
        )
    return median / 1000, right / elapsed * 1e6


def is_readable(connection):
    return bool(select.select([connection], [], [], 0)[0])


def _try(server, ask):
    try:
        reply = server.post(ask)
    except httpx.TransportError:
        return None
    if reply.status_code == 500:
        sys.exit(f"The server failed: {reply.text}")
    return reply if reply.is_success else None
