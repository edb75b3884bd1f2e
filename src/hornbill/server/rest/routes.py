"""The table of REST routes. If an API key is set, all but the health checks need it."""

import asyncio

from hornbill.server.rest import inference, kserve, openapi, operations, page, tf_serving
from hornbill.server.rest.exchange import Reply, Request, json_reply
from hornbill.server.rest.routing import Route


def route_table(metrics_path: str) -> list[Route]:
    """Every route, in the order of matching.

    A model's name may hold a colon, so a bare `{model}` must come after the longer paths.
    """
    return [
        Route("POST", "/v1/models/{model}:predict", inference.PREDICT),
        Route("POST", "/v1/models/{model}:classify", inference.CLASSIFY),
        Route("POST", "/v1/models/{model}:regress", inference.REGRESS),
        Route("GET", "/v1/models/{model}/metadata", tf_serving.metadata),
        Route("GET", "/v1/models/{model}", tf_serving.status),
        Route("GET", "/v1/models", tf_serving.models),
        Route("POST", "/v2/models/{model}/infer", kserve.INFER),
        Route("GET", "/v2/models/{model}/ready", kserve.model_ready),
        Route("GET", "/v2/models/{model}", kserve.model_metadata),
        Route("GET", "/v2", kserve.server_metadata),
        Route("GET", "/v2/health/live", operations.live, health=True),
        Route("GET", "/v2/health/ready", operations.ready, health=True),
        Route("GET", "/healthz", operations.live, health=True),
        Route("GET", "/readyz", operations.ready, health=True),
        Route("GET", "/metrics", operations.metrics),
        Route("GET", metrics_path, operations.metrics),
        Route("GET", "/openapi.json", describe),
        Route("GET", "/", page.show),
        Route("GET", "/page/models/{model}", page.model),
        Route("GET", "/page/examples/{model}", page.example),
    ]


async def describe(request: Request) -> Reply:
    """These routes in OpenAPI, with each model's own schemas."""
    service = request.service
    routes = route_table(service.settings.metrics_path)
    return json_reply(
        await asyncio.to_thread(openapi.document, routes, service, request.mounted_at)
    )
