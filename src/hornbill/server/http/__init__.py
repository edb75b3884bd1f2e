"""HTTP/1.1 for the REST app: llhttp's parser, on the event loop's transports.

An ASGI server costs more than all the rest of a small request, and neither bounds slow clients nor
stops the work of one that has left.
"""

from hornbill.server.http.connection import Connection
from hornbill.server.http.connections import Connections

__all__ = ["Connection", "Connections"]
