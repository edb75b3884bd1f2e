"""What surrounds every REST request: routing, access checks, errors, logs and traces.

It uses no web framework, whose routing and request objects would cost as much as a small model.
"""

import asyncio
import functools
from contextvars import copy_context
from json.encoder import encode_basestring_ascii
from time import perf_counter

from hornbill.protocol.limits import TooLargeError
from hornbill.server.rest import bodies, page
from hornbill.server.rest.exchange import JSON, Body, Headers, Plan, Reply, Request, RestCall
from hornbill.server.rest.routes import route_table
from hornbill.server.rest.routing import resolve
from hornbill.server.rest.sites import SiteChecker
from hornbill.server.service import Service, tracing
from hornbill.server.service.access_log import log_request
from hornbill.server.service.admission import SMALL_BYTES
from hornbill.server.service.dispatcher import Dispatcher
from hornbill.server.service.eager import Eager
from hornbill.server.service.endings import Transport
from hornbill.server.service.jobs import Api, Endpoint
from hornbill.server.service.status import HTTP_STATUS, Refusal, StatusCode

_CORS: Headers = (
    (b"access-control-allow-origin", b"*"),
    (b"access-control-allow-methods", b"POST, GET"),
    (
        b"access-control-allow-headers",
        b"Content-Type, Authorization, Content-Encoding, Inference-Header-Content-Length, "
        b"X-Request-ID, traceparent, tracestate",
    ),
    (
        b"access-control-expose-headers",
        b"Inference-Header-Content-Length, X-Request-ID, X-Model-Version",
    ),
)


