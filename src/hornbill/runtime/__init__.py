"""`load` and `Model`: the cache, the choice of engine, and batching."""

from hornbill.runtime.model import Model, load

__all__ = ["Model", "load"]
