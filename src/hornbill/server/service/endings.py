"""How calls end: each gets one reply or one refusal, is counted, and gives back what it holds."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, NamedTuple

from hornbill.server.service import Service
from hornbill.server.service.jobs import Call, Job
from hornbill.server.service.status import Refusal, StatusCode, explain

_OK = StatusCode.OK  # looking up a member of an enum is slow


class Transport(NamedTuple):
    """What a dispatcher needs from the transport whose calls it answers."""

    name: str
    """As the metrics show it."""
    seconds: float
    """How long a call may take. Zero means no limit."""
    flag: str
    """The option that sets `seconds`."""
    deliver: Callable[[list[Any], list[bytes]], None]
    """Sends each call its reply."""
    refuse: Callable[[Any, StatusCode, str, Exception], None]
    """Sends a call the code and the message for an error."""
    trickles: bool = False
    """As in `Turns`."""


class Endings:
    """Ends one transport's calls. A call that has ended already is passed over."""

    def __init__(self, service: Service, transport: Transport) -> None:
        self._service, self._transport = service, transport

    def deliver(self, calls: list[Call], replies: list[bytes]) -> None:
        """End the calls of one job with their replies."""
        for call in calls:
            if call.is_over:
                replies = [reply for c, reply in zip(calls, replies, strict=True) if not c.is_over]
                calls = [c for c in calls if not c.is_over]
                break
        if calls:
            self._transport.deliver(calls, replies)  # first, so that counting delays no reply
            self._end(calls, _OK)

    def refuse(self, call: Call, error: Exception) -> None:
        """End a call with an error, wherever it is on its way, and stop the work on it."""
        if call.is_over:
            return
        code, text = explain(error, call.id)
        drop_frames(error)
        drop = call.drop
        self._end([call], code)
        if drop:
            drop()
        self._transport.refuse(call, code, text, error)

    def abandon(self, call: Call, code: StatusCode = StatusCode.CANCELLED) -> None:
        """End a call whose client no longer waits."""
        self.refuse(call, Refusal(code, "The client stopped waiting."))

    def count_instant_run(self, job: Job, rows: int, began: float, seconds: float) -> None:
        """Count a run that went through neither `Service.run` nor a batcher, as they would."""
        metrics, name, version = self._service.metrics, job.servable.name, job.servable.version
        counts, first = metrics.tallies[name, version], job.calls[0]
        counts.count_batch(rows)
        counts.count_wait(began - (first.body_ended or first.started), len(job.calls))
        metrics.record_run(name, version, job.api, seconds, len(job.calls))

    def _end(self, calls: list[Call], code: StatusCode) -> None:
        """Count these calls of one job, and give back what they hold."""
        service, first, now, seconds = self._service, calls[0], perf_counter(), []
        for call in calls:
            call.is_over, call.drop = True, None
            seconds.append(now - call.started)
            if call.held_bytes:
                service.byte_budget.give_back(call.held_bytes)
        if first.admission:
            first.admission.leave(len(calls), code is _OK)
        if first.endpoint:
            api, target = first.endpoint
            service.record(
                target.name, first.version, api.name, self._transport.name, code, seconds
            )


def drop_frames(error: Exception) -> None:
    """Free what an error's tracebacks hold: a request's body, and the version that it ran on.

    Those frames hold the error in turn, through a call or a future. An unloaded version would stay
    in memory until the garbage collector next ran, which on an idle server is never.
    """
    error.__traceback__ = error.__context__ = error.__cause__ = None
