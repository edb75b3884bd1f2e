"""TensorFlow Serving's calls about models: metadata, status and config reload."""

import asyncio
import reprlib
from collections import Counter
from typing import Any

from google.protobuf import json_format

from hornbill.errors import InputError, OptionError
from hornbill.protocol import messages
from hornbill.server.service import Control, Service, calls
from hornbill.server.service.status import Refusal, StatusCode


async def metadata(service: Service, request: Any, _: Any) -> Any:
    if set(request.metadata_field) != {"signature_def"}:
        raise InputError(
            "metadata_field must be ['signature_def']; got "
            f"{reprlib.repr(list(request.metadata_field))}."
        )
    servable = service.catalog.find(*calls.target_of(request.model_spec))
    shown = {"signature_def": servable.model.report.signature_defs}
    response = messages.GetModelMetadataResponse()
    calls.describe(response.model_spec, servable)
    response.metadata["signature_def"].Pack(
        json_format.ParseDict(shown, messages.SignatureDefMap(), ignore_unknown_fields=True)
    )
    return response


async def status(service: Service, request: Any, _: Any) -> Any:
    spec = request.model_spec
    version = spec.version.value if spec.HasField("version") else None  # a label is ignored
    response = messages.GetModelStatusResponse()
    for number, item in service.catalog.statuses(calls.name_in(spec), version):
        response.model_version_status.add(
            version=number,
            state=item.state.name,
            status={"error_code": item.code.name, "error_message": item.error},
        )
    return response


async def reload_config(service: Service, request: Any, context: Any) -> Any:
    settings = service.settings
    if not (settings.api_key or settings.allow_config_reload or context.peer().startswith("unix")):
        raise Refusal(
            StatusCode.PERMISSION_DENIED,
            "A config may name any of the server's files, so it is not taken from the network "
            "without a key. Start the server with --api-key or --allow_config_reload, or call "
            "over --grpc_socket_path.",
        )
    if not request.config.HasField("model_config_list"):
        raise InputError("The config must hold a model_config_list; it has none.")
    if service.control is None:
        raise Refusal(StatusCode.UNIMPLEMENTED, "This server's models are fixed.")
    try:
        return await asyncio.to_thread(_reload, service.control, request)
    except OptionError as error:
        raise Refusal(StatusCode.INVALID_ARGUMENT, str(error)) from None


def _reload(control: Control, request: Any) -> Any:
    before = _counts(control, request.metric_names)
    control.reload(request.config.SerializeToString())
    response = messages.ReloadConfigResponse(status={})
    for name, counts in _counts(control, request.metric_names).items():
        increase = counts - before.get(name, Counter())  # which ignores series that were dropped
        response.metric.add(name=name, int64_value_increase=increase.total())
    return response


def _counts(control: Control, names: list[str]) -> dict[str, Counter[str]]:
    """The value of each series of each named counter that exists. Prometheus spells `/` as `:`."""
    if not names:
        return {}
    lines = control.metrics().render().decode().split("\n")
    counts = {}
    for name in names:
        spelt = name.replace("/", ":")
        if f"# TYPE {spelt} counter" in lines:
            samples = (line for line in lines if line.startswith((spelt + "{", spelt + " ")))
            pairs = (line.rsplit(" ", 1) for line in samples)
            counts[name] = Counter({series: int(value) for series, value in pairs})
    return counts
