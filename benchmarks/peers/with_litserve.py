"""LitServe. Its worker is a new process, which imports this class by name."""

import base64

import litserve
import numpy as np

from benchmarks import peers


class Api(litserve.LitAPI):
    def setup(self, device):
        self._decode, self.predict = peers.on_tensorflow(self.path)

    def decode_request(self, request):
        if "b64" in request:
            return self._decode(base64.b64decode(request["b64"]))
        row = request["instances"][0]
        return np.array(row, "i4" if isinstance(row[0], int) else "f4")

    def encode_response(self, output):
        return {"predictions": [output.tolist()]}


def serve(path, port, rows, wait_ms):
    api = Api(max_batch_size=rows, batch_timeout=wait_ms / 1000, api_path=peers.ROUTE)
    api.path = path
    server = litserve.LitServer(api, accelerator="cpu", timeout=False, fast_queue=True)
    server.run("127.0.0.1", port, log_level="error", generate_client_file=False)
