"""HTTP's `gzip` and `deflate` codings."""

import gzip
import io
import zlib

from hornbill.errors import InputError

CODINGS = (b"gzip", b"deflate")
_MOST_BYTES = 100 << 20  # as in TensorFlow Serving


def inflate(coding: bytes, body: bytes) -> bytes:
    try:
        if coding == b"gzip":
            plain = gzip.GzipFile(fileobj=io.BytesIO(body)).read(_MOST_BYTES + 1)
        else:
            stream = zlib.decompressobj()
            plain = stream.decompress(body, _MOST_BYTES + 1)
            if not stream.eof and len(plain) <= _MOST_BYTES:
                raise EOFError("it is cut short")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"Content-Encoding says {coding.decode()}, but the body does not inflate: {error}. "
            "Compress the body, or leave the header out."
        ) from None
    if len(plain) > _MOST_BYTES:
        raise InputError(
            f"A compressed body may inflate to {_MOST_BYTES >> 20} MiB; this one is larger. "
            "Send fewer rows at a time."
        )
    return plain


def compress(coding: bytes, body: bytes) -> bytes:
    return gzip.compress(body, 1) if coding == b"gzip" else zlib.compress(body, 1)
