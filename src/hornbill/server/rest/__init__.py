"""The HTTP side of the service. `routes.py` lists all that it answers."""

from hornbill.server.rest.app import RestApp

__all__ = ["RestApp"]
