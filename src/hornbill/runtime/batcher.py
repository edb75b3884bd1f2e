"""Merging concurrent requests into one run, with no timer.

Whatever arrives during one turn of the event loop, or while the engine is busy, forms the next
batch. So a lone request never waits, and batches grow exactly as load does.
"""

import asyncio
from collections import OrderedDict, deque
from concurrent.futures import Executor
from contextvars import Context, ContextVar
from functools import partial
from math import isqrt
from time import perf_counter
from typing import NamedTuple

from hornbill.core import deadlines, tally
from hornbill.core.rows import Misaligned, cut, join, join_answers, with_rows
from hornbill.core.signature import Arrays
from hornbill.core.tally import Tally
from hornbill.engines.base import Declined
from hornbill.process.subprocess import SubprocessLost
from hornbill.process.threads import computing
from hornbill.runtime.runner import TINY_SECONDS, Runner

gathered = ContextVar("gathered", default=0)
"""How many callers' rows a request holds, if a server has gathered this turn's callers itself.

Such a request waits for no others. If it has several callers, it never goes to the reference: it
fails, so that the server can tell their rows apart.
"""

# Waiting for a batch costs two event-loop iterations. After a batch of one, this many small
# requests skip the wait.
_SKIPS = 7


class TooManyRows(Exception):
    """Several callers' rows are more than one batch may hold."""


class _Request(NamedTuple):
    feed: Arrays
    rows: int
    future: asyncio.Future[Arrays]
    deadline: float
    counts: Tally
    came: float
    callers: int


