"""What surrounds every call: the key, parsing, errors, its id, metrics, logs and traces.

Each method is wrapped once, at the start, since an interceptor would cost every call more.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import lru_cache
from time import monotonic, perf_counter
from typing import Any
from urllib.parse import unquote

from google.protobuf.message import DecodeError

from hornbill.errors import InputError
from hornbill.protocol import messages
from hornbill.protocol.channels import grpc
from hornbill.server.grpc import health, kserve, models, reflection
from hornbill.server.service import Service, awaiting, calls, tasks, tracing
from hornbill.server.service.access_log import log_request
from hornbill.server.service.admission import SMALL_BYTES
from hornbill.server.service.awaiting import AwaitedCall
from hornbill.server.service.dispatcher import Dispatcher
from hornbill.server.service.jobs import Api, Endpoint, Target
from hornbill.server.service.request_ids import request_id
from hornbill.server.service.status import Refusal, StatusCode, explain

# Past this size decoding takes about a millisecond, far more than a hop to a thread.
_LARGE_BYTES = 256 * 1024
# A status travels in a header, and clients refuse long ones.
_LONGEST_ERROR_BYTES = 1024
_STATUS_CODES = {code: grpc.StatusCode[code.name] for code in StatusCode}

_INFERENCE: dict[str, Api] = {
    "tensorflow.serving.PredictionService.Predict": calls.PREDICT,
    "tensorflow.serving.PredictionService.Classify": tasks.CLASSIFY,
    "tensorflow.serving.PredictionService.Regress": tasks.REGRESS,
    "tensorflow.serving.PredictionService.MultiInference": tasks.MULTI_INFERENCE,
    "inference.GRPCInferenceService.ModelInfer": kserve.INFER,
}
# Called with the service, the request or a stream of them, and gRPC's context.
_HEALTH: dict[str, Callable[[Service, Any, Any], Any]] = {
    "grpc.health.v1.Health.Check": health.check,
    "grpc.health.v1.Health.Watch": health.watch,
    "inference.GRPCInferenceService.ServerLive": health.server_live,
    "inference.GRPCInferenceService.ServerReady": health.server_ready,
}
_OTHERS: dict[str, Callable[[Service, Any, Any], Any]] = {
    **_HEALTH,
    "tensorflow.serving.PredictionService.GetModelMetadata": models.metadata,
    "tensorflow.serving.ModelService.GetModelStatus": models.status,
    "tensorflow.serving.ModelService.HandleReloadConfigRequest": models.reload_config,
    "inference.GRPCInferenceService.ModelReady": kserve.model_ready,
    "inference.GRPCInferenceService.ModelMetadata": kserve.model_metadata,
    "inference.GRPCInferenceService.ServerMetadata": kserve.server_metadata,
    "grpc.reflection.v1.ServerReflection.ServerReflectionInfo": reflection.reflect,
    "grpc.reflection.v1alpha.ServerReflection.ServerReflectionInfo": reflection.reflect,
}


class Router:
    """Finds each call's handler. gRPC asks it with the headers, before reading any of the body."""

    def __init__(self, service: Service) -> None:
        self._service = service
        seconds = service.settings.grpc_timeout_seconds
        transport = awaiting.transport(seconds, "--grpc_timeout_in_ms")
        dispatcher = Dispatcher(service, transport, asyncio.get_running_loop())
        methods = [_Method(service, name, dispatcher) for name in (*_INFERENCE, *_OTHERS)]
        self._handlers = {method.path: method.handler() for method in methods}
        self._open = {method.path for method in methods if method.name in _HEALTH}

    def service(self, details: Any) -> Any:
        if self._service.settings.api_key and details.method not in self._open:
            header = dict(details.invocation_metadata or ()).get("authorization", "")
            try:
                self._service.authorise(header.encode(errors="replace"))
            except Refusal as refusal:
                return self._refuser(details.method, refusal.code, refusal.message)
        return self._handlers.get(details.method)

    def _refuser(self, path: str, code: StatusCode, text: str) -> Any:
        async def refuse(_: object, context: Any) -> None:
            call_id = _identify(context)
            if self._service.settings.access_log:
                log_request(call_id, "GRPC", path, code, 0, client=_client(context))
            await _abort(context, code, text)

        return grpc.stream_stream_rpc_method_handler(refuse)  # the kind that waits for no message


