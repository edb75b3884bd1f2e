"""Gathers the calls of each turn of the event loop into batches. It sets no timer."""

import asyncio
import os
import sys
from collections import deque
from collections.abc import Callable
from time import perf_counter

from hornbill.server.service.jobs import Call
from hornbill.server.service.lanes import Lane

# A batch is full when its calls hold this many bytes, where each counts for `_CALL_BYTES` more.
_BATCH_BYTES, _CALL_BYTES = 128 * 1024, 1024
# A turn gathers for no longer than this, nor does it go on to another batch after working as long.
# Health checks and refusals get through between turns.
_TURN_SECONDS = 0.005
# Calls that trickle in have stopped coming when this many iterations of the loop bring none.
_IDLE_ITERATIONS = 6


class Turns:
    """Calls `start` with each lane's calls, once all that were ready have been added.

    After a turn with a single call, the first call of the next starts at once, so a server with
    little traffic never waits. `trickles` is for a transport that hands over one call in each
    iteration of the loop, however many wait, as gRPC does. A turn then lasts while more come.
    """

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        start: Callable[[Lane, list[Call]], None],
        trickles: bool,
    ) -> None:
        self._loop, self._start = loop, start
        self._patience = _IDLE_ITERATIONS if trickles else 0
        self._batches: deque[tuple[Lane, list[Call]]] = deque()
        self._filling: dict[Lane, list[Call]] = {}
        self._room = _BATCH_BYTES
        self._arrivals = self._idle = 0
        self._began = 0.0
        self._is_quiet = self._is_open = False

    def add(self, lane: Lane, call: Call, size: int) -> None:
        self._arrivals += 1
        if self._is_quiet:
            self._is_quiet = False
            self._start(lane, [call])
        else:
            if self._room <= 0:
                self._stop_filling()
            if (calls := self._filling.get(lane)) is None:
                calls = self._filling[lane] = []
                self._batches.append((lane, calls))
            calls.append(call)
            self._room -= size + _CALL_BYTES
            self._idle = 0
        if not self._is_open:
            self._is_open, self._began = True, call.started
            self._loop.call_soon(self._end_turn)

    def _end_turn(self) -> None:
        batches, now = self._batches, perf_counter()
        if batches and self._idle < self._patience and now < self._began + _TURN_SECONDS:
            if self._idle and sys.platform != "win32":
                os.sched_yield()  # to the transport's own thread, which may share this core
            self._idle += 1
            self._loop.call_soon(self._end_turn)
            return
        was_lone, self._arrivals = self._arrivals == 1, 0
        self._stop_filling()
        while batches and perf_counter() < now + _TURN_SECONDS:
            self._start(*batches.popleft())
        if batches:
            self._loop.call_soon(self._end_turn)
        else:
            self._is_open, self._is_quiet = False, was_lone

    def _stop_filling(self) -> None:
        self._filling.clear()
        self._room = _BATCH_BYTES
