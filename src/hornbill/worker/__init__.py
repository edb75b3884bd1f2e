"""A child process that hosts one object, and the private connection to it."""

from hornbill.worker.handle import Worker, WorkerLost

__all__ = ["Worker", "WorkerLost"]