class Pipeline:
    """Answers REST requests on one event loop, from Hornbill's own HTTP server or through ASGI."""

    def __init__(self, service: Service, loop: asyncio.AbstractEventLoop) -> None:
        self._service, self._loop, settings = service, loop, service.settings
        routes = route_table(settings.metrics_path)
        self._resolve = functools.lru_cache(256)(functools.partial(resolve, routes))
        self._headers = functools.lru_cache(256)(functools.partial(_shared_headers, settings.cors))
        self._tracer = tracing.tracer()
        self._is_observed = bool(self._tracer or settings.access_log)
        self._check_site = SiteChecker(settings).check
        limit = settings.rest_timeout_seconds, "--rest_api_timeout_in_ms"
        transport = Transport("REST", *limit, self._deliver, self._refuse)
        self._dispatcher = Dispatcher(service, transport, loop)
        self.abandon = self._dispatcher.abandon

    def plan(
        self,
        method: str,
        path: str,
        headers: dict[bytes, bytes],
        client: str | None,
        mounted_at: str = "",
    ) -> Plan:
        """Route and check a request before its body, so that an unauthorised one is never held."""
        route, target = self._resolve(method, path)
        plan = Plan(method, path, headers, client, mounted_at, route.path, target)
        if isinstance(route.handler, Api):
            plan.endpoint = Endpoint(route.handler, target)
        else:
            plan.handler = route.handler
        try:
            self._check_site(method, headers)
            if method == "OPTIONS" and _is_from_a_page(headers):
                plan.handler = _allow
            elif not route.health:
                self._service.authorise(headers.get(b"authorization"))
        except Refusal as refusal:
            plan.refusal = refusal.with_traceback(None)
        return plan

    def begin(self, call: RestCall) -> None:
        """Start on a request, whose `send` is called once: now or later, and also on failure.

        The reply may come before the body has been read. The caller adds the request's id to it.
        """
        plan, body = call.plan, call.body
        if self._tracer:
            call.context = copy_context()
        if plan.refusal:
            self._dispatcher.refuse(call, plan.refusal)
        elif plan.handler:
            running = Eager(self._handle(call))
            call.drop = running.cancel if running.waits_for else None
        elif (
            type(body) is bytes
            and len(body) <= SMALL_BYTES
            and b"content-encoding" not in plan.headers
        ):
            self._dispatcher.submit(call, len(body))
        else:
            call.drop = self._loop.create_task(self._submit_when_read(call)).cancel

    async def answer(self, plan: Plan, body: Body, request_id: bytes) -> Reply:
        """`begin` a request, and wait for its reply. Cancelling this drops the request's work."""
        sent: asyncio.Future[Reply] = self._loop.create_future()

        def send(status: int, headers: Headers, body: bytes) -> None:
            if not sent.done():
                sent.set_result(Reply(body, status, headers))

        self.begin(call := RestCall(plan, body, request_id, send))
        try:
            return await sent
        finally:
            if not call.is_over:
                self.abandon(call)

    async def _handle(self, call: RestCall) -> None:
        """Answer a request that runs no model."""
        plan = call.plan
        assert plan.handler
        request = Request(self._service, plan.target, plan.headers, plan.mounted_at)
        try:
            reply = await plan.handler(request)
        except Exception as error:
            call.version = request.version
            self._dispatcher.refuse(call, error)
        else:
            call.version, call.is_over, call.drop = request.version, True, None
            self._send(
                call, StatusCode.OK if reply.status == 200 else StatusCode.UNAVAILABLE, reply
            )

    async def _submit_when_read(self, call: RestCall) -> None:
        try:
            body = await bodies.read(self._service, call)
        except Exception as error:
            call.drop = None
            self._dispatcher.refuse(call, error)
        else:
            call.body, call.on_thread, call.drop = body, len(body) > SMALL_BYTES, None
            call.body_ended = perf_counter()
            self._dispatcher.submit(call, 0 if call.on_thread else len(body))

    def _deliver(self, calls: list[RestCall], replies: list[bytes]) -> None:
        shared = self._headers(calls[0].version)
        for call, reply in zip(calls, replies, strict=True):
            if self._is_observed:
                self._observe(call, StatusCode.OK)
            call.send(200, call.reply_headers + shared, reply)

    def _refuse(self, call: RestCall, code: StatusCode, text: str, error: Exception) -> None:
        status = 413 if isinstance(error, TooLargeError) else HTTP_STATUS[code]
        reply = Reply(b'{"error": %b}' % encode_basestring_ascii(text).encode(), status, JSON)
        if status == 429:
            reply.headers += ((b"retry-after", b"1"),)
        if status == 401:
            if call.plan.handler is page.show and page.is_wanted(call.plan.headers):
                reply = page.document(status)  # which asks for the key
            reply.headers += ((b"www-authenticate", b"Bearer"),)
        self._send(call, code, reply)

    def _send(self, call: RestCall, code: StatusCode, reply: Reply) -> None:
        if self._is_observed:
            self._observe(call, code)
        call.send(reply.status, reply.headers + self._headers(call.version), reply.body)

    def _observe(self, call: RestCall, code: StatusCode) -> None:
        """Write a request's span and its line in the access log."""
        plan, service, seconds = call.plan, self._service, perf_counter() - call.started
        name, version = plan.target.name, call.version
        if self._tracer and plan.endpoint:
            attributes = service.span_attributes(name, version, call.id)
            attributes |= {"http.request.method": plan.method, "http.route": plan.route_path}
            headers = {k.decode("latin-1"): v.decode("latin-1") for k, v in plan.headers.items()}
            span = f"{plan.method} {plan.route_path}"
            call.context.run(self._tracer.record, span, headers, code, seconds, attributes)
        if service.settings.access_log:
            line = f"{plan.method} {plan.mounted_at}{plan.path}"
            log_request(call.id, "REST", line, code, seconds, name, version, plan.client)


async def _allow(_: Request) -> Reply:
    return Reply(b"", headers=())


def _shared_headers(cors: bool, version: int | None) -> Headers:
    named = () if version is None else ((b"x-model-version", b"%d" % version),)
    return named + _CORS if cors else named


def _is_from_a_page(headers: dict[bytes, bytes]) -> bool:
    """Whether the request has a web page's Origin, which makes an OPTIONS a CORS preflight.

    A browser sends no API key with a preflight, so that is answered without one.
    """
    origin = headers.get(b"origin", b"")
    return b"http://" in origin or b"https://" in origin
