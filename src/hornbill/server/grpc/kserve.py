"""The Open Inference Protocol (KServe V2) over gRPC."""

import re
from typing import Any

import numpy as np

from hornbill.core.signature import Array, Arrays
from hornbill.errors import InputError
from hornbill.protocol import messages, v2
from hornbill.protocol.limits import Allowance, Limits
from hornbill.server.service import Service, calls, redirects
from hornbill.server.service.jobs import Answer, Api, Call, Job, Target
from hornbill.server.service.status import Refusal, StatusCode
from hornbill.steps.routing import for_raw_rows

# A datatype's field of InferTensorContents, and the type of that field. FP16 has none.
_CONTENTS: dict[str, tuple[str, Any]] = {
    "BOOL": ("bool_contents", np.bool_),
    **dict.fromkeys(("INT8", "INT16", "INT32"), ("int_contents", np.int32)),
    "INT64": ("int64_contents", np.int64),
    **dict.fromkeys(("UINT8", "UINT16", "UINT32"), ("uint_contents", np.uint32)),
    "UINT64": ("uint64_contents", np.uint64),
    "FP32": ("fp32_contents", np.float32),
    "FP64": ("fp64_contents", np.float64),
    "BYTES": ("bytes_contents", object),
}


def _infer(service: Service, call: Call) -> Job:
    request = call.body
    servable = call.find(service, _target(request.model_name, request.model_version))
    name = _signature_name(request.parameters)
    signature = servable.model.signature(name)
    feed = _feed(request, service.settings.limits)
    signature, feed = redirects.redirected(servable.model, signature, bool(name), feed)
    if wanted := [output.name for output in request.outputs]:
        calls.check_outputs(signature, wanted)  # before a model with state has run

    def write(answer: Answer) -> bytes:
        response = messages.ModelInferResponse(
            model_name=servable.name, model_version=str(servable.version), id=request.id
        )
        _fill(v2.select(calls.as_tensors(answer), wanted), response)
        return bytes(response.SerializeToString())

    return Job([call], servable, signature, calls.as_input(call, signature, feed), [write])


INFER = Api("ModelInfer", _infer)


async def model_ready(service: Service, request: Any, _: Any) -> Any:
    try:
        service.catalog.find(*_target(request.name, request.version))
    except Refusal:
        return messages.ModelReadyResponse(ready=False)
    return messages.ModelReadyResponse(ready=True)


async def model_metadata(service: Service, request: Any, _: Any) -> Any:
    servable = service.catalog.find(*_target(request.name, request.version))
    versions = service.catalog.listing(servable.name).servables
    signature = for_raw_rows(servable.model.signature(), servable.model.signatures)
    shown = v2.model_metadata(servable.name, versions, signature)
    return messages.ModelMetadataResponse(**shown)


async def server_metadata(service: Service, request: Any, _: Any) -> Any:
    return messages.ServerMetadataResponse(**v2.server_metadata())


def _target(name: str, version: str) -> Target:
    if version and not re.fullmatch("[0-9]{1,19}", version):
        raise Refusal(StatusCode.NOT_FOUND, f"A version is a whole number; got {version!r:.80}.")
    return Target(name, int(version) if version else None)


def _signature_name(parameters: Any) -> str | None:
    if v2.SIGNATURE_PARAMETER not in parameters:
        return None
    if not (parameter := parameters[v2.SIGNATURE_PARAMETER]).HasField("string_param"):
        raise InputError(f"The parameter {v2.SIGNATURE_PARAMETER!r} must be a string; it is not.")
    return str(parameter.string_param)


def _value(parameter: Any) -> object:
    return next((value for _, value in parameter.ListFields()), None)


def _feed(request: Any, limits: Limits) -> Arrays:
    inputs, raw = request.inputs, request.raw_input_contents
    if raw and (len(raw) != len(inputs) or any(item.contents.ByteSize() for item in inputs)):
        raise InputError(
            f"Either each of the {len(inputs)} input(s) has an item of raw_input_contents and no "
            f"contents, or none has; got {len(raw)} item(s). Send them all in one way."
        )
    for item in (request, *inputs, *request.outputs):
        if parameters := item.parameters:
            v2.check_parameters({name: _value(parameters[name]) for name in parameters})
    feed, allowance = {}, Allowance(limits)
    for item in inputs:
        v2.check_declared(item.name, item.datatype, item.shape[:], allowance)
    for index, item in enumerate(inputs):
        name, shape = item.name, item.shape[:]
        if name in feed:
            raise InputError(f"Give each input once; {name!r:.80} came twice.")
        if raw:
            feed[name] = v2.from_raw(name, item.datatype, shape, raw[index])
        else:
            feed[name] = v2.from_values(name, item.datatype, shape, _values(item))
    return feed


def _values(item: Any) -> Array:
    if item.datatype not in _CONTENTS:
        raise InputError(
            f"Input {item.name!r:.80} must have one of the datatypes {', '.join(_CONTENTS)}, or "
            f"come in raw_input_contents; got {item.datatype!r:.80}."
        )
    field, dtype = _CONTENTS[item.datatype]
    values = getattr(item.contents, field)
    return np.fromiter(values, object, len(values)) if dtype is object else np.array(values, dtype)


def _fill(outputs: Arrays, response: Any) -> None:
    for name, array in outputs.items():
        datatype = v2.datatype_of(name, array.dtype)
        response.outputs.add(name=name, datatype=datatype, shape=array.shape)
        response.raw_output_contents.append(v2.to_raw(array))
