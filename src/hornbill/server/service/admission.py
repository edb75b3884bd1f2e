"""Admission control: an overloaded worker refuses new requests before spending work on them."""

import asyncio
from collections.abc import Callable
from time import monotonic
from typing import Any, TypeVar

from hornbill.process.threads import Threads
from hornbill.protocol.limits import MB
from hornbill.server.service.capacity import Capacity
from hornbill.server.service.status import Refusal, StatusCode

T = TypeVar("T")

SMALL_BYTES = 64 * 1024
"""A body up to this size is exempt from the `ByteBudget`, so large ones never crowd it out."""

# However slow a model is, this many callers may queue for it.
_ALWAYS_ADMITTED = 64
# The time per answer is a moving average over about this many, which is more than one batch.
_AVERAGED_ANSWERS = 256
# Each model's threads for decoding and encoding. They share the GIL, so more would only delay the
# event loop.
_THREADS = 2


class ModelAdmission:
    """Counts one model's requests in flight, and refuses more when it is overloaded."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity, self._threads = capacity, Threads(_THREADS)
        self._always_admitted = min(_ALWAYS_ADMITTED, capacity.max_requests)
        self._count = self._answered = 0
        self._seconds_each = 0.0  # busy seconds for each answer
        self._last_progress = 0.0  # when it last answered, or stopped being idle

    @property
    def in_flight(self) -> int:
        return self._count

    def refusal(self) -> Refusal | None:
        """Why one more request would exceed the limit on requests or on waiting, if it would."""
        if self._count < self._always_admitted:
            return None
        if self._count >= self._capacity.max_requests:
            return _busy(f"This model has {self._count} requests in flight", "max_requests")
        wait = max(self._count * self._seconds_each, monotonic() - self._last_progress)
        if wait > self._capacity.max_queue_seconds:
            return _busy(f"This model has {wait:.1f} s of work waiting", "max_queue_seconds")
        return None

    def enter(self) -> Refusal | None:
        """Admit one request, or else return its `refusal`."""
        if not self._count:
            self._last_progress = monotonic()
        elif self._count >= self._always_admitted and (refusal := self.refusal()):
            return refusal
        self._count += 1
        return None

    def leave(self, requests: int, answered: bool) -> None:
        self._count -= requests
        if answered:
            now, self._answered = monotonic(), min(self._answered + requests, _AVERAGED_ANSWERS)
            surprise = now - self._last_progress - requests * self._seconds_each
            self._seconds_each += surprise / max(self._answered, requests)
            self._last_progress = now

    def offload(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        """Run `work` on this model's own threads, so that its backlog delays no other model."""
        return asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)


class ByteBudget:
    """Limits the total size of the request bodies that one worker holds.

    A request is never refused while it is the only one that holds any.
    """

    def __init__(self, capacity: Capacity) -> None:
        self._most, self._held = capacity.max_in_flight_mb * MB, 0

    def check(self, size: int, own: int = 0) -> None:
        """Raises Refusal unless a request that holds `own` bytes may grow to `size`."""
        others = self._held - own
        if size > SMALL_BYTES and others and others + size > self._most:
            raise _busy(f"Other requests hold {others / MB:.0f} MB", "max_in_flight_mb")

    def take(self, size: int, own: int = 0) -> None:
        """Hold `size` more bytes for a request that holds `own`. Raises Refusal."""
        self.check(own + size, own)
        self._held += size

    def give_back(self, size: int) -> None:
        self._held -= size


def _busy(state: str, flag: str) -> Refusal:
    return Refusal(
        StatusCode.RESOURCE_EXHAUSTED,
        f"The server is busy. {state}, and --{flag} allows no more. Try again shortly.",
    )
