"""The interface of an engine. docs/contributing/extending.md shows how to add one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

from hornbill.core.bundle import GraphKind
from hornbill.core.signature import Arrays, Signature
from hornbill.process.gpu import Gpu

# Names in a bundle's ONNX graph. VALID is an optional extra output: false when the graph has met
# something that TensorFlow would refuse, such as an index out of range.
INPUT, OUTPUT, VALID = "input:", "output:", "valid"

STATIC = "static"
"""The variant that is compiled for exactly one row. It takes a batch one row at a time."""
REFERENCE = "reference"
"""The variant whose answers define what is right. It runs in a subprocess, and takes any input."""
XLA = "xla"
"""TensorFlow's reference, compiled by XLA. It takes the reference's place in that subprocess."""

OPEN_ENDED = "open-ended"
"""The name of a marker file in `Setup.folder`. It says that a run's time depends on the values."""


class Declined(Exception):
    """A session cannot be sure of its answer to this input, so the reference answers instead."""


@dataclass(frozen=True)
class Setup:
    """All that an engine needs to run one signature in one way."""

    graph: Path
    """The model, in the form that the engine `reads`."""
    signature: Signature
    variant: str
    folder: Path
    """Where `prepare` writes the engine's own files, and `start` finds them."""
    threads: int
    gpu: Gpu | None = None


class Session(Protocol):
    """One signature, started on one engine."""

    def run(self, feed: Arrays) -> Arrays:
        """New arrays by output name. It is called from any thread, and may raise Declined.

        `feed` has been validated, and none of its arrays is empty.
        """


class Engine(ABC):
    """A library that runs models. It is imported only when one of these methods needs it."""

    name: ClassVar[str]
    """What the option `engine` calls it."""
    library: ClassVar[str]
    """The name that its package is imported and installed by. An upgrade selects engines again."""
    reads: ClassVar[GraphKind]
    runs_on_gpu: ClassVar[bool] = False

    def variants(self, signature: Signature, gpu: Gpu | None) -> list[str]:
        """The ways in which it could run `signature`. Each gets a trial."""
        return [""]

    def runs_to_settle(self, variant: str) -> int:
        """How many times a trial runs each probe: more than once if the engine compiles late."""
        return 1

    @abstractmethod
    def prepare(self, setup: Setup) -> None:
        """Write this machine's files into `setup.folder`. An exception rules the variant out."""

    @abstractmethod
    def start(self, setup: Setup) -> Session:
        """Start quickly from the prepared files. This runs in the caller's process."""


class OnnxEngine(Engine):
    """An engine that runs the converted graph, and can compile it for one row."""

    reads = GraphKind.ONNX

    def variants(self, signature: Signature, gpu: Gpu | None) -> list[str]:
        shapes = [spec.shape for spec in signature.inputs.values()]
        only_rows_vary = all(s and s[0] is None and None not in s[1:] for s in shapes)
        return ["", STATIC] if signature.mergeable and only_rows_vary else [""]
