"""LiteRT, which runs `.tflite` files. Its built-in kernels are their reference."""

import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hornbill.bundle import Bundle
from hornbill.engines import native
from hornbill.engines.base import Declined, Engine
from hornbill.errors import InputError, ModelError
from hornbill.signature import Arrays, Signature, TensorSpec

# The XNNPACK delegate is quicker, but rounds quantised values its own way.
_DELEGATE = "xnnpack"


def variants(signature: Signature) -> list[str]:
    return ["", _DELEGATE]


def prepare(graph: Path, folder: Path, variant: str, threads: int) -> None:
    shutil.copyfile(graph, folder / f"{variant or 'model'}.tflite")


def start(folder: Path, signature: Signature, threads: int) -> Engine:
    return native.start(_Verified, folder, signature, threads)


def quantisations(path: Path, signature: str) -> list[dict[str, tuple[float, int]]]:
    """The step and zero point of each quantised input, and then of each such output."""
    entry = Interpreter(path, 1)._entries[signature]
    return [
        {name: port["quantization"] for name, port in ports.items() if port["quantization"][0]}
        for ports in (entry.get_input_details(), entry.get_output_details())
    ]


@contextmanager
def _without_greeting() -> Iterator[None]:
    """XNNPACK announces itself on the C library's stderr, and has no switch for that."""
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
            held.seek(0)
            stderr.writelines(line for line in held if b"XNNPACK delegate" not in line)


class Interpreter:
    """Every call starts from zeroed recurrent state, as in the Keras model that it came from."""

    def __init__(self, path: Path, threads: int, delegate: bool = False) -> None:
        from ai_edge_litert import interpreter as litert

        kernels = litert.OpResolverType
        self._litert = litert.Interpreter(
            str(path),
            num_threads=threads,
            experimental_op_resolver_type=(
                kernels.BUILTIN if delegate else kernels.BUILTIN_WITHOUT_DEFAULT_DELEGATES
            ),
        )
        self.operations = {op["op_name"] for op in self._litert._get_ops_details()}
        try:
            self._litert.allocate_tensors()
        except RuntimeError as error:
            # Built-in operations are named in capitals.
            if not (foreign := sorted(name for name in self.operations if not name.isupper())):
                raise
            raise ModelError(
                f"LiteRT runs its built-in operations only; this file needs {', '.join(foreign)}. "
                "Load the model that it was converted from."
            ) from error
        names = sorted(self._litert.get_signature_list())
        self._entries = {name: self._litert.get_signature_runner(name) for name in names} or {
            "serving_default": _WholeGraph(self._litert)
        }
        self._lock = threading.Lock()
        self.signatures = {
            name: Signature(
                name, _specs(entry.get_input_details()), _specs(entry.get_output_details())
            )
            for name, entry in self._entries.items()
        }

    def run(self, signature: str, feed: Arrays) -> Arrays:
        """Raises InputError where LiteRT refuses `feed`."""
        arrays = {name: np.require(array, requirements="C") for name, array in feed.items()}
        try:
            with self._lock:
                self._litert._interpreter.ResetVariableTensors()
                answer = self._entries[signature](**arrays)
        except (RuntimeError, ValueError) as error:
            came = ", ".join(f"{name!r} of shape {array.shape}" for name, array in feed.items())
            raise InputError(
                f"The model refused input {came}: {' '.join(str(error).split())[:300]} "
                "Check the shapes and values against the model's signature."
            ) from None
        return {name: answer[name] for name in self.signatures[signature].outputs}


class Reference(Interpreter):
    """The worker's side of `hornbill.engines.Reference`, for a `.tflite` bundle."""

    def __init__(self, folder: Path, threads: int) -> None:
        super().__init__(Bundle(folder).tflite, threads)

    def ready(self) -> None:
        """Does nothing: a worker makes its object on the first call, and this can be that call."""

    def run(self, signature: str, feed: Arrays) -> Arrays:
        # A flatbuffer bakes its fixed sizes into reshapes, which would scramble another size.
        for name, spec in self.signatures[signature].inputs.items():
            shape, declared = feed[name].shape, spec.shape or ()
            sizes = zip(declared, shape, strict=False)
            if len(shape) != len(declared) or any(want not in (None, got) for want, got in sizes):
                raise InputError(
                    f"Input {name!r} must have shape {declared}; got {shape}. Reshape or resize it."
                )
        return super().run(signature, feed)


class _Verified:
    def __init__(self, folder: Path, signature: Signature, threads: int) -> None:
        (path,) = folder.iterdir()
        with _without_greeting():
            self._interpreter = Interpreter(path, threads, path.stem == _DELEGATE)
        self._signature = signature.name

    def run(self, feed: Arrays) -> Arrays:
        try:
            return self._interpreter.run(self._signature, feed)
        except InputError as error:
            raise Declined(str(error)) from None


class _WholeGraph:
    """What LiteRT's signature runner does, for files from before signatures."""

    def __init__(self, litert: Any) -> None:
        self._litert = litert
        self._inputs = _by_name(litert.get_input_details())
        self._outputs = _by_name(litert.get_output_details())
        self._shapes: dict[str, tuple[int, ...]] = {}

    def get_input_details(self) -> dict[str, Any]:
        return self._inputs

    def get_output_details(self) -> dict[str, Any]:
        return self._outputs

    def __call__(self, /, **feed: Any) -> Arrays:
        litert = self._litert
        shapes = {name: array.shape for name, array in feed.items()}
        if shapes != self._shapes:
            self._shapes = {}
            for name, shape in shapes.items():
                litert.resize_tensor_input(self._inputs[name]["index"], shape)
            litert.allocate_tensors()
            self._shapes = shapes
        for name, array in feed.items():
            litert.set_tensor(self._inputs[name]["index"], array)
        litert.invoke()
        return {name: litert.get_tensor(port["index"]) for name, port in self._outputs.items()}


def _by_name(ports: list[dict[str, Any]]) -> dict[str, Any]:
    return {port["name"].removesuffix(":0"): port for port in ports}


def _specs(ports: dict[str, Any]) -> dict[str, TensorSpec]:
    return {
        name: TensorSpec(
            np.dtype(object if port["dtype"] is np.bytes_ else port["dtype"]),
            tuple(None if size < 0 else int(size) for size in port["shape_signature"]),
        )
        for name, port in ports.items()
    }
