"""TensorFlow Serving's routes that describe models."""

from collections.abc import Iterable
from typing import Any

from hornbill.server.rest.exchange import Reply, Request, json_reply
from hornbill.server.service.catalog import Listing, Status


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
    catalog = request.service.catalog
    document = _statuses(catalog.statuses(name, version))
    # KServe's client needs two more fields, but protobuf's JSON parsers, which TensorFlow
    # Serving's clients use, refuse unknown ones. Its HTTP library is all that tells it apart.
    if request.headers.get(b"user-agent", b"").startswith(b"python-httpx/"):
        listing = catalog.listing(name)
        ready = (listing.default if version is None else version) in listing.servables
        document |= {"name": name, "ready": ready}
    reply = json_reply(document)
    reply.headers += ((b"vary", b"user-agent"),)
    return reply


async def models(request: Request) -> Reply:
    """Every model, with its versions and labels."""
    listings = request.service.catalog.listings
    return json_reply({"models": [_listed(name, listings[name]) for name in sorted(listings)]})


def _listed(name: str, listing: Listing) -> dict[str, Any]:
    return {
        "name": name,
        "default_version": None if listing.default is None else str(listing.default),
        "labels": {label: str(version) for label, version in listing.labels.items()},
        "engines": {
            str(version): {"engine": item.model.engine, "preparing": item.model.report.provisional}
            for version, item in listing.servables.items()
        },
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
