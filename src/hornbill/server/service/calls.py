"""TensorFlow Serving's Predict, from message to message, on no transport."""

import functools
import reprlib
from collections.abc import Sequence
from typing import Any

from google.protobuf import json_format

from hornbill.core.signature import ANY_OUTPUT, Arrays, Signature
from hornbill.errors import InputError
from hornbill.protocol import hooked, messages, tensors
from hornbill.protocol.limits import VALUE_BYTES, Allowance
from hornbill.server.service import Service, redirects, repeats
from hornbill.server.service.catalog import Servable
from hornbill.server.service.jobs import Answer, Api, BatchReader, Call, Job, Target
from hornbill.server.service.status import Refusal, StatusCode

LARGE_CLAIM_BYTES = 256 * 1024
"""Filling more than this takes a thread, however few bytes made the claim."""


def _read_predict(service: Service, call: Call) -> Job:
    request, allowance = call.body, Allowance(service.settings.limits)
    spec = request.model_spec
    servable = call.find(service, target_of(spec))
    try:
        signature = servable.model.signature(spec.signature_name)
    except InputError as error:
        raise Refusal(StatusCode.FAILED_PRECONDITION, str(error)) from None
    sent = _read(request.inputs, allowance)
    if allowance.taken > LARGE_CLAIM_BYTES:
        call.needs_thread()
    signature, feed = _feed(servable, signature, request, sent, allowance)
    if wanted := list(request.output_filter):
        check_outputs(signature, wanted)
    head = _spec(servable.name, servable.version, signature.name)
    write = functools.partial(_response, head, wanted, service.settings.tensor_content)
    return Job([call], servable, signature, as_input(call, signature, feed), [write])


def _repeat_reader(service: Service, _: Servable) -> BatchReader:
    return functools.partial(repeats.read_together, _read_predict, service)


PREDICT = Api("Predict", _read_predict, _repeat_reader)


def target_of(spec: Any) -> Target:
    """The version that a `ModelSpec` means."""
    name, choice = name_in(spec), spec.WhichOneof("version_choice")
    if choice == "version":
        return Target(name, spec.version.value)
    return Target(name, None, spec.version_label if choice else None)


def name_in(spec: Any) -> str:
    name: str = spec.name
    if not name:
        raise InputError("The request must name a model, in model_spec.name; it is empty.")
    return name


def describe(spec: Any, servable: Servable, signature_name: str = "") -> None:
    """Fill a reply's `ModelSpec`."""
    spec.name, spec.signature_name = servable.name, signature_name
    spec.version.value = servable.version


def check_outputs(signature: Signature, wanted: Sequence[str]) -> None:
    if len(signature.outputs.keys() & wanted) != len(wanted):
        raise InputError(
            f"The outputs of {signature.name!r} are {list(signature.outputs)}; the request asks "
            f"for {reprlib.repr(list(wanted))}. Name each at most once, or none to get them all."
        )


def as_input(call: Call, signature: Signature, feed: Any) -> Any:
    """The input for a signature, from a transport that carries only tensors."""
    if not signature.any_input:
        return feed
    call.needs_thread()
    return hooked.from_tensors(feed)


def as_tensors(answer: Answer) -> Arrays:
    """An answer, for a transport that carries only tensors."""
    return {ANY_OUTPUT: hooked.to_strings(answer)} if isinstance(answer, list) else answer


def _read(inputs: Any, allowance: Allowance) -> dict[str, tensors.Sent]:
    sent = {}
    for name in inputs:
        sent[name] = tensor = tensors.Sent(name, inputs[name])
        allowance.take_tensor(name, tensor.shape, tensor.claimed)
    return sent


def _feed(
    servable: Servable,
    signature: Signature,
    request: Any,
    sent: dict[str, tensors.Sent],
    allowance: Allowance,
) -> tuple[Signature, Arrays]:
    feed = {name: tensor.array() for name, tensor in sent.items()}
    named = bool(request.model_spec.signature_name)
    signature, feed = redirects.redirected(servable.model, signature, named, feed)
    if signature.any_input:
        values = sum(array.size for array in feed.values())
        allowance.take(values * VALUE_BYTES, "the lists that the hook takes")
    if signature.any_input or signature.columns:
        return signature, feed
    for name, array in feed.items():
        spec = signature.inputs.get(name)
        if spec is not None and spec.dtype != array.dtype:
            # Some exporters declared a type that the graph does not have. Either will do.
            declared = _definition(servable, signature).inputs[name].dtype
            if request.inputs[name].dtype != declared:
                raise InputError(
                    f"Input {name!r} must be {spec}; got {array.dtype}. Convert it before making "
                    "the tensor."
                )
    if len(feed) < len(signature.inputs):
        for name, tensor in _definition(servable, signature).defaults.items():
            if name in signature.inputs and name not in feed:
                feed[name] = tensors.decode(name, tensor)
    return signature, feed  # the signature refuses missing and extra names


def _definition(servable: Servable, signature: Signature) -> Any:
    shown = servable.model.report.signature_defs.get(signature.name, {})
    return json_format.ParseDict(shown, messages.SignatureDef(), ignore_unknown_fields=True)


@functools.lru_cache(256)
def _spec(name: str, version: int, signature_name: str) -> bytes:
    spec = {"name": name, "version": {"value": version}, "signature_name": signature_name}
    return bytes(messages.PredictResponse(model_spec=spec).SerializeToString())


def _response(spec: bytes, wanted: list[str], as_content: bool, answer: Answer) -> bytes:
    outputs = as_tensors(answer)
    # Serialised messages merge when they are joined.
    return b"".join(
        [spec, *[tensors.as_output(n, outputs[n], as_content) for n in wanted or outputs]]
    )
