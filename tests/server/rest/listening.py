"""The REST app on a real HTTP server, on a thread of the test's own process."""

import contextlib
import socket
import threading

import httpx
import uvicorn

from hornbill.server.catalog import Catalog, Servable
from hornbill.server.rest import RestApp
from hornbill.server.service import Service, Settings


def service_of(models, **settings):
    catalog = Catalog.of(Servable(name, 7, model) for name, model in models.items())
    return Service(catalog, Settings(**settings))


def listening(service):
    return hosting(RestApp(service))


@contextlib.contextmanager
def hosting(app):
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as port:
        url = f"http://127.0.0.1:{port.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([port],))
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
