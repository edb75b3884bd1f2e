"""What the tests of gRPC and of the client share: a model, its extreme values, and certificates."""

import asyncio
import contextlib
import threading
from types import SimpleNamespace

import numpy as np
import trustme

from hornbill.server.grpc import start
from tests.server.running import free_port
from tests.support import made_by

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [*INTEGERS, "float16", "float32", "float64", "bool", "object"]


def extremes(dtype):
    """Two rows of the values most likely to be damaged on the way."""
    if dtype in INTEGERS:
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1]
    elif dtype == "bool":
        values = [True, False, False, True]
    elif dtype == "object":
        values = [b"", "é☃".encode(), bytes(range(256)), b"zeros\0\0"]
    else:
        limits = np.finfo(dtype)
        values = [limits.max, limits.smallest_subnormal, 1 / 3, -0.0, np.nan, -np.inf]
    array = np.array(values, dtype).reshape(2, -1)
    return array + np.array(2j, dtype) if "complex" in dtype else array


def assert_same(got, want):
    assert got.keys() == want.keys()
    for name in want:
        np.testing.assert_array_equal(got[name], want[name], name, strict=True)


def kinds_path():
    return made_by("tests.server.grpc.kinds")


def certificates(folder):
    """PEM files of a new authority, and of a server and a client that it vouches for."""
    authority = trustme.CA()
    server, client = authority.issue_cert("127.0.0.1"), authority.issue_cert("client.test")
    blobs = {
        "ca": authority.cert_pem,
        "server_key": server.private_key_pem,
        "server_cert": server.cert_chain_pems[0],
        "client_key": client.private_key_pem,
        "client_cert": client.cert_chain_pems[0],
    }
    for name, blob in blobs.items():
        blob.write_to_path(folder / name)
    return SimpleNamespace(**{name: folder / name for name in blobs})


@contextlib.contextmanager
def running(service, *more_addresses, **options):
    """The address of a gRPC server on a thread of this process."""
    address = f"127.0.0.1:{free_port()}"
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def run(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    try:
        server = run(start(service, [address, *more_addresses], **options))
        try:
            yield address
        finally:
            run(server.stop(None))
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
