"""HTTP's `gzip` and `deflate` codings."""

import gzip
import io
import zlib
from collections.abc import Iterator

from hornbill.errors import InputError

CODINGS = (b"gzip", b"deflate")
_PIECE_BYTES = 8 << 20


def inflate(coding: bytes, body: bytes) -> Iterator[bytes]:
    """The plain body in pieces, so that the caller can stop a bomb."""
    try:
        if coding == b"gzip":
            file = gzip.GzipFile(fileobj=io.BytesIO(body))
            while piece := file.read(_PIECE_BYTES):
                yield piece
            return
        stream = zlib.decompressobj()
        while not stream.eof and (piece := stream.decompress(body, _PIECE_BYTES)):
            yield piece
            body = stream.unconsumed_tail
        if not stream.eof:
            raise EOFError("it is cut short")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Content-Encoding says {coding.decode()}, but the body does not inflate: {error}. "
            "Compress the body, or leave the header out."
        ) from None


def compress(coding: bytes, body: bytes) -> bytes:
    return gzip.compress(body, 1) if coding == b"gzip" else zlib.compress(body, 1)
