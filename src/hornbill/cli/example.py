"""A request that a model answers, as a line to paste into a shell."""

import hashlib
import shlex
from urllib.parse import quote

import numpy as np

from hornbill import demo
from hornbill.errors import InputError
from hornbill.protocol.predict import encode_request
from hornbill.runtime.cache import writable_root
from hornbill.server.catalog import Predictor

_LONGEST_INLINE_BODY = 1000


def example_request(model: Predictor) -> bytes:
    """A request for the default signature, or for the first where the model has no default."""
    try:
        return encode_request(model.signature().example())
    except InputError:
        first = next(iter(model.signatures.values()))
        return encode_request(first.example(), first.name)


def demo_request() -> tuple[bytes, int]:
    """A request for the demo model, and the digit that it shows."""
    pixels, digit = demo.sample()
    return encode_request({"pixels": np.array([pixels])}), digit


def curl_line(server_url: str, name: str, body: bytes) -> str:
    """A body too long to read, or for a shell to pass on, is written to a file in the cache."""
    url = f"{server_url}/v1/models/{quote(name, safe='')}:predict"
    data = body.decode()
    if len(body) > _LONGEST_INLINE_BODY:
        file = writable_root() / "examples" / f"{hashlib.sha256(body).hexdigest()[:12]}.json"
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(body)
        data = f"@{file}"
    return shlex.join(["curl", url, "-d", data])