class _Method:
    def __init__(self, service: Service, name: str, dispatcher: Dispatcher) -> None:
        self._service, self.name, self._dispatcher = service, name, dispatcher
        self._loop = asyncio.get_running_loop()
        self._descriptor = method = messages.POOL.FindMethodByName(name)
        self.path = f"/{method.containing_service.full_name}/{method.name}"
        self._request = getattr(messages, method.input_type.name)
        self._api = api = _INFERENCE.get(name)
        self._endpoint = lru_cache(256)(lambda model: Endpoint(api, Target(model)) if api else None)
        self._unnamed = self._endpoint("")
        self._tracer = tracing.tracer() if self._api else None
        self._is_observed = bool(self._tracer or service.settings.access_log)

    def handler(self) -> Any:
        if self._descriptor.client_streaming:
            return grpc.stream_stream_rpc_method_handler(self._stream)
        if self._descriptor.server_streaming:
            return grpc.unary_stream_rpc_method_handler(self._stream)
        return grpc.unary_unary_rpc_method_handler(self._infer if self._api else self._unary)

    async def _infer(self, body: bytes, context: Any) -> Any:
        dispatcher, size = self._dispatcher, len(body)
        call = AwaitedCall(self._unnamed, None, _identify(context))
        call.ended = self._loop.create_future()
        try:
            try:
                if size <= SMALL_BYTES:
                    call.body, call.serialised = self._parse(body), body
                else:
                    self._service.byte_budget.take(size)
                    call.held_bytes, call.on_thread = size, size > _LARGE_BYTES
                    call.body = await self._parse_any(body)
            except Exception as error:
                dispatcher.refuse(call, error)
            else:
                if (name := _model_name(call.body)) in self._service.catalog.listings:
                    call.endpoint = self._endpoint(name)
                if (seconds := context.time_remaining()) is not None:
                    call.deadline = monotonic() + seconds
                dispatcher.submit(call, 0 if call.on_thread else size)
            if (reply := await call.ended) is not None:
                return reply
        except asyncio.CancelledError:
            dispatcher.abandon(call, _why_cancelled(context))
            raise
        finally:
            if self._is_observed:
                name = _model_name(call.body)
                self._observe(context, call.id, call.code, call.started, name, call.version)
        return await _abort(context, call.code, call.text)

    async def _unary(self, body: bytes, context: Any) -> Any:
        started, call_id, name, code = perf_counter(), _identify(context), "", StatusCode.OK
        budget, held = self._service.byte_budget, 0
        try:
            if len(body) > SMALL_BYTES:
                budget.take(len(body))
                held = len(body)
            name = _model_name(request := await self._parse_any(body))
            return (await _OTHERS[self.name](self._service, request, context)).SerializeToString()
        except asyncio.CancelledError:
            code = _why_cancelled(context)
            raise
        except Exception as error:
            code, text = explain(error, call_id)
        finally:
            budget.give_back(held)
            self._observe(context, call_id, code, started, name)
        return await _abort(context, code, text)

    async def _stream(self, body: Any, context: Any) -> None:
        started, code, call_id = perf_counter(), StatusCode.OK, _identify(context)
        try:
            given = self._parse(body) if isinstance(body, bytes) else self._parse_each(body)
            async for response in _OTHERS[self.name](self._service, given, context):
                await context.write(response.SerializeToString())
            return
        except asyncio.CancelledError:
            code = _why_cancelled(context)
            raise
        except grpc.aio.InternalError:  # a write to a client that has left
            code = StatusCode.CANCELLED
            return
        except Exception as error:
            code, text = explain(error, call_id)
        finally:
            self._observe(context, call_id, code, started)
        await _abort(context, code, text)

    def _observe(
        self,
        context: Any,
        call_id: bytes,
        code: StatusCode,
        started: float,
        name: str = "",
        version: int | None = None,
    ) -> None:
        """Write a call's line in the access log, and an inference's span."""
        service, seconds = self._service, perf_counter() - started
        if service.settings.access_log:
            log_request(call_id, "GRPC", self.path, code, seconds, name, version, _client(context))
        if self._tracer:
            attributes = service.span_attributes(name, version, call_id)
            attributes |= {"rpc.system": "grpc", "rpc.grpc.status_code": code.value}
            headers = dict(context.invocation_metadata() or ())
            self._tracer.record(self.path[1:], headers, code, seconds, attributes)

    def _parse(self, body: bytes) -> Any:
        try:
            return self._request.FromString(body)
        except DecodeError:
            raise InputError(
                f"Expected a {self._descriptor.input_type.full_name}; got {len(body)} bytes that "
                "are not one."
            ) from None

    async def _parse_any(self, body: bytes) -> Any:
        is_large = len(body) > _LARGE_BYTES
        return await asyncio.to_thread(self._parse, body) if is_large else self._parse(body)

    async def _parse_each(self, bodies: AsyncIterator[bytes]) -> AsyncIterator[Any]:
        async for body in bodies:
            yield self._parse(body)


def _identify(context: Any) -> bytes:
    """Choose the call's id, and put it in the trailers, which are sent however the call ends."""
    sent = dict(context.invocation_metadata() or ()).get("x-request-id", "")
    chosen = request_id(sent.encode(errors="replace"))
    context.set_trailing_metadata((("x-request-id", chosen),))
    return chosen


async def _abort(context: Any, code: StatusCode, text: str) -> Any:
    cut = text.encode(errors="replace")[:_LONGEST_ERROR_BYTES].decode(errors="ignore")
    await context.abort(_STATUS_CODES[code], cut)


def _why_cancelled(context: Any) -> StatusCode:
    """Tell a call that ran out of time from one that was cancelled.

    A client cancels at its own deadline, a moment before the server's copy of that deadline passes.
    """
    left = context.time_remaining()
    return (
        StatusCode.DEADLINE_EXCEEDED if left is not None and left < 0.05 else StatusCode.CANCELLED
    )


def _spec(message: Any) -> Any:
    """The `ModelSpec` of a request, or that of its first task."""
    if (spec := getattr(message, "model_spec", None)) is None:
        for part in getattr(message, "tasks", ()):
            return part.model_spec
    return spec


def _model_name(request: Any) -> str:
    if (spec := _spec(request)) is not None:
        return str(spec.name)
    return str(getattr(request, "model_name", None) or getattr(request, "name", ""))


def _client(context: Any) -> str:
    """The host in a peer such as `ipv4:10.0.0.1:5000`, or `unix`."""
    kind, _, address = unquote(context.peer()).partition(":")
    return address.rpartition(":")[0].strip("[]") if kind.startswith("ipv") else kind
