"""The route table as an OpenAPI document, with a path of its own for each served model."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

from hornbill.core.signature import Signature
from hornbill.errors import InputError
from hornbill.protocol import schemas, v2
from hornbill.protocol.schemas import Bodies, Schema
from hornbill.server.rest import inference, kserve, operations, page
from hornbill.server.rest.routing import MODEL, Route
from hornbill.server.service import Service
from hornbill.server.service.catalog import Catalog, Predictor
from hornbill.steps.routing import for_raw_rows

# The bodies of a call to one signature, or None where it can't be called that way.
_BODIES: dict[object, Callable[[Signature, bool], Bodies | None]] = {
    inference.PREDICT: schemas.predict,
    inference.CLASSIFY: schemas.classify,
    inference.REGRESS: schemas.regress,
    kserve.INFER: schemas.infer,
}
_NOT_ONLY_JSON: dict[object, Schema] = {
    operations.metrics: {"text/plain": {}},
    page.show: {"text/html": {}, "application/json": {"schema": {"type": "object"}}},
}
_ERROR = {"type": "object", "properties": {"error": {"type": "string"}}}


def document(routes: Sequence[Route], service: Service, mounted_at: str) -> dict[str, Any]:
    catalog, paths = service.catalog, {}
    for route in routes:
        if MODEL not in route.path:
            paths[route.path] = _path(route, "server", {"type": "object"})
            continue
        for name, selection, model in _selections(catalog):
            if path := _model_path(route, name, model):
                paths[route.path.replace(MODEL, selection)] = path
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Hornbill",
            "version": v2.server_metadata()["version"],
            "description": "Floats may also be bare NaN, Infinity and -Infinity, which JSON lacks.",
        },
        "servers": [{"url": quote(mounted_at) or "/"}],
        "security": [{"key": []}] if service.settings.api_key else [],
        "paths": paths,
        "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }


def _selections(catalog: Catalog) -> Iterator[tuple[str, str, Predictor]]:
    """Each way to name a served version in a path."""
    for name, listing in sorted(catalog.listings.items()):
        versions = {"": listing.default}
        versions |= {f"/versions/{number}": number for number in sorted(listing.servables)}
        versions |= {f"/labels/{quote(k, safe='')}": v for k, v in listing.labels.items()}
        for suffix, version in versions.items():
            if version is not None and version in listing.servables:
                yield name, quote(name, safe="") + suffix, listing.servables[version].model


def _model_path(route: Route, name: str, model: Predictor) -> dict[str, Any] | None:
    if route.handler not in _BODIES:
        return _path(route, name, {"type": "object"})
    try:
        default = model.signature()
        unnamed = {default.name}
        # Raw rows need no signature's name either, unless they look like the model's own input.
        if not (raw := for_raw_rows(default, model.signatures)).inputs.keys() & default.inputs:
            unnamed.add(raw.name)
    except InputError:
        unnamed = set()
    found = [
        bodies
        for signature in model.signatures.values()
        if (bodies := _BODIES[route.handler](signature, signature.name in unnamed))
    ]
    if not found:
        return None
    requests = schemas.any_of([form for bodies in found for form in bodies.requests])
    replies = schemas.any_of([form for bodies in found for form in bodies.replies])
    return _path(route, name, replies, requests)


def _path(route: Route, tag: str, reply: Schema, request: Schema | None = None) -> dict[str, Any]:
    content = _NOT_ONLY_JSON.get(route.handler) or _json(reply)
    operation: dict[str, Any] = {
        "summary": route.summary,
        "tags": [tag],
        "responses": {
            "200": {"description": "The answer.", "content": content},
            "default": {"description": "Why there is none.", "content": _json(_ERROR)},
        },
    }
    if request:
        operation["requestBody"] = {"required": True, "content": _json(request)}
    if route.health:
        operation["security"] = []
    return {route.method.lower(): operation}


def _json(schema: Schema) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}
