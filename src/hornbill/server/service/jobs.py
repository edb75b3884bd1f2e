"""The parts that an inference is made of, whichever transport it came by.

A transport makes a `Call` of each request. The call's `Api` reads it into a `Job`, which says what
to run and how to write the reply. Jobs that can run as one are merged, so a job has many calls.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from time import perf_counter
from typing import Any, NamedTuple

from hornbill.core.rows import split, with_rows
from hornbill.core.signature import Arrays, Signature
from hornbill.server.service import Service
from hornbill.server.service.admission import ModelAdmission
from hornbill.server.service.catalog import Servable

Answer = Arrays | list[Any]
"""A model's outputs by name, or the rows that a hook made of them."""
Writer = Callable[[Any], bytes]
"""Makes one call's reply from its Answer."""
BatchReader = Callable[[list[Any]], tuple["Job | None", list[Any]]]
"""Reads the calls of the commonest form into one job, and returns the other calls too.

It only saves time: it refuses nothing, and must read a call exactly as `Api.read` would.
"""


class Target(NamedTuple):
    """The model that a request names, with its version or label if it gives one."""

    name: str = ""
    version: int | None = None
    label: str | None = None


@dataclass(frozen=True, eq=False)
class Api:
    """One way to ask for an inference, such as REST's `:predict` or gRPC's Classify."""

    name: str
    """As the metrics show it."""
    read: Callable[[Service, Any], "Job"]
    """Parses a call, finds its version and chooses its signature. It may run on a thread."""
    batch_reader: Callable[[Service, Servable], BatchReader | None] | None = None


class Endpoint(NamedTuple):
    """What the calls of a batch have in common."""

    api: Api
    target: Target


class NeedsThread(Exception):
    """Reading this call would hold up the event loop, so it starts again on a thread."""


class Call:
    """One request, from its arrival to its reply. A call without an endpoint runs no model."""

    # These are the class's values, so that making a call sets as few attributes as it can.
    on_thread = False
    """Whether it is read on a thread, as a large one is."""
    deadline = inf
    """The client's own, by `time.monotonic`."""
    body_ended = 0.0
    """When its body had all come, if that was after it `started`. Its time limit runs from then."""
    version: int | None = None
    """The version that it has reached, so that even a failure is counted under it."""
    as_json: bytes | None = None
    """The request, if it came in the form that recordings have."""
    held_bytes = 0
    """Its share of the `ByteBudget`."""
    admission: ModelAdmission | None = None
    drop: Callable[[], object] | None = None
    """Stops the work that is under way for it, unless another call needs that work too."""
    is_over = False

    def __init__(self, endpoint: Endpoint | None, body: Any, request_id: bytes) -> None:
        self.endpoint = endpoint
        self.body = body
        self.id = request_id
        self.started = perf_counter()

    def find(self, service: Service, target: Target) -> Servable:
        """The version that answers this call. Raises as `Catalog.find` does."""
        servable = service.catalog.find(*target)
        self.version = servable.version
        return servable

    def needs_thread(self) -> None:
        """Call this in `Api.read` before work that takes a millisecond or more."""
        if not self.on_thread:
            raise NeedsThread


@dataclass(slots=True)
class Job:
    """One run of a signature, for one call or for several."""

    calls: list[Call]
    servable: Servable
    signature: Signature
    feed: Any
    """For several calls, this is arrays by name, with their rows one after another."""
    writers: list[Writer]
    """One for each call."""
    sizes: list[int] | None = None
    """How many rows each call has, if there are several calls."""
    write_together: Callable[[Arrays, list[int]], list[bytes]] | None = None
    """Gives what `writers` would for these sizes, in less time."""
    api: str = "Predict"
    """What the metrics call the run."""
    quick_values: int = 16 * 1024
    """How many values can be written in a millisecond. More are written on a thread."""
    then: "Job | None" = None
    """The same call's next run. Only the last run's reply is sent."""

    def write(self, answer: Answer) -> list[bytes]:
        """The reply to each call."""
        if self.sizes is None or isinstance(answer, list):
            return [self.writers[0](answer)]
        if len(self.calls) > 1:
            with_rows(answer, sum(self.sizes))
        if self.write_together:
            return self.write_together(answer, self.sizes)
        parts = split(answer, self.sizes)
        return [write(part) for write, part in zip(self.writers, parts, strict=True)]

    def writes_slowly(self, answer: Answer) -> bool:
        if isinstance(answer, list):
            return True
        values = 0
        for array in answer.values():
            values += array.size
        return values > self.quick_values
