"""The REST API as an ASGI app."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, MutableMapping
from functools import lru_cache, partial
from typing import Any

from hornbill.server.rest.pipeline import Pipeline
from hornbill.server.service import Service
from hornbill.server.service.request_ids import request_id
from hornbill.server.service.status import Refusal, StatusCode

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class RestApp:
    """An ASGI app that passes each HTTP request to the service's `Pipeline`."""

    def __init__(self, service: Service) -> None:
        self._pipeline_on = lru_cache(16)(partial(Pipeline, service))

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        client, mounted_at = (scope.get("client") or [None])[0], scope.get("root_path", "")
        path, headers = scope["path"].removeprefix(mounted_at) or "/", dict(scope["headers"])
        body, chosen = _pieces(receive), request_id(headers.get(b"x-request-id"))
        pipeline = self._pipeline_on(asyncio.get_running_loop())
        plan = pipeline.plan(scope["method"], path, headers, client, mounted_at)
        reply = await pipeline.answer(plan, body, chosen)
        length = b"%d" % len(reply.body)
        fields = [*reply.headers, (b"x-request-id", chosen), (b"content-length", length)]
        await send({"type": "http.response.start", "status": reply.status, "headers": fields})
        await send({"type": "http.response.body", "body": reply.body})


async def _pieces(receive: Receive) -> AsyncIterator[bytes]:
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise Refusal(StatusCode.CANCELLED, "The client left before its body had come.")
        yield message.get("body", b"")
        if not message.get("more_body"):
            return
