"""mosec. Its worker is a new process, which imports this class by name."""

import os
import sys
from pathlib import Path

import mosec

from benchmarks import peers


class Worker(mosec.Worker):
    def __init__(self):
        super().__init__()
        start = (
            peers.on_tensorflow if os.environ["ENGINE"] == "tensorflow" else peers.on_onnx_runtime
        )
        self.deserialize, self._predict = start(Path(os.environ["MODEL"]))
        self.serialize = peers.dumps

    def forward(self, data):
        return list(self._predict(data)) if self.max_batch_size > 1 else self._predict([data])[0]


def serve(path, port, engine, rows, wait_ms):
    os.environ.update(MODEL=str(path), ENGINE=engine)
    sys.argv[1:] = ["--address=127.0.0.1", f"--port={port}", "--timeout=60000", "--log-level=error"]
    server = mosec.Server()
    server.append_worker(Worker, max_batch_size=rows, max_wait_time=wait_ms, route=peers.ROUTE)
    server.run()
