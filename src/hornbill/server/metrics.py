"""What the server counts, under TensorFlow Serving's names."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

from hornbill.server.status import Code


class Metrics:
    """One worker's counts. They pickle, so that they can be added up."""

    def __init__(self) -> None:
        self.requests: Counter[tuple[str, Code]] = Counter()

    def record(self, model: str, api: str, entrypoint: str, code: Code, seconds: float) -> None:
        """Count one finished request. Call it on the event loop."""
        self.requests[model, code] += 1

    @classmethod
    def total(cls, parts: Iterable[Self]) -> Self:
        whole = cls()
        for part in parts:
            whole.requests.update(part.requests)
        return whole
