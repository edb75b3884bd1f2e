"""Joins calls' jobs where that cannot change any answer, and takes a failed one apart again."""

from bisect import bisect
from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import accumulate

from hornbill.core.rows import join, row_count
from hornbill.core.signature import Arrays, Signature, StepSignature
from hornbill.errors import InputError
from hornbill.runtime.batcher import TooManyRows
from hornbill.server.service.jobs import Call, Job


def allows_merging(signature: Signature) -> bool:
    """Whether several calls may go through this signature's steps and model as one.

    A failed job runs again in parts, so a hook must not be in it: it would run twice for a row.
    Files are decoded one by one anyway, and their rows meet in the model's own batches.
    """
    has_own_code = signature.any_input or signature.any_output
    return signature.mergeable and not (has_own_code or signature.takes_files)


def merged(jobs: list[Job], refuse: Callable[[Call, Exception], None]) -> list[Job]:
    """These jobs of one call each, with those joined that have one signature and one shape of row.

    A call with bad input goes to `refuse`, or is left alone if steps have the last word on it.
    """
    if len(jobs) < 2:
        return jobs
    alone: list[Job] = []
    alike: dict[Hashable, list[tuple[Job, Arrays]]] = {}
    for job in jobs:
        try:
            feed = valid_rows(job)
        except InputError as error:
            if not isinstance(job.signature, StepSignature):
                refuse(job.calls[0], error)
                continue
            feed = None
        if feed:
            shapes = [feed[name].shape[1:] for name in job.signature.inputs]
            alike.setdefault((job.servable, job.signature.name, *shapes), []).append((job, feed))
        else:
            alone.append(job)
    return [*map(_joined, alike.values()), *alone]


def valid_rows(job: Job) -> Arrays | None:
    """The job's input as arrays, if it may be joined with that of others. Raises InputError."""
    signature = job.signature
    if job.then or not allows_merging(signature):
        return None
    feed, rows = signature.validate(job.feed)
    return feed if rows and signature.may_merge(feed) else None


def _joined(group: list[tuple[Job, Arrays]]) -> Job:
    jobs, feeds = zip(*group, strict=True)
    if len(jobs) == 1:
        return group[0][0]
    return replace(
        group[0][0],
        calls=[job.calls[0] for job in jobs],
        feed=join(feeds),
        writers=[job.writers[0] for job in jobs],
        sizes=[row_count(feed) for feed in feeds],
        quick_values=min(job.quick_values for job in jobs),
    )


def parts_after(error: Exception, job: Job) -> list[Job]:
    """The smaller jobs to run in place of one of several calls that failed.

    Where the error shows whose rows are at fault, the other calls stay together.
    """
    assert job.sizes
    numbers, starts = list(range(len(job.calls))), [0, *accumulate(job.sizes)]
    groups = [[number] for number in numbers]
    fits = error.fitting if isinstance(error, InputError) else None
    if isinstance(error, TooManyRows):
        groups = [numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]]
    elif fits is not None and fits.shape[:1] == (starts[-1],):
        per_row = fits.size // starts[-1]
        faults = (~fits).ravel().nonzero()[0].tolist()
        bad = {bisect(starts, index // per_row) - 1 for index in faults}
        groups = [[n for n in numbers if n not in bad], *([number] for number in bad)]
    return [_part(job, group, starts) for group in groups if group]


def _part(job: Job, numbers: list[int], starts: list[int]) -> Job:
    """The job for some of the calls. `starts` has each call's first row, and the total."""
    rows: slice | list[int] = slice(starts[numbers[0]], starts[numbers[-1] + 1])
    if numbers[-1] - numbers[0] >= len(numbers):
        rows = [row for n in numbers for row in range(starts[n], starts[n + 1])]
    return Job(
        [job.calls[n] for n in numbers],
        job.servable,
        job.signature,
        {name: array[rows] for name, array in job.feed.items()},
        [job.writers[n] for n in numbers],
        [starts[n + 1] - starts[n] for n in numbers],
        job.write_together,
        job.api,
        job.quick_values,
    )
