"""A child process that hosts one object, and the private connection to it."""

from hornbill.worker.handle import StateLost, Worker, WorkerLost

__all__ = ["StateLost", "Worker", "WorkerLost"]
