"""TensorFlow Serving's REST API, as a plain ASGI app.

There is no framework, since routing and request objects would cost as much as a small model.
"""

import asyncio
import functools
import json
import re
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any, NamedTuple

from hornbill.protocol.predict import decode_request, encode_reply
from hornbill.server.service import Service
from hornbill.server.status import HTTP_STATUS, Code, Refusal, explain

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

# Past these sizes the work takes about a millisecond, far more than a hop to a thread.
_LARGE_BODY_BYTES = 64 * 1024
_LARGE_REPLY_VALUES = 16 * 1024

_JSON = (b"content-type", b"application/json")
_PATH = re.compile(
    r"/v1/models/(?P<name>[^/]+?)(?:/versions/(?P<version>\d{1,19})|/labels/(?P<label>[^/:]+))?"
    r"(?P<action>:predict|/metadata|)",
    re.IGNORECASE | re.ASCII,
)
_METHODS = {":predict": "POST", "/metadata": "GET", "": "GET"}


class Route(NamedTuple):
    action: str
    name: str
    version: int | None
    label: str | None


class RestApp:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        chunks = []
        while True:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            chunks.append(message.get("body", b""))
            if not message.get("more_body"):
                break
        try:
            route = _route(scope["method"], scope["path"], scope.get("root_path", ""))
            if route.action == ":predict":
                reply = await self._predict(route, b"".join(chunks))
            else:
                reply = _dumps(self._metadata(route) if route.action else self._status(route))
            status = 200
        except Exception as error:
            code, text = explain(error)
            status, reply = HTTP_STATUS[code], _dumps({"error": text})
        headers = [_JSON, (b"content-length", b"%d" % len(reply))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": reply})

    async def _predict(self, route: Route, body: bytes) -> bytes:
        large = len(body) > _LARGE_BODY_BYTES
        request = await asyncio.to_thread(decode_request, body) if large else decode_request(body)
        servable = self._service.catalog.find(route.name, route.version, route.label)
        signature = servable.model.signature(request.signature_name)
        if large:
            feed = await asyncio.to_thread(lambda: signature.judge(request.feed(signature))[0])
        else:
            feed = request.feed(signature)

        outputs = await self._service.predict(servable, signature, feed)

        values = 0
        for tensor in outputs.values():
            values += tensor.size
        if values > _LARGE_REPLY_VALUES:
            return await asyncio.to_thread(encode_reply, outputs, request.in_rows)
        return encode_reply(outputs, request.in_rows)

    def _status(self, route: Route) -> dict[str, Any]:
        # TensorFlow Serving ignores a label on this route.
        return {
            "model_version_status": [
                {
                    "version": str(version),
                    "state": status.state.name,
                    "status": {"error_code": status.code.name, "error_message": status.error},
                }
                for version, status in self._service.catalog.statuses(route.name, route.version)
            ]
        }

    def _metadata(self, route: Route) -> dict[str, Any]:
        found = self._service.catalog.find(route.name, route.version, route.label)
        return {
            "model_spec": {"name": found.name, "signature_name": "", "version": str(found.version)},
            "metadata": {"signature_def": {"signature_def": found.model.report.signature_defs}},
        }


@functools.lru_cache(maxsize=256)
def _route(method: str, path: str, mounted_at: str) -> Route:
    path = path.removeprefix(mounted_at)
    match = _PATH.fullmatch(path)
    if match and _METHODS[action := match["action"].lower()] == method:
        version = int(match["version"]) if match["version"] else None
        return Route(action, match["name"], version, match["label"])
    raise Refusal(
        Code.INVALID_ARGUMENT if path.lower().startswith("/v1/") else Code.NOT_FOUND,
        f"There is no route for {method} {path[:200]!r}. The routes are POST MODEL:predict, "
        "GET MODEL and GET MODEL/metadata, where MODEL is /v1/models/NAME[/versions/NUMBER].",
    )


def _dumps(document: dict[str, Any]) -> bytes:
    return json.dumps(document).encode()