class Batcher:
    """Merges the concurrent requests for one signature on one event loop into batches.

    Batches run one at a time, on `thread`. Whatever must run alone has `threads`, so
    it never holds them up.
    """

    def __init__(
        self, runner: Runner, threads: Executor, thread: Executor, loop: asyncio.AbstractEventLoop
    ) -> None:
        self._loop = loop
        self.runner, self._threads, self._thread = runner, threads, thread
        self._waiting: OrderedDict[object, deque[_Request]] = OrderedDict()  # by shape
        self._retries: deque[list[_Request]] = deque()  # the parts of batches that failed
        self._active = False  # a turn is scheduled, or a batch is on its thread
        self._skips = 0  # how many more tiny requests may run at once

    def is_instant(self, feed: Arrays, rows: int, most_seconds: float = TINY_SECONDS) -> bool:
        """Whether these rows are a batch that takes a moment, and no other batch is before it."""
        runner = self.runner
        fits = rows <= runner.rows_per_merge and not self._active
        return fits and runner.may_merge(feed) and runner.is_tiny(feed, rows, most_seconds)

    async def run(self, feed: Arrays, rows: int | None) -> Arrays:
        """Answer input from `Signature.validate`. Cancelling this drops the work."""
        runner, counts, callers = self.runner, tally.current.get(), gathered.get()
        merges = runner.may_merge(feed)
        if callers > 1 and not (rows and merges):
            raise Declined
        # Rows that depend on each other may cost far more together than their number suggests.
        if not rows or not (merges or (rows == 1 and runner.is_tiny(feed, rows))):
            counts.count_batch(1 if rows is None else rows)
            return await self._alone(feed, rows, deadlines.current.get(), counts, perf_counter())
        if rows > runner.rows_per_merge:
            if callers > 1:
                raise TooManyRows
            counts.count_batch(rows)
            return await self._in_slices(feed, rows, deadlines.current.get(), counts)
        if merges and not ((callers or self._skips) and self.is_instant(feed, rows)):
            return await self._queued(feed, rows, counts, callers or 1)
        self._skips = max(self._skips - 1, 0)
        counts.count_batch(rows)
        counts.count_wait(0, callers or 1)
        try:
            return runner.attempt(feed, rows)
        except Declined:
            if callers > 1:
                raise
        return await self._alone(feed, rows, deadlines.current.get(), counts, None)

    def _queued(
        self, feed: Arrays, rows: int, counts: Tally, callers: int
    ) -> asyncio.Future[Arrays]:
        runner, future, deadline = self.runner, self._loop.create_future(), deadlines.current.get()
        shape = runner.alike or tuple([feed[name].shape[1:] for name in runner.signature.inputs])
        if (waiting := self._waiting.get(shape)) is None:
            waiting = self._waiting[shape] = deque()
        waiting.append(_Request(feed, rows, future, deadline, counts, perf_counter(), callers))
        if not self._active:
            self._active = True
            # Not in this caller's context, whose deadline would then apply to the others.
            self._loop.call_soon(self._turn, context=Context())
        return future

    def _alone(
        self, feed: Arrays, rows: int | None, deadline: float, counts: Tally, came: float | None
    ) -> asyncio.Future[Arrays]:
        """Run a request on a thread. `came` is None if its wait has been counted already."""

        def run() -> Arrays:
            if came is not None:
                counts.count_wait(perf_counter() - came)
            tally.current.set(counts)
            return deadlines.until(deadline, self.runner.run, feed, rows)

        return self._loop.run_in_executor(self._threads, run)

    async def _in_slices(self, feed: Arrays, rows: int, deadline: float, counts: Tally) -> Arrays:
        """Run a long request in slices, between which it can be cancelled and others can run."""
        step, answers, came = self.runner.rows_per_slice, [], perf_counter()
        if rows <= step:
            return await self._alone(feed, rows, deadline, counts, came)
        try:
            for start in range(0, rows, step):
                part, count = cut(feed, start, start + step), min(step, rows - start)
                answer = await self._alone(part, count, deadline, counts, None if start else came)
                answers.append(with_rows(answer, count))
            return await self._loop.run_in_executor(self._threads, join_answers, answers)
        except Misaligned:
            return await self._alone(feed, None, deadline, counts, None)  # whole, on TensorFlow

    def _turn(self) -> None:
        batch = _wanted(self._retries.popleft()) if self._retries else self._take()
        self._skips = _SKIPS if len(batch) == 1 else 0
        if not batch or self._start(batch):
            self._next()

    def _next(self) -> None:
        if self._waiting or self._retries:
            self._loop.call_soon(self._turn)
        else:
            self._active = False

    def _take(self) -> list[_Request]:
        """The next batch: the oldest requests of one shape. Shapes take turns; none is padded."""
        shape, waiting = self._waiting.popitem(last=False)
        batch: list[_Request] = []
        most, taken, now = self.runner.rows_per_merge, 0, perf_counter()
        while waiting and (taken + waiting[0].rows <= most or not batch):
            request = waiting.popleft()
            if not request.future.done():  # or its caller has given up
                batch.append(request)
                request.counts.count_wait(now - request.came, request.callers)
                taken += request.rows
        if batch:
            batch[0].counts.count_batch(taken)
        if waiting:
            self._waiting[shape] = waiting
        return batch

    def _start(self, batch: list[_Request]) -> bool:
        """Run a batch. False means that it is running on the thread, and `_finish` will follow."""
        feed, rows = batch[0][:2]
        try:
            if len(batch) > 1:
                feed, rows = join([item.feed for item in batch]), sum(item.rows for item in batch)
            if not self.runner.is_tiny(feed, rows):
                deadline = max(item.deadline for item in batch)
                run = partial(deadlines.until, deadline, computing()(self.runner.attempt))
                work = self._loop.run_in_executor(self._thread, run, feed, rows)
                work.add_done_callback(partial(self._finish, batch))
                return False
            self._share(batch, self.runner.attempt(feed, rows))
        except Exception as error:
            self._isolate(batch, error)
        return True

    def _finish(self, batch: list[_Request], work: asyncio.Future[Arrays]) -> None:
        if error := work.exception():
            self._isolate(batch, error)
        else:
            self._share(batch, work.result())
        self._next()

    def _share(self, batch: list[_Request], answer: Arrays) -> None:
        """Give each request its rows. If the answer's row count is wrong, each runs again alone."""
        if len(batch) > 1:
            try:
                with_rows(answer, sum(request.rows for request in batch))
            except Misaligned:
                self._retries.extend([request] for request in batch)
                return
        start = 0
        for _, rows, future, *_ in batch:
            if not future.done():
                future.set_result(answer if len(batch) == 1 else cut(answer, start, start + rows))
            start += rows

    def _isolate(self, batch: list[_Request], error: BaseException) -> None:
        """Split a failed batch until one request is left, which goes to the reference or fails."""
        if len(batch) > 1:
            # A request that kills a subprocess is isolated at once, so it kills few more.
            size = 1 if len(batch) <= 8 or isinstance(error, SubprocessLost) else isqrt(len(batch))
            self._retries.extend(batch[at : at + size] for at in range(0, len(batch), size))
            return
        [(feed, rows, future, deadline, counts, _, callers)] = batch
        if future.done():
            return
        if isinstance(error, Declined) and callers == 1:
            work = self._alone(feed, rows, deadline, counts, None)
            work.add_done_callback(partial(_pass_on, future))
            future.add_done_callback(lambda _: work.cancel())
        else:
            future.set_exception(error)


def _wanted(batch: list[_Request]) -> list[_Request]:
    return [request for request in batch if not request.future.done()]


def _pass_on(future: asyncio.Future[Arrays], work: asyncio.Future[Arrays]) -> None:
    error = None if work.cancelled() else work.exception()
    if future.done():
        return
    if error:
        future.set_exception(error)
    else:
        future.set_result(work.result())
