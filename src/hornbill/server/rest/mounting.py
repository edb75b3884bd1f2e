"""`hornbill.asgi`: the REST API as an app for the user's own ASGI server or application."""

from collections.abc import Mapping

from hornbill.server.rest import RestApp
from hornbill.server.service import ServerConfig, Service
from hornbill.server.service.catalog import Catalog, Predictor, Servable


def asgi(models: Mapping[str, Predictor]) -> RestApp:
    """Return an ASGI app that answers the REST API, with each model as version 1 of its name.

    ```python
    app = hornbill.asgi({"pets": hornbill.load("pets.h5")})
    ```

    Run it on any ASGI server, or mount it under a prefix of your own app. Each model is a `Model`
    or a `Live`. The app never closes them.
    """
    catalog = Catalog.of(Servable(name, 1, model) for name, model in models.items())
    return RestApp(Service(catalog, ServerConfig(mounted=True)))
