"""Reads and decompresses a request's body piece by piece, stopping as soon as it breaks a limit."""

import asyncio
from collections.abc import AsyncIterator, Callable

from hornbill.protocol.limits import MB, TooLargeError
from hornbill.server.rest import compression
from hornbill.server.rest.exchange import Body, RestCall
from hornbill.server.service import Service
from hornbill.server.service.status import Refusal, StatusCode

# The whole body must arrive within this many times the client timeout. Otherwise a client that
# trickles data without stalling could hold its share of the byte budget for ever.
_TIMEOUTS = 15


async def read(service: Service, call: RestCall) -> bytes:
    """Read and decompress the whole body. Raises Refusal, TooLargeError or InputError.

    Each piece is added to the call's share of the byte budget before it is kept.
    """
    seconds = _TIMEOUTS * service.settings.capacity.client_timeout_seconds
    try:
        async with asyncio.timeout(seconds):
            return await _read(service, call)
    except TimeoutError:
        raise Refusal(
            StatusCode.DEADLINE_EXCEEDED,
            f"A body may take {seconds:g} s to arrive and inflate, and this one took longer. Send "
            "fewer rows at a time, or raise the server's --client_timeout_seconds.",
        ) from None


async def _read(service: Service, call: RestCall) -> bytes:
    def take(size: int) -> None:
        service.byte_budget.take(size, call.held_bytes)
        call.held_bytes += size

    body: Body = call.body
    headers, most = call.plan.headers, service.settings.limits.max_body_mb * MB
    if isinstance(body, bytes):
        _check(len(body), most, "is")
        take(len(body))
    else:
        # Content-Length is only checked. Bytes are reserved as they arrive, or a client could hold
        # the whole budget just by promising them.
        if (promised := headers.get(b"content-length", b"")).isdigit():
            _check(size := int(promised.lstrip(b"0")[:30] or 0), most, "is")
            service.byte_budget.check(size)
        if refusal := service.admission(call.plan.target.name).refusal():
            raise refusal
        body = await _gather(body, most, take, "is at least")
    if (coding := headers.get(b"content-encoding", b"").lower()) in compression.CODINGS:
        return await _gather(_inflated(coding, body), most, take, "inflates to at least")
    return body


async def _gather(
    pieces: AsyncIterator[bytes], most: int, take: Callable[[int], None], verb: str
) -> bytes:
    """Join `pieces`, up to `most` bytes. `verb` words the error for a body that is larger."""
    kept, size = [], 0
    try:
        async for piece in pieces:
            size += len(piece)
            _check(size, most, verb)
            take(len(piece))
            kept.append(piece)
        return b"".join(kept)
    finally:
        kept.clear()  # an error's traceback would keep them


async def _inflated(coding: bytes, body: bytes) -> AsyncIterator[bytes]:
    pieces = compression.inflate(coding, body)
    while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
        yield piece


def _check(size: int, most: int, verb: str) -> None:
    if size > most:
        raise TooLargeError(
            f"A body may hold {most // MB} MB; this one {verb} {-(-size // MB):,} MB. Send fewer "
            "rows at a time, or raise the server's --max_body_mb."
        )
