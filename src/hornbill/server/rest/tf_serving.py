"""TensorFlow Serving's routes. As there, a body is parsed before its model is looked up."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from hornbill.protocol import examples_json, messages, uploads
from hornbill.protocol.predict import Request as Asked
from hornbill.protocol.predict import decode_request, encode_reply, encode_values
from hornbill.server import calls, pictures
from hornbill.server.catalog import Listing, Predictor, Status
from hornbill.server.rest.exchange import Reply, Request, json_reply, run
from hornbill.server.service import Service
from hornbill.signature import Hooked, Signature


async def predict(request: Request) -> Reply:
    """Run a signature on rows (`instances`), on whole tensors (`inputs`), or on uploaded files."""
    large, kind = request.is_large, request.headers.get(b"content-type", b"")
    if not request.body.startswith(b"{") and uploads.is_upload(kind, request.body):
        servable, in_rows = request.find(), True
        signature = pictures.for_files(servable.model)
        feed = await run(large, uploads.files, kind, request.body)
    else:
        asked = await run(large, decode_request, request.body)
        servable, in_rows = request.find(), asked.in_rows
        signature, feed = await run(large, _feed, servable.model, asked, large)
    answer = await request.service.run(servable, signature, feed)
    if isinstance(answer, list):
        return Reply(await asyncio.to_thread(encode_values, answer, in_rows))
    return Reply(await run(calls.is_large(answer), encode_reply, answer, in_rows))


async def classify(request: Request) -> Reply:
    """Score the classes of each example."""
    result = await _call(request, messages.ClassificationRequest(), calls.classify)
    return Reply(await run(request.is_large, examples_json.encode_classifications, result))


async def regress(request: Request) -> Reply:
    """Give a number for each example."""
    result = await _call(request, messages.RegressionRequest(), calls.regress)
    return Reply(await run(request.is_large, examples_json.encode_regressions, result))


async def metadata(request: Request) -> Reply:
    """The signatures of a version."""
    found = request.find()
    return json_reply(
        {
            "model_spec": {"name": found.name, "signature_name": "", "version": str(found.version)},
            "metadata": {"signature_def": {"signature_def": found.model.report.signature_defs}},
        }
    )


async def status(request: Request) -> Reply:
    """The state of each version. A label is ignored."""
    name, version, _ = request.target
    return json_reply(_statuses(request.service.catalog.statuses(name, version)))


async def models(request: Request) -> Reply:
    """Every model, with its versions and labels."""
    listings = request.service.catalog.listings
    return json_reply({"models": [_listed(name, listings[name]) for name in sorted(listings)]})


def _feed(model: Predictor, asked: Asked, large: bool) -> tuple[Signature, Any]:
    """Large input is made into arrays here, on a thread, which leaves the event loop little."""
    signature = model.signature(asked.signature_name)
    if (files := asked.files()) and pictures.takes_no_strings(model, signature):
        signature, asked = pictures.for_files(model), Asked(None, True, files)
    feed = asked.feed(signature)
    judged = large and not (isinstance(signature, Hooked) and signature.any_input)
    return signature, signature.judge(feed)[0] if judged else feed


async def _call(
    request: Request, message: Any, call: Callable[[Service, Any, bool], Awaitable[Any]]
) -> Any:
    await run(request.is_large, examples_json.decode_request, request.body, message)
    spec = message.model_spec
    spec.name, version, label = request.target
    if version is not None:
        spec.version.value = version
    elif label is not None:
        spec.version_label = label
    response = await call(request.service, message, request.is_large)
    request.version = response.model_spec.version.value
    return response.result


def _listed(name: str, listing: Listing) -> dict[str, Any]:
    return {
        "name": name,
        "default_version": None if listing.default is None else str(listing.default),
        "labels": {label: str(version) for label, version in listing.labels.items()},
        **_statuses(sorted(listing.statuses.items(), reverse=True)),
    }


def _statuses(statuses: Iterable[tuple[int, Status]]) -> dict[str, Any]:
    return {
        "model_version_status": [
            {
                "version": str(version),
                "state": status.state.name,
                "status": {"error_code": status.code.name, "error_message": status.error},
            }
            for version, status in statuses
        ]
    }
