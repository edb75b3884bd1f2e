"""Runs a coroutine at once and without a task, which would cost as much as a small request."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import Any


class Eager:
    """Runs `coroutine` until it first waits, and resumes it from the event loop after each wait.

    It starts in an empty context, so it inherits no other request's deadline. Unlike a task, it has
    no result, and its coroutine cannot use `asyncio.timeout`.
    """

    __slots__ = ("_cancelled", "_context", "_coroutine", "on_end", "waits_for")

    def __init__(self, coroutine: Coroutine[Any, Any, None]) -> None:
        self._coroutine, self._context, self._cancelled = coroutine, Context(), False
        self.on_end: Callable[[], object] | None = None
        self.waits_for: asyncio.Future[Any] | None = None
        """None once the coroutine has ended."""
        self._resume()

    def cancel(self) -> None:
        """Raise CancelledError in the coroutine, and cancel what it waits for."""
        if self.waits_for:
            self._cancelled = True
            self.waits_for.cancel()

    def _resume(self, _: object = None) -> None:
        self.waits_for = None
        try:
            if self._cancelled:
                future = self._context.run(self._coroutine.throw, asyncio.CancelledError())
            else:
                future = self._context.run(self._coroutine.send, None)
        except (StopIteration, asyncio.CancelledError):
            if self.on_end:
                self.on_end()
            return
        if future is None:  # `asyncio.sleep(0)`
            future = asyncio.get_running_loop().create_future()
            future.set_result(None)
        self.waits_for = future
        future.add_done_callback(self._resume)
