"""Every engine. docs/contributing/extending.md shows how to add one."""

from collections.abc import Callable
from pkgutil import resolve_name

from hornbill.core.bundle import Bundle, GraphKind
from hornbill.engines.base import REFERENCE, Engine
from hornbill.engines.reference import ReferenceClient, ReferenceEngine
from hornbill.errors import OptionError
from hornbill.process.gpu import Gpu

_CLASSES = [
    "hornbill.engines.onnxruntime:OnnxRuntime",
    "hornbill.engines.openvino:OpenVino",
    "hornbill.engines.litert:LiteRT",
    "hornbill.engines.tensorflow:TensorFlow",
]
_ALL: list[Engine] = [resolve_name(name)() for name in _CLASSES]
ENGINES = {engine.name: engine for engine in _ALL}


def engines_for(kind: GraphKind) -> list[Engine]:
    """The engines that may run a model which reading left in the form `kind`."""
    forms = {kind, GraphKind.ONNX} if kind is GraphKind.SAVED_MODEL else {kind}
    return [engine for engine in _ALL if engine.reads in forms]


def reference_engine(kind: GraphKind) -> ReferenceEngine:
    """The engine whose answers define what is right for a model in the form `kind`."""
    return next(item for item in engines_for(kind) if isinstance(item, ReferenceEngine))


def reference_client(
    bundle: Bundle,
    threads: int,
    gpu: Gpu | None = None,
    variant: str = REFERENCE,
    check_files: Callable[[], object] | None = None,
) -> ReferenceClient:
    """A client of the reference for `bundle`."""
    engine, graph = reference_engine(bundle.kind), bundle.graph_path("", bundle.kind)
    return ReferenceClient(
        engine, graph, threads, gpu, variant, bundle.manifest.stateful, check_files
    )


def check_name(name: str) -> None:
    """Raises OptionError unless `name` is a value of the option `engine`."""
    if name not in ("auto", *ENGINES):
        raise OptionError(f"engine must be one of auto, {', '.join(ENGINES)}; got {name!r}.")
