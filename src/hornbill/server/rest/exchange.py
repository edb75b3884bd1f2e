"""What the handlers of REST routes take and give."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import Context
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from hornbill.server.service import Service
from hornbill.server.service.catalog import Servable
from hornbill.server.service.jobs import Call, Endpoint, Target
from hornbill.server.service.status import Refusal

Headers = tuple[tuple[bytes, bytes], ...]
Body = bytes | AsyncIterator[bytes]
"""A request's whole body, or an iterator over its pieces as they arrive."""
Send = Callable[[int, Headers, bytes], None]
"""Takes a reply's status, headers and body."""

JSON: Headers = ((b"content-type", b"application/json"),)


@dataclass(slots=True)
class Request:
    """A request that runs no model. `mounted_at` is the prefix under a host app."""

    service: Service
    target: Target
    headers: dict[bytes, bytes]
    mounted_at: str
    version: int | None = None
    """The model version that `find` chose, for the reply's header and the log."""

    def find(self) -> Servable:
        """The Servable that the path names. Raises as `Catalog.find` does."""
        servable = self.service.catalog.find(*self.target)
        self.version = servable.version
        return servable


@dataclass(slots=True)
class Reply:
    body: bytes
    status: int = 200
    headers: Headers = JSON


Handler = Callable[[Request], Awaitable[Reply]]


@dataclass(slots=True)
class Plan:
    """All that follows from a request's line and headers. Requests that repeat those share it."""

    method: str
    path: str
    headers: dict[bytes, bytes]
    client: str | None
    mounted_at: str
    route_path: str
    target: Target
    endpoint: Endpoint | None = None
    """Set for an inference, and `handler` for any other request."""
    handler: Handler | None = None
    refusal: Refusal | None = None
    """Set if it comes from another site, or lacks the key."""


class RestCall(Call):
    """A REST request on its way to `send`."""

    reply_headers = JSON
    context: Context
    """Where its span is written, since a host app keeps the parent span there."""

    def __init__(self, plan: Plan, body: Body, request_id: bytes, send: Send) -> None:
        # `Call.__init__` is not called, since that would add a twentieth to a small request.
        self.plan = plan
        self.endpoint = plan.endpoint
        self.body = body
        self.id = request_id
        self.send = send
        self.started = perf_counter()


def json_reply(document: dict[str, Any], status: int = 200) -> Reply:
    return Reply(json.dumps(document).encode(), status)
