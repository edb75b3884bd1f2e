"""The set of one worker's HTTP connections, with their timeouts and their graceful shutdown."""

import asyncio

from hornbill.server.http.connection import Connection
from hornbill.server.http.pacing import RetryPacer
from hornbill.server.rest.pipeline import Pipeline
from hornbill.server.service import Service

_POLL_SECONDS = 0.05
# How long `close` waits for the last replies to be sent. Without a limit it would hang on an idle
# TLS client, which never acknowledges the shutdown.
_FLUSH_SECONDS = 1


class Connections:
    """Creates and tracks one worker's connections. Construct it on the running event loop."""

    def __init__(self, service: Service) -> None:
        self._pipeline = Pipeline(service, asyncio.get_running_loop())
        capacity = service.settings.capacity
        self._timeout, self._idle = capacity.client_timeout_seconds, capacity.idle_timeout_seconds
        self._open: set[Connection] = set()
        self._pacer, self._closing = RetryPacer(), False
        self._tick(0)

    def connect(self) -> Connection:
        return Connection(self._pipeline, self._open, self._pacer, self._closing)

    def stop_keep_alive(self) -> None:
        """Make every connection, present or future, close after its next reply."""
        self._closing = True
        for connection in self._open:
            connection.closing = True

    async def wait_for_replies(self) -> None:
        """Wait until the requests now in flight have their replies.

        Call `stop_keep_alive` first, or a busy client could keep this waiting.
        """
        busy = self._open
        while busy := {connection for connection in busy & self._open if connection.busy}:
            await asyncio.sleep(_POLL_SECONDS)

    async def close(self) -> None:
        """Close each connection once it has no request in flight. Call `stop_keep_alive` first."""
        await asyncio.sleep(_POLL_SECONDS)  # lets a new connection send its request
        quiet = 0.0
        while self._open and quiet < _FLUSH_SECONDS:
            quiet = 0 if any(item.busy for item in self._open) else quiet + _POLL_SECONDS
            for connection in [item for item in self._open if not item.busy]:
                connection.close()
            await asyncio.sleep(_POLL_SECONDS)

    def _tick(self, seconds: float) -> None:
        """Advance every connection's timeouts by `seconds`, and schedule the next tick.

        `seconds` is the scheduled delay, not the measured one, so that a busy event loop does not
        make clients time out.
        """
        step = min(1, self._timeout / 4, self._idle / 4)
        asyncio.get_running_loop().call_later(step, self._tick, step)
        for connection in list(self._open):
            connection.tick(seconds, self._timeout, self._idle)
