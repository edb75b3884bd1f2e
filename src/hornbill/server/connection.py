"""uvicorn's HTTP/1.1 connection, mended for clients that offer to switch to HTTP/2.

Java's HttpClient (by default) and `curl --http2` send `Upgrade: h2c` with an ordinary request.
uvicorn's parser then stops after the headers and drops the body. A server may ignore the offer, so
such a request is parsed a second time without it.
"""

from collections.abc import Callable

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class Connection(HttpToolsProtocol):
    on_lost: Callable[[], None] | None = None

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self.on_lost:
            self.on_lost()

    def data_received(self, data: bytes) -> None:
        try:
            super().data_received(data)
        except httptools.HttpParserUpgrade as offer:
            self._parse_again(rest=data[offer.args[0] :])

    def _should_upgrade(self) -> bool:
        """True keeps uvicorn from starting on the request, and leads to the next method."""
        return any(name == b"upgrade" for name, _ in self.headers)

    def handle_websocket_upgrade(self) -> None:
        raise  # the parser's HttpParserUpgrade, which uvicorn is handling

    def _parse_again(self, rest: bytes) -> None:
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        head = [b"%b %b HTTP/%b" % (method, self.url, version)]
        head += [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"\r\n".join([*head, b"", rest]))
