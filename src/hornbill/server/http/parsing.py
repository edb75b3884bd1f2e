"""Parses HTTP requests from a connection's bytes, and serialises replies."""

import re
import time
from collections import deque
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus
from urllib.parse import unquote

import httptools

from hornbill.server.rest.exchange import Headers, Plan

_MOST_HEAD_BYTES = 64 * 1024
_KEPT_HEADS, _MOST_KEPT_HEAD_BYTES = 4, 2048
_LENGTH = re.compile(rb"(\r\ncontent-length: *)\d+", re.IGNORECASE)
_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}


class MalformedRequest(Exception):
    """The bytes are not acceptable HTTP. The client gets `status`, and the connection closes."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Head:
    """A request's line and headers."""

    method: str
    path: str
    keep_alive: bool
    length: int | None = None
    """The size of the body, if the headers state it. A repeat's may differ."""
    plan: Plan | None = None
    """The connection keeps it here, for the requests that repeat this head."""

    def __init__(self) -> None:
        self.url = b""
        self.headers: dict[bytes, bytes] = {}


class Incoming:
    """A request that has begun to arrive. Its body collects in `pieces` until `complete`."""

    __slots__ = ("complete", "head", "pieces")

    def __init__(self, complete: bool = False) -> None:
        self.head, self.complete = Head(), complete
        self.pieces: list[bytes] = []

    def take(self) -> bytes:
        """Remove and return the part of the body that has arrived so far."""
        body = b"".join(self.pieces)
        self.pieces.clear()
        return body


class Parser:
    """Parses one connection's bytes, and appends each request to `waiting` once it has headers.

    The `on_*` methods are llhttp's callbacks.
    """

    def __init__(self) -> None:
        self.waiting: deque[Incoming] = deque()
        self.latest = Incoming(complete=True)
        # The latest heads, each after its own bytes with `%d` for the length of the body.
        self._heads: deque[tuple[bytes, Head]] = deque(maxlen=_KEPT_HEADS)
        self._unparsed = 0
        self._in_head = False
        self._restart()

    def repeat(self, data: bytes) -> tuple[Head, bytes] | None:
        """The next request, if `data` is just that and its head has come before. Else use `feed`.

        A client repeats its head but for the length, and this is several times as quick as llhttp.
        """
        text, ended, body = data.partition(b"\r\n\r\n")
        for form, head in self._heads:
            if text == form % len(body):
                return (head, body) if ended and self.is_between_requests else None
        return None

    @property
    def is_between_requests(self) -> bool:
        return self.latest.complete and not (self._unparsed or self.waiting)

    def feed(self, data: bytes) -> None:
        """Parse the next bytes from the client. Raises MalformedRequest."""
        is_start = self.is_between_requests
        self._parse(data)
        if is_start and len(self.waiting) == 1 and self.latest.complete:
            head, end = self.latest.head, data.find(b"\r\n\r\n", 0, _MOST_KEPT_HEAD_BYTES)
            if end > 0 and head.keep_alive and head.length and head.length == len(data) - end - 4:
                form, found = _LENGTH.subn(rb"\1%d", data[:end].replace(b"%", b"%%"))
                if found == 1:
                    self._heads.appendleft((form, head))

    def _parse(self, data: bytes) -> None:
        self._unparsed += len(data)
        while True:
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as offer:
                data = self._without_upgrade() + data[offer.args[0] :]
                self._restart()
            except httptools.HttpParserError as error:
                why = error.__context__ or error
                raise MalformedRequest(
                    400, f"Expected an HTTP/1.1 request. {why!s:.200}."
                ) from None
        if self._unparsed > _MOST_HEAD_BYTES:
            raise MalformedRequest(431, "A request's headers may hold 64 KB; these hold more.")

    def on_message_begin(self) -> None:
        self.latest, self._in_head = Incoming(), True

    def on_url(self, url: bytes) -> None:
        self.latest.head.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._in_head:  # llhttp reports the trailers of a chunked body here too
            self.latest.head.headers[name.lower()] = value.rstrip()

    def on_headers_complete(self) -> None:
        request, parser = self.latest.head, self._parser
        self._unparsed, self._in_head = 0, False
        request.method, request.path = parser.get_method().decode(), _path(request.url)
        request.keep_alive = parser.should_keep_alive()
        if parser.get_http_version() != "1.1":
            request.keep_alive = False
            # An HTTP/1.0 client would take "100 Continue" for the reply.
            request.headers.pop(b"expect", None)
        if (length := request.headers.get(b"content-length", b"")).isdigit():
            request.length = int(length.lstrip(b"0")[:30] or 0)
        if not parser.should_upgrade():
            self.waiting.append(self.latest)

    def on_body(self, piece: bytes) -> None:
        self._unparsed = 0
        self.latest.pieces.append(piece)

    def on_message_complete(self) -> None:
        self.latest.complete = True

    def _restart(self) -> None:
        self._parser = httptools.HttpRequestParser(self)
        # Ignore any bytes after a `Connection: close` request, rather than fail that request.
        self._parser.set_dangerous_leniencies(lenient_data_after_close=True)

    def _without_upgrade(self) -> bytes:
        """Rebuild the latest request's head without its Upgrade header, to be parsed again.

        Java's HttpClient and `curl --http2` send that header with ordinary requests. A server may
        ignore it, but llhttp stops before the body when it sees one.
        """
        request, version = self.latest.head, self._parser.get_http_version().encode()
        if request.headers.pop(b"upgrade", None) is None:
            raise MalformedRequest(400, f"This server does not take {request.method}.")
        line = b"%b %b HTTP/%b\r\n" % (request.method.encode(), request.url, version)
        return line + b"".join(b"%b: %b\r\n" % item for item in request.headers.items()) + b"\r\n"


def serialise(
    status: int, headers: Headers, body: bytes, request_id: bytes, keep_alive: bool
) -> bytes:
    head = _head(status, headers, keep_alive, int(time.time()))
    return b"%bx-request-id: %b\r\ncontent-length: %d\r\n\r\n%b" % (
        head,
        request_id,
        len(body),
        body,
    )


@lru_cache(256)
def _path(url: bytes) -> str:
    return unquote(httptools.parse_url(url).path or b"/")


@lru_cache(256)
def _head(status: int, headers: Headers, keep_alive: bool, second: int) -> bytes:
    """A reply's status line and headers, but for its id and length. `second` is the Unix time."""
    fields = [(b"date", formatdate(second, usegmt=True).encode()), *headers]
    if not keep_alive:
        fields.append((b"connection", b"close"))
    line = b"HTTP/1.1 %d %b\r\n" % (status, _PHRASES.get(status, b""))
    return line + b"".join(b"%b: %b\r\n" % field for field in fields)
