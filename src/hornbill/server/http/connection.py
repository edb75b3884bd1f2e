"""One client's HTTP connection: answers its requests in order, and times out if it stalls."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from contextvars import Context
from typing import cast

from hornbill.server.http.pacing import RetryPacer
from hornbill.server.http.parsing import Head, Incoming, MalformedRequest, Parser, serialise
from hornbill.server.rest.exchange import JSON, Body, Headers, RestCall, json_reply
from hornbill.server.rest.pipeline import Pipeline
from hornbill.server.service.admission import SMALL_BYTES
from hornbill.server.service.request_ids import request_id

# The slowest upload that never times out: receiving this much offsets one second of waiting.
_BYTES_PER_SECOND = 4096
_LINGER_SECONDS = 30
_SLICE_BYTES = 64 * 1024


class Connection(asyncio.Protocol):
    """An asyncio protocol that hands one request at a time to the pipeline. It has no task.

    When the client disconnects, its request is abandoned. The connection is a member of `open_set`
    while it is open.
    """

    on_lost: Callable[[], None] | None = None
    _transport: asyncio.Transport
    _client: str | None
    _head: Head
    """That of the request that was begun last."""

    def __init__(
        self, pipeline: Pipeline, open_set: set["Connection"], pacer: RetryPacer, closing: bool
    ) -> None:
        self._pacer = pacer
        self._pipeline, self._open_set, self._parser = pipeline, open_set, Parser()
        self.closing = closing
        """Whether to close the connection after the next reply."""
        self._loop = asyncio.get_running_loop()
        self._call: RestCall | None = None  # the request that has no reply yet
        self._streamed: Incoming | None = None  # a request that was begun before its body ended
        self._waiter: asyncio.Future[None] | None = None  # set while the call waits for its body
        self._unsent: memoryview | None = None  # the rest of a large reply
        self._is_last_reply = self._read_paused = self._write_paused = self._ended = False
        self._stalled = 0.0
        self._received = 0

    @property
    def busy(self) -> bool:
        """Whether closing it now would lose a request."""
        return not self._ended and bool(
            self._call or self._unsent or self._parser.waiting or not self._parser.latest.complete
        )

    def close(self) -> None:
        """Close the connection once the data already written has been sent."""
        self._transport.close()

    def tick(self, seconds: float, timeout: float, idle: float) -> None:
        """Add `seconds` to the time spent waiting for the client, and enforce the limits on that.

        `timeout` limits stalling within a request or a reply, and `idle` the time between requests.
        """
        earned, self._received = self._received / _BYTES_PER_SECOND, 0
        is_working = self._call and not self._waiter
        self._stalled = 0 if is_working else max(0, self._stalled + seconds - earned)
        if self._ended or self._write_paused or not self.busy:
            most = timeout if self._write_paused else _LINGER_SECONDS if self._ended else idle
            if self._stalled > most:
                self._transport.abort()
        elif self._stalled > timeout:
            self._refuse(
                408,
                f"A client may stall for {timeout:g} s while it sends a request, and this one "
                "did for longer. Send it again, or raise the server's --client_timeout_seconds.",
            )

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(_SLICE_BYTES)
        peer = transport.get_extra_info("peername")
        # An IPv4 client of a dual-stack socket has this prefix.
        self._client = peer[0].removeprefix("::ffff:") if peer else None
        self._open_set.add(self)

    def connection_lost(self, _: Exception | None) -> None:
        self._open_set.discard(self)
        self._abandon()
        if self.on_lost:
            self.on_lost()

    def data_received(self, data: bytes) -> None:
        parser = self._parser
        is_free = not (self._call or self._unsent or self._write_paused or self._ended)
        if is_free and (repeated := parser.repeat(data)):
            self._stalled = 0
            self._begin(*repeated)
            return
        if self._ended:
            return
        self._received += len(data)
        if parser.latest.complete and not self._write_paused:
            self._stalled = 0
        try:
            parser.feed(data)
        except MalformedRequest as error:
            self._refuse(error.status, str(error))
            return
        if self._streamed and not self._call:
            self._streamed.pieces.clear()  # it has had its reply
        if (waiter := self._waiter) and not waiter.done():
            self._waiter = None
            waiter.set_result(None)
        elif is_free:
            self._begin_next()
        elif parser.waiting or (self._call and not parser.latest.complete):
            self._pause_reading()

    def pause_writing(self) -> None:
        self._write_paused = True

    def resume_writing(self) -> None:
        self._write_paused, self._stalled = False, 0
        self._loop.call_soon(self._send_slices if self._unsent else self._begin_next)

    def _begin_next(self) -> None:
        """Begin the oldest request that waits, if it is its turn and enough of it has come."""
        if self._call or self._unsent or self._write_paused or self._ended:
            return
        waiting = self._parser.waiting
        if len(waiting) <= 1:
            self._resume_reading()  # or a disconnect would go unnoticed
        else:
            self._pause_reading()
        if not waiting:
            return
        head = waiting[0].head
        if waiting[0].complete:
            self._begin(head, waiting.popleft().take())
        elif head.length is None or head.length > SMALL_BYTES or b"expect" in head.headers:
            self._streamed = waiting.popleft()
            self._begin(head, self._pieces(self._streamed))

    def _begin(self, head: Head, body: Body) -> None:
        if (plan := head.plan) is None:
            plan = head.plan = self._pipeline.plan(
                head.method, head.path, head.headers, self._client
            )
        chosen = request_id(head.headers.get(b"x-request-id"))
        self._head = head
        self._call = call = RestCall(plan, body, chosen, self._send)
        self._pipeline.begin(call)

    async def _pieces(self, request: Incoming) -> AsyncIterator[bytes]:
        """Yield the pieces of a request's body as they arrive."""
        if request.head.headers.get(b"expect", b"").lower() == b"100-continue":
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        while not request.complete:
            yield request.take()
            self._resume_reading()
            self._waiter = self._loop.create_future()
            try:
                await self._waiter
            finally:
                self._waiter = None
        if not self._parser.waiting:
            self._resume_reading()
        yield request.take()

    def _send(self, status: int, headers: Headers, body: bytes) -> None:
        call, head, self._call = self._call, self._head, None
        if call is None or self._transport.is_closing():
            return
        keep_alive = head.keep_alive and not self.closing
        if streamed := self._streamed:
            streamed.pieces.clear()
            # The rest of the body is read and discarded. If it is too large, or the client waits
            # for "100 Continue", the connection closes instead.
            if not streamed.complete:
                keep_alive &= status != 413 and b"expect" not in head.headers
        data = serialise(status, headers, body, call.id, keep_alive)
        if head.method == "HEAD":
            data = data.removesuffix(body)
        self._is_last_reply = not keep_alive
        if len(data) > _SLICE_BYTES:
            with suppress(AttributeError, OSError):  # not on every system
                own = self._transport.get_extra_info("socket")
                own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _SLICE_BYTES)
            self._unsent = memoryview(data)
            self._send_slices()
            return
        self._transport.write(data)
        if status == 429 and keep_alive and (seconds := self._pacer.delay()):
            self._read_paused = True
            self._transport.pause_reading()
            self._loop.call_later(seconds, self._begin_next)
        elif not keep_alive or self._read_paused or self._parser.waiting:
            self._after_reply()

    def _send_slices(self) -> None:
        """Send as much of a large reply as keeps the write buffers small.

        A slow reader then frees the buffer often, and is not mistaken for one that has stalled.
        """
        while self._unsent and not (self._write_paused or self._transport.is_closing()):
            piece, self._unsent = self._unsent[:_SLICE_BYTES], self._unsent[_SLICE_BYTES:] or None
            self._transport.write(piece)
            if not self._unsent:
                self._after_reply()

    def _after_reply(self) -> None:
        if self._is_last_reply:
            self._end()
        else:
            # The present context may hold the deadline of the request that has just ended.
            self._loop.call_soon(self._begin_next, context=Context())

    def _pause_reading(self) -> None:
        """Take nothing more from the client until what it has sent has been consumed."""
        if not self._read_paused:
            self._read_paused = True
            self._transport.pause_reading()

    def _resume_reading(self) -> None:
        if self._read_paused:
            self._read_paused = False
            self._transport.resume_reading()

    def _abandon(self) -> None:
        call, self._call, self._unsent, self._ended = self._call, None, None, True
        if call:
            self._pipeline.abandon(call)

    def _refuse(self, status: int, message: str) -> None:
        """Abandon the connection's requests, reply with an error where possible, and close."""
        latest, call = self._parser.latest, self._call
        if latest is self._streamed and not latest.complete:
            chosen = call and call.id  # unless it has had its reply
        elif call or self._unsent or any(item is not latest for item in self._parser.waiting):
            chosen = None  # the client would take this for the reply to an earlier request
        else:
            chosen = request_id(
                None if latest.complete else latest.head.headers.get(b"x-request-id")
            )
        self._abandon()
        if chosen and not self._transport.is_closing():
            body = json_reply({"error": message}).body
            self._transport.write(serialise(status, JSON, body, chosen, keep_alive=False))
        self._end(linger=True)

    def _end(self, linger: bool = False) -> None:
        """Close the connection, or only its sending side if the client may still be sending.

        A full close would then reset the connection, and the client might never see the reply.
        """
        self._ended, self._stalled = True, 0
        if self._transport.is_closing():
            return
        if not linger and self._parser.latest.complete and not self._parser.waiting:
            self._transport.close()
            return
        self._resume_reading()
        if self._transport.can_write_eof():
            self._transport.write_eof()
