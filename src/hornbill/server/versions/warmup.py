"""TensorFlow Serving's warm-up records: requests that a version answers before it serves."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from hornbill.errors import InputError, ModelError
from hornbill.protocol import messages, records, tensors
from hornbill.runtime import Model, internals
from hornbill.server.service import Service, awaiting, calls, tasks
from hornbill.server.service.catalog import Catalog, Servable
from hornbill.server.service.status import Refusal
from hornbill.steps.registry import STEPS

RECORDS = Path("assets.extra", "tf_serving_warmup_requests")
_MOST_RECORDS = 1000
_CALLS = {
    "predict_log": calls.PREDICT,
    "classify_log": tasks.CLASSIFY,
    "regress_log": tasks.REGRESS,
    "multi_inference_log": tasks.MULTI_INFERENCE,
}


def read(file: Path) -> list[Any]:
    """The PredictionLogs in an uncompressed TFRecord file. Raises ModelError."""
    logs: list[Any] = []
    for number, record in enumerate(_records(file), 1):
        if number > _MOST_RECORDS:
            raise ModelError(f"Expected at most {_MOST_RECORDS} warm-up records; there are more.")
        try:
            log = messages.PredictionLog.FromString(record)
        except DecodeError:
            log = messages.PredictionLog()
        if log.WhichOneof("log_type") not in _CALLS:
            raise ModelError(
                f"Warm-up record {number} must be a PredictionLog with one of "
                f"{', '.join(_CALLS)}; it is something else. Write the file again."
            )
        logs.append(log)
    return logs


def still_fitting(logs: list[Any], model: Model, options: dict[str, Any]) -> list[Any]:
    """Those of `logs` that still apply when the server's `options` put code around the model.

    A record is dropped if it holds the model's own tensors, but its signature now takes or gives
    any values: it was written for the model alone.
    """
    if not any(step.runs_code and options.get(step.main_option()) for step in STEPS):
        return logs

    def is_bare(request: Any) -> bool:
        try:
            outer = model.signature(request.model_spec.signature_name)
            sent = {name: tensors.decode(name, t).dtype for name, t in request.inputs.items()}
        except InputError:  # replaying it says what is wrong
            return False
        own = {name: spec.dtype for name, spec in internals.inner_of(model, outer).inputs.items()}
        if outer.columns:
            return sent == own and sent.keys() != outer.columns.keys()
        return (outer.any_input or outer.any_output) and sent == own

    return [log for log in logs if not is_bare(log.predict_log.request)]


def replay(logs: list[Any], servable: Servable, iterations: int) -> None:
    """Run the warm-up requests. Raises ModelError if one is refused.

    Workers do not repeat this, so a model's state changes only once.
    """
    if logs:
        asyncio.run(_replay(logs, servable, max(1, iterations)))


async def _replay(logs: list[Any], servable: Servable, iterations: int) -> None:
    service = Service(Catalog.of([servable]))  # its metrics are not the server's
    for number, log in enumerate(logs, 1):
        kind = log.WhichOneof("log_type")
        request = getattr(log, kind).request
        for asker in request.tasks if kind == "multi_inference_log" else [request]:
            asker.model_spec.name = servable.name
            asker.model_spec.ClearField("version_choice")
        try:
            for _ in range(iterations):
                await awaiting.answer(service, _CALLS[kind], request)
        except (InputError, Refusal) as error:
            raise ModelError(f"Warm-up record {number} was refused: {error}") from None


def _records(file: Path) -> Iterator[bytes]:
    try:
        with file.open("rb") as stream:
            yield from records.read(stream)
    except records.DamagedError:
        raise ModelError(
            f"Expected an uncompressed TFRecord file in {RECORDS.as_posix()}; it is cut short, "
            "damaged or compressed. Write it again, or remove it."
        ) from None
