"""A prefix as plain data, and its file in the bundle."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from hornbill.core import npy, records
from hornbill.core.signature import Arrays, Signature

_PROGRAM, _CONSTANT = "program", "constant/"


@dataclass(frozen=True)
class Node:
    """One TensorFlow operation. Its inputs and outputs are the names of tensors."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any]
    """As JSON values. A type goes by NumPy's name, and bytes are text in Latin-1."""


@dataclass(frozen=True)
class Program:
    """All that one signature does outside its ONNX graph. Nodes come in the order that they run."""

    inputs: dict[str, str]
    """The tensor behind each of the signature's inputs."""
    before: tuple[Node, ...]
    core: Signature
    """What the ONNX graph takes and gives, by the names of the tensors."""
    after: tuple[Node, ...]
    outputs: dict[str, str]
    constants: dict[str, Any]
    """Arrays, by the name of the tensor."""

    def save(self, path: Path) -> None:
        text = json.dumps(records.as_dict(replace(self, constants={})), default=records.to_json)
        arrays: Arrays = {_CONSTANT + name: value for name, value in self.constants.items()}
        npy.save(path, arrays | {_PROGRAM: np.frombuffer(text.encode(), np.uint8)})

    @classmethod
    def load(cls, path: Path) -> Self:
        """Raises ModelError if the file has a field that this release does not know."""
        with npy.OwnArchive(path) as arrays:
            data = json.loads(arrays[_PROGRAM].tobytes())
            program: Self = records.from_json(cls, data, path.name)
            names = [name for name in arrays if name.startswith(_CONSTANT)]
            return replace(program, constants={n.removeprefix(_CONSTANT): arrays[n] for n in names})
