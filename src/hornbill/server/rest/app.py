"""The ASGI app: what happens to every request, whatever its route.

There is no framework, since routing and request objects would cost as much as a small model.
"""

import asyncio
import functools
from collections.abc import Awaitable, Callable, MutableMapping
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary

from hornbill.protocol.limits import TooLargeError
from hornbill.server.access_log import log_request
from hornbill.server.rest import compression, page
from hornbill.server.rest.exchange import Headers, Reply, Request, json_reply
from hornbill.server.rest.routes import route_table
from hornbill.server.rest.routing import Route, resolve
from hornbill.server.rest.time_limit import TimeLimit
from hornbill.server.service import Service
from hornbill.server.status import HTTP_STATUS, Code, Refusal, explain

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_CORS: Headers = (
    (b"access-control-allow-origin", b"*"),
    (b"access-control-allow-methods", b"POST, GET"),
    (
        b"access-control-allow-headers",
        b"Content-Type, Authorization, Content-Encoding, Inference-Header-Content-Length",
    ),
    (b"access-control-expose-headers", b"Inference-Header-Content-Length"),
)


class RestApp:
    def __init__(self, service: Service) -> None:
        self._service, settings = service, service.settings
        self.routes = route_table(settings.metrics_path)
        self._resolve = functools.lru_cache(256)(functools.partial(resolve, self.routes))
        self._headers = _CORS if settings.cors else ()
        self._limits = WeakKeyDictionary[asyncio.AbstractEventLoop, TimeLimit]()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        started, service = perf_counter(), self._service
        method, mounted_at = scope["method"], scope.get("root_path", "")
        route, target = self._resolve(method, scope["path"].removeprefix(mounted_at) or "/")
        request = Request(service, target, dict(scope["headers"]), mounted_at)
        try:
            if method == "OPTIONS" and _is_from_a_page(request):
                reply = Reply(b"", headers=())
            else:
                reply = await self._answer(route, request, receive)
            code = Code.OK if reply.status == 200 else Code.UNAVAILABLE
        except Exception as error:
            code, text = explain(error)
            reply = json_reply(
                {"error": text}, 413 if isinstance(error, TooLargeError) else HTTP_STATUS[code]
            )
            if code is Code.UNAUTHENTICATED:
                if route.handler is page.show and b"html" in request.headers.get(b"accept", b""):
                    reply = page.document(reply.status)  # which asks for the key
                reply.headers += ((b"www-authenticate", b"Bearer"),)

        seconds = perf_counter() - started
        if route.api:
            service.record(target.name, route.api, "REST", code, seconds)
        if service.settings.access_log:
            call, client = f"{method} {scope['path']}", (scope.get("client") or [None])[0]
            log_request("REST", call, code, seconds, target.name, request.version, client)

        headers = [*reply.headers, (b"content-length", b"%d" % len(reply.body)), *self._headers]
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})

    async def _answer(self, route: Route, request: Request, receive: Receive) -> Reply:
        if not route.health:  # first, so that a stranger's body is never held
            self._service.authorise(request.headers.get(b"authorization"))
        if not route.api:
            return await route.handler(request)

        chunks = []
        while True:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise Refusal(Code.CANCELLED, "The client left before its body had come.")
            chunks.append(message.get("body", b""))
            if not message.get("more_body"):
                break
        request.body = b"".join(chunks)
        coding = request.headers.get(b"content-encoding", b"").lower()
        if coding in compression.CODINGS:
            request.body = await asyncio.to_thread(compression.inflate, coding, request.body)

        loop = asyncio.get_running_loop()
        if (limit := self._limits.get(loop)) is None:
            limit = self._limits[loop] = TimeLimit(self._service.settings.rest_timeout_seconds)
        with limit:
            return await route.handler(request)


def _is_from_a_page(request: Request) -> bool:
    """A browser sends no key with the OPTIONS by which it asks whether it may call."""
    origin = request.headers.get(b"origin", b"")
    return b"http://" in origin or b"https://" in origin
