"""Merging concurrent requests into one run, with no timer.

Whatever arrives during one turn of the event loop, or while the engine is busy, forms the next
batch. So a lone request never waits, and batches grow exactly as load does.
"""

import asyncio
from collections import deque
from concurrent.futures import Executor
from typing import NamedTuple

from hornbill.rows import join
from hornbill.runtime.runner import Runner
from hornbill.signature import Arrays


class _Request(NamedTuple):
    feed: Arrays
    rows: int
    future: asyncio.Future[Arrays]


class Batcher:
    """Serves one signature on one event loop. One batch is on a thread at a time."""

    def __init__(self, runner: Runner, threads: Executor, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._runner, self._threads = runner, threads
        self._waiting: deque[_Request] = deque()
        self._active = False  # a turn is scheduled, or a batch is on its thread

    def submit(self, feed: Arrays, rows: int | None) -> asyncio.Future[Arrays]:
        """The future answer to what `Signature.judge` returned."""
        if not rows or not self._runner.signature.rowwise or rows > self._runner.rows_per_merge:
            return self._alone(feed, rows)
        future = self._loop.create_future()
        self._waiting.append(_Request(feed, rows, future))
        if not self._active:
            self._active = True
            self._loop.call_soon(self._turn)
        return future

    def _alone(self, feed: Arrays, rows: int | None) -> asyncio.Future[Arrays]:
        answer = self._runner.run_if_tiny(feed, rows) if rows else None
        if answer is None:
            return self._loop.run_in_executor(self._threads, self._runner.run, feed, rows)
        future = self._loop.create_future()
        future.set_result(answer)
        return future

    def _turn(self) -> None:
        batch = self._take()
        if not batch:
            self._active = False
            return
        try:
            feed = batch[0].feed if len(batch) == 1 else join([item.feed for item in batch])
            rows = sum([item.rows for item in batch])
            if (answer := self._runner.run_if_tiny(feed, rows)) is None:
                work = self._loop.run_in_executor(self._threads, self._runner.run, feed, rows)
                work.add_done_callback(lambda work: self._finish(batch, work))
                return
            _share(batch, answer)
        except Exception as error:
            _fail(batch, error)
        self._next()

    def _next(self) -> None:
        if self._waiting:
            self._loop.call_soon(self._turn)
        else:
            self._active = False

    def _take(self) -> list[_Request]:
        """The oldest request, and others of its shape. Rows are never padded to match."""
        waiting = self._waiting
        if len(waiting) == 1:
            request = waiting.pop()
            return [] if request.future.done() else [request]
        batch: list[_Request] = []
        others = []
        shape, room = None, self._runner.rows_per_merge
        while waiting and waiting[0].rows <= room:
            request = waiting.popleft()
            if request.future.done():
                continue  # its caller has given up
            own = {name: array.shape[1:] for name, array in request.feed.items()}
            if (shape := shape or own) == own:
                batch.append(request)
                room -= request.rows
            else:
                others.append(request)
        waiting.extendleft(reversed(others))
        return batch

    def _finish(self, batch: list[_Request], work: asyncio.Future[Arrays]) -> None:
        self._next()
        if (error := work.exception()) is None:
            _share(batch, work.result())
        elif len(batch) == 1:
            _fail(batch, error)
        else:  # each tries again by itself, so that a bad request fails alone
            for request in batch:
                self._retry(request)

    def _retry(self, request: _Request) -> None:
        def finish(work: asyncio.Future[Arrays]) -> None:
            if error := work.exception():
                _fail([request], error)
            else:
                _share([request], work.result())

        self._alone(request.feed, request.rows).add_done_callback(finish)


def _share(batch: list[_Request], answer: Arrays) -> None:
    start = 0
    for _, rows, future in batch:
        if not future.done():
            future.set_result({name: array[start : start + rows] for name, array in answer.items()})
        start += rows


def _fail(batch: list[_Request], error: BaseException) -> None:
    for request in batch:
        if not request.future.done():
            request.future.set_exception(error)
