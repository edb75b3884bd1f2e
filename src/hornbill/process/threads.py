"""A pool of daemon threads.

Python joins a ThreadPoolExecutor's threads at exit. In a child forked from C they are gone and
Python has not been told, so that child would never end.
"""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
_Jobs: TypeAlias = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]

# Work waits no longer than this for its turn, so that a huge picture does not hold up small ones.
_PATIENCE_SECONDS = 0.3
_this_thread = threading.local()


class Threads(Executor):
    """Starts up to `most` threads as they are needed. They end when the pool is dropped.

    `cores` is how many of them may be inside `computing` at a time. The default is all.
    """

    def __init__(self, most: int, cores: int | None = None) -> None:
        self._turns = _CoreQueues(cores) if cores and cores < most else None
        self._jobs: _Jobs = SimpleQueue()
        self._idle, self._unstarted = threading.Semaphore(0), threading.Semaphore(most)
        weakref.finalize(self, self._jobs.put, None)

    def sibling(self, most: int) -> "Threads":
        """Another pool, whose threads take turns at the same cores."""
        other = Threads(most)
        other._turns = self._turns
        return other

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        self._jobs.put((future, partial(fn, *args, **kwargs)))
        if not self._idle.acquire(blocking=False) and self._unstarted.acquire(blocking=False):
            arguments = self._jobs, self._idle, self._turns
            threading.Thread(None, _work, "hornbill", arguments, daemon=True).start()
        return future


@contextmanager
def computing() -> Iterator[None]:
    """Marks work that never waits. On a pool's thread, it takes turns at that pool's cores.

    More of it at once would only evict the engine from the cache, and keep the event loop waiting
    for a core. Work that may wait, such as a hook, stays outside and can use every thread.
    """
    turns: _CoreQueues | None = getattr(_this_thread, "turns", None)
    (mine := threading.Lock()).acquire()
    try:
        if turns:
            turns.join(mine).acquire(timeout=_PATIENCE_SECONDS)
        yield
    finally:
        mine.release()


class _CoreQueues:
    """A queue for each core, in which each turn is a lock that is held until the turn ends."""

    def __init__(self, cores: int) -> None:
        self._last = deque(threading.Lock() for _ in range(cores))
        self._joining = threading.Lock()

    def join(self, turn: threading.Lock) -> threading.Lock:
        """Put `turn` at the end of the next queue. Returns the turn before it."""
        with self._joining:
            self._last.append(turn)
            return self._last.popleft()


def _work(jobs: _Jobs, idle: threading.Semaphore, turns: _CoreQueues | None) -> None:
    _this_thread.turns = turns
    while job := jobs.get():
        _settle(*job)
        del job  # or an idle thread would keep a closed model's engine
        idle.release()
    jobs.put(None)  # for the next thread


def _settle(future: Future[T], call: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
