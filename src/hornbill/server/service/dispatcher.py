"""The path of every inference, on which the unit of work is the batch and not the request.

The calls that reach one endpoint during a turn of the event loop form a batch. It is read, merged
into jobs, run, written and counted in one go. Only work that has to wait for a thread gets a future
and a timer, and then one for the whole job.

A job of several calls either answers them all, or runs again in parts. So an error always comes
from a job of one call, just as if that call had been alone.
"""

import asyncio
from collections.abc import Coroutine
from functools import partial
from math import inf
from time import monotonic, perf_counter
from typing import Any

from hornbill.core.rows import row_count
from hornbill.engines.base import Declined
from hornbill.runtime import Model
from hornbill.runtime.internals import answer_now
from hornbill.server.service import Service, merging
from hornbill.server.service.eager import Eager
from hornbill.server.service.endings import Endings, Transport, drop_frames
from hornbill.server.service.jobs import Answer, Call, Job, NeedsThread
from hornbill.server.service.lanes import Lane, lane_of
from hornbill.server.service.recorder import Recording
from hornbill.server.service.status import Refusal, StatusCode
from hornbill.server.service.turns import Turns


class Dispatcher:
    """Answers one transport's calls on one event loop."""

    def __init__(
        self, service: Service, transport: Transport, loop: asyncio.AbstractEventLoop
    ) -> None:
        self._service, self._flag, self._loop = service, transport.flag, loop
        self._endings = endings = Endings(service, transport)
        self.refuse, self.abandon = endings.refuse, endings.abandon
        self._seconds = transport.seconds if transport.seconds > 0 else inf
        self._spare_until = 0.0
        self._add = Turns(loop, self._start, transport.trickles).add

    def submit(self, call: Call, size: int) -> None:
        """Answer a call of `size` bytes with the others of this turn, unless its model is full."""
        try:
            lane = lane_of(self._service, call.endpoint)
        except Exception as error:
            self.refuse(call, error)
            return
        if refusal := lane.admission.enter():
            self.refuse(call, refusal)
        else:
            call.admission = lane.admission
            self._add(lane, call, size)

    def _start(self, lane: Lane, given: list[Call]) -> None:
        read_batch, recording, calls = lane.read_batch, lane.recording, []
        self._spare_until = perf_counter() + lane.spare_seconds
        try:
            for call in given:
                if call.is_over:
                    continue
                if recording and recording.samples():
                    self._launch(self._answer_alone(lane, call, recording), [call])
                elif call.on_thread:
                    self._launch(self._answer_alone(lane, call), [call])
                else:
                    calls.append(call)
            if calls and read_batch:
                job, calls = read_batch(calls)
                if job:
                    self._run(lane, job)
            if calls:
                self._run_all(lane, merging.merged(self._read(lane, calls), self.refuse))
        except Exception as error:  # a fault of the server's own must leave nobody waiting
            for call in given:
                self.refuse(call, error)

    def _read(self, lane: Lane, calls: list[Call]) -> list[Job]:
        jobs = []
        for call in calls:
            try:
                jobs.append(lane.api.read(self._service, call))
            except NeedsThread:
                self._launch(self._answer_alone(lane, call), [call])
            except Exception as error:
                self.refuse(call, error)
        return jobs

    def _run_all(self, lane: Lane, jobs: list[Job]) -> None:
        for job in jobs:
            if not all(call.is_over for call in job.calls):
                self._run(lane, job)

    def _run(self, lane: Lane, job: Job) -> None:
        """Answer a job here and now if that takes a moment, and otherwise set it going."""
        service, model, calls, answer = self._service, job.servable.model, job.calls, None
        try:
            if type(model) is Model and service.runs_instantly and not job.then:
                began = perf_counter()
                answer = answer_now(
                    model, job.signature, job.feed, self._loop, self._spare_until - began
                )
                seconds = perf_counter() - began
            replies = None if answer is None or job.writes_slowly(answer) else job.write(answer)
        except Exception as error:
            if len(calls) > 1 or not isinstance(error, Declined):
                self._fail(lane, job, error)
                return
            replies = None
        if replies is None:
            self._launch(self._answer(lane, job, answer), calls)
        else:
            self._endings.deliver(calls, replies)
        if answer is not None:
            self._endings.count_instant_run(job, row_count(answer), began, seconds)

    def _fail(self, lane: Lane, job: Job, error: Exception) -> None:
        if len(job.calls) == 1:
            self.refuse(job.calls[0], error)
        else:
            drop_frames(error)
            self._run_all(lane, merging.parts_after(error, job))

    def _launch(self, work: Coroutine[Any, Any, None], calls: list[Call]) -> None:
        """Do `work` for these calls now. If it has to wait, it can be dropped and can time out."""
        running = Eager(work)
        if running.waits_for:
            drop = partial(_drop, running, calls)
            for call in calls:
                call.drop = drop
            if self._seconds < inf:
                seconds = self._seconds_left(calls)
                running.on_end = self._loop.call_later(seconds, self._time_out, calls).cancel

    def _seconds_left(self, calls: list[Call]) -> float:
        """Until the server's limit, for calls that were admitted in one turn."""
        return (calls[0].body_ended or calls[0].started) + self._seconds - perf_counter()

    def _time_out(self, calls: list[Call]) -> None:
        refusal = Refusal(
            StatusCode.DEADLINE_EXCEEDED,
            f"A request may take {self._seconds:g} s, and this one took longer. Send fewer rows, "
            f"or raise the server's {self._flag}.",
        )
        for call in calls:
            self.refuse(call, refusal)

    async def _answer_alone(
        self, lane: Lane, call: Call, recording: Recording | None = None
    ) -> None:
        """Answer a call that must be read on a thread, since it is large or is being recorded."""
        service, call.on_thread = self._service, True
        offload = lane.admission.offload
        try:
            job = await offload(lane.api.read, service, call)
            # Before the model runs, since a hook may edit its input.
            lines = await offload(self._lines, job) if recording else []
            replies = await self._replies(lane, job)
        except Exception as error:
            self.refuse(call, error)
            return
        if recording:
            for line in filter(None, lines):
                service.recorder.write(recording.file(job.servable.name), line)
        self._endings.deliver([call], replies)

    def _lines(self, job: Job) -> list[bytes | None]:
        """What a recording keeps of each of a call's runs."""
        line = job.calls[0].as_json or self._service.recorder.line(job.signature.name, job.feed)
        return [line, *self._lines(job.then)] if job.then else [line]

    async def _answer(self, lane: Lane, job: Job, answer: Answer | None) -> None:
        try:
            replies = await self._replies(lane, job, answer)
        except Exception as error:
            self._fail(lane, job, error)
        else:
            self._endings.deliver(job.calls, replies)

    async def _replies(self, lane: Lane, job: Job, answer: Answer | None = None) -> list[bytes]:
        """Run a job, unless its `answer` is given, and write the replies."""
        if answer is None:
            limit = monotonic() + self._seconds_left(job.calls)
            deadline = min(limit, max(call.deadline for call in job.calls))
            asked = job.servable, job.signature, job.feed, job.api
            answer = await self._service.run(*asked, len(job.calls), deadline)
        if job.writes_slowly(answer):
            replies = await lane.admission.offload(job.write, answer)
        else:
            replies = job.write(answer)
        return await self._replies(lane, job.then) if job.then else replies


def _drop(running: Eager, calls: list[Call]) -> None:
    if all(call.is_over for call in calls):
        running.cancel()
