"""The HTTP port: claimed before the models load, and opened once they can answer."""

import socket
from collections.abc import Callable

import uvicorn

from hornbill.errors import OptionError
from hornbill.server.connection import Connection
from hornbill.server.rest import RestApp

# Longer than the 60 s for which load balancers reuse an idle connection.
_KEEP_ALIVE_SECONDS = 75
# A client that stalls in the middle of its request must not keep the server from stopping.
_DRAIN_SECONDS = 25


class Listener:
    def __init__(self, host: str, port: int) -> None:
        """Claim the port. Connections are refused until `run`, as TensorFlow Serving's are."""
        try:
            family, kind, proto, _, address = socket.getaddrinfo(
                host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
            )[0]
            self._socket = socket.socket(family, kind, proto)
            # Lets a restart take the port at once. On Windows it would let others share it.
            if not hasattr(socket, "SO_EXCLUSIVEADDRUSE"):
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._socket.bind(address)
        except (OSError, UnicodeError) as error:
            raise _unavailable(host, port, error) from None

    @property
    def url(self) -> str:
        """Where a client on this machine reaches the port."""
        host, port = self._socket.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def run(self, app: RestApp, on_ready: Callable[[], None]) -> None:
        """Serve until SIGINT or SIGTERM, finish the requests in flight, then pass the signal on."""
        try:
            self._socket.listen()
        except OSError as error:  # another server claimed it too, and opened it first
            host, port = self._socket.getsockname()[:2]
            raise _unavailable(host, port, error) from None
        on_ready()
        config = uvicorn.Config(
            app,
            http=Connection,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        uvicorn.Server(config).run([self._socket])


def _unavailable(host: str, port: int, error: Exception) -> OptionError:
    return OptionError(
        f"Cannot listen on port {port} of {host!r}: {error}. "
        "Choose another --rest-api-port or --host."
    )
