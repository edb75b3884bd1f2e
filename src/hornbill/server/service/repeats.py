"""Reads together the Predict calls that differ only in their numbers.

A client that sends one tensor of one shape sends the same bytes every time, but for the tensor's
values at the end. So one call of a batch is read in full, and only those ends of the others.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from google.protobuf.message import DecodeError

from hornbill.core.signature import Array
from hornbill.errors import HornbillError
from hornbill.protocol import messages, tensors
from hornbill.server.service import Service, merging, redirects
from hornbill.server.service.awaiting import AwaitedCall
from hornbill.server.service.jobs import Call, Job, NeedsThread


def read_together(
    read: Callable[[Service, Call], Job], service: Service, calls: list[AwaitedCall]
) -> tuple[Job | None, list[AwaitedCall]]:
    """A `BatchReader`, once it has `read`, which reads one call."""
    first = calls[0]
    if len(calls) < 3 or len(first.body.inputs) != 1:
        return None, calls
    try:
        feed = merging.valid_rows(job := read(service, first))
    except (HornbillError, NeedsThread):  # which it will raise again
        return None, calls
    if not feed or len(feed) > 1 or job.signature.columns:
        return None, calls
    [(name, array)] = feed.items()
    head = None if redirects.judges_numbers(job.servable.model) else _head(first.serialised, array)
    if head is None:
        return None, calls
    alike: list[Call] = []
    others, values, size = [], [], len(first.serialised)
    for call in calls:
        if len(call.serialised) == size and call.serialised.startswith(head):
            call.version = first.version
            alike.append(call)
            values.append(call.serialised[len(head) :])
        else:
            others.append(call)
    rows = np.frombuffer(b"".join(values), array.dtype).reshape(-1, *array.shape[1:])
    writers, sizes = job.writers * len(alike), [len(array)] * len(alike)
    return replace(job, calls=alike, feed={name: rows}, writers=writers, sizes=sizes), others


def _head(request: bytes, array: Array) -> bytes | None:
    """What comes before the values, if the request ends with the bytes of its only tensor.

    They could end it by chance. So they are inverted, and then the tensor's values must be too.
    """
    if array.dtype.hasobject or not request.endswith(values := array.tobytes()):
        return None
    head, inverted = request[: -len(values)], (~np.frombuffer(values, np.uint8)).tobytes()
    try:
        [(name, tensor)] = messages.PredictRequest.FromString(head + inverted).inputs.items()
        found = tensors.decode(name, tensor, len(values))
    except (DecodeError, ValueError):
        return None
    # `array` may have been converted from another type, and zeros would still look the same.
    return head if found.dtype == array.dtype and found.tobytes() == inverted else None
