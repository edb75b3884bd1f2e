"""HTTP's `gzip` and `deflate` codings."""

import gzip
import zlib
from collections.abc import Iterator
from functools import partial

from hornbill.errors import InputError

CODINGS = (b"gzip", b"deflate")
_STEP_BYTES = 16 * 1024  # which inflate to 16 MB at the most


def inflate(coding: bytes, body: bytes) -> Iterator[bytes]:
    """The plain body in pieces, some perhaps empty, so that the caller can stop a bomb."""
    begin = partial(zlib.decompressobj, 31 if coding == b"gzip" else 15)
    stream = begin()
    try:
        for start in range(0, len(body), _STEP_BYTES):
            data, plain = body[start : start + _STEP_BYTES], []
            while data := data.lstrip(b"\0") if stream.eof else data:  # zeros may pad the end
                stream = begin() if stream.eof else stream  # gzip files may be joined
                plain.append(stream.decompress(data))
                data = stream.unused_data
            yield b"".join(plain)
        if not stream.eof:
            raise EOFError("it is cut short")
    except (EOFError, zlib.error) as error:
        raise InputError(
            f"Content-Encoding says {coding.decode()}, but the body does not inflate: {error}. "
            "Compress the body, or leave the header out."
        ) from None


def compress(coding: bytes, body: bytes) -> bytes:
    return gzip.compress(body, 1) if coding == b"gzip" else zlib.compress(body, 1)
