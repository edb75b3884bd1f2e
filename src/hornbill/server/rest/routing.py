"""`Route`, and the matching of a request's method and path against routes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hornbill.server.rest.exchange import Handler, Reply, Request
from hornbill.server.service.jobs import Api, Target
from hornbill.server.service.status import Refusal, StatusCode

MODEL = "{model}"
"""In a route's path, this matches NAME, NAME/versions/NUMBER or NAME/labels/LABEL."""

_MODEL = r"(?P<name>[^/]+?)(?:/versions/(?P<version>\d{1,19})|/labels/(?P<label>[^/]+?))?"
_LAST_VERSION = 2**63 - 1


@dataclass(frozen=True, slots=True)
class Route:
    """An HTTP method and a path, with the handler that answers them."""

    method: str
    path: str
    handler: Handler | Api
    """Only a route that runs a model has an Api, and with it a body and a time limit."""
    health: bool = False
    """Whether it is a health check, which needs no API key."""

    @property
    def summary(self) -> str:
        """The first line of the handler's docstring, for OpenAPI."""
        function = self.handler.read if isinstance(self.handler, Api) else self.handler
        return (function.__doc__ or "").partition("\n")[0]


def resolve(routes: Sequence[Route], method: str, path: str) -> tuple[Route, Target]:
    """Find the route for a request, and the model that its path names.

    Only the first route whose path matches is considered. If there is none, or its method differs,
    the result is a route whose handler raises a Refusal that lists the routes.
    """
    for route in routes:
        pattern = _MODEL.join(map(re.escape, route.path.split(MODEL)))
        if match := re.fullmatch(pattern, path, re.IGNORECASE | re.ASCII):
            parts = match.groupdict()
            version = int(parts["version"]) if parts.get("version") else None
            if route.method != ("GET" if method == "HEAD" else method):
                break
            if (version or 0) > _LAST_VERSION:
                break
            return route, Target(parts.get("name", ""), version, parts.get("label"))
    return _refusing(routes, method, path), Target()


def _refusing(routes: Sequence[Route], method: str, path: str) -> Route:
    async def refuse(_: Request) -> Reply:
        malformed = path.lower().startswith("/v1/") or method == "OPTIONS"
        listed = ", ".join(f"{route.method} {route.path}" for route in routes)
        raise Refusal(
            StatusCode.INVALID_ARGUMENT if malformed else StatusCode.NOT_FOUND,
            f"There is no route for {method} {path[:200]!r}. The routes are {listed}, where "
            f"{MODEL} is NAME, NAME/versions/NUMBER or NAME/labels/LABEL.",
        )

    return Route(method, path, refuse)
