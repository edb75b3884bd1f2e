"""Calls whose reply a coroutine waits for: gRPC's, and those of warm-ups and replays."""

import asyncio
from typing import Any

from hornbill.server.service import Service
from hornbill.server.service.dispatcher import Dispatcher
from hornbill.server.service.endings import Transport
from hornbill.server.service.jobs import Api, Call, Endpoint, Target
from hornbill.server.service.status import StatusCode


class AwaitedCall(Call):
    """A call whose body is a parsed message. `ended` gives the serialised response, or None."""

    ended: asyncio.Future[bytes | None]
    serialised = b""
    """The message as it came, if it is small."""
    code, text = StatusCode.OK, ""
    """How it ended, as its client may be told."""
    error: Exception | None = None


def transport(seconds: float = 0, flag: str = "") -> Transport:
    return Transport("GRPC", seconds, flag, _deliver, _refuse, trickles=True)


async def answer(service: Service, api: Api, message: Any) -> bytes:
    """The serialised response to a message that no client sent. It raises what went wrong."""
    loop, call = asyncio.get_running_loop(), AwaitedCall(Endpoint(api, Target()), message, b"none")
    call.ended = loop.create_future()
    Dispatcher(service, transport(), loop).submit(call, 0)
    if (reply := await call.ended) is None:
        assert call.error
        raise call.error
    return reply


def _deliver(calls: list[AwaitedCall], replies: list[bytes]) -> None:
    for call, reply in zip(calls, replies, strict=True):
        if not call.ended.done():
            call.ended.set_result(reply)


def _refuse(call: AwaitedCall, code: StatusCode, text: str, error: Exception) -> None:
    call.code, call.text, call.error = code, text, error
    if not call.ended.done():
        call.ended.set_result(None)
