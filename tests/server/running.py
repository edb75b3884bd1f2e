"""The real command, in a process of its own."""

import contextlib
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import httpx

SHARED = Path(__file__).resolve().parents[3] / "shared"
HORNBILL = [sys.executable, "-m", "hornbill"]


@dataclass
class Server:
    process: subprocess.Popen
    client: httpx.Client
    printed: list[str]
    log: str

    def curl_line(self, name):
        return next(line for line in self.printed if f"/models/{name}:predict" in line)


def hornbill(*args):
    return subprocess.run([*HORNBILL, *map(str, args)], capture_output=True, text=True)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def serve(*args):
    port = free_port()
    command = [*HORNBILL, "serve", *map(str, args), f"--rest_api_port={port}"]
    with (
        tempfile.NamedTemporaryFile("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            printed = []
            for line in process.stdout:
                if line.startswith("Ready"):
                    break
                printed.append(line.rstrip())
            else:
                raise AssertionError(f"The server ended:\n{Path(log.name).read_text()}")
            yield Server(process, client, printed, Path(log.name).read_text())
        finally:
            process.terminate()
