"""Runs a SavedModel as TF Serving does: in a session, without checking declared shapes."""

import math
import os
import re
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2
from tensorflow.python.framework import c_api_util

from hornbill.core import deadlines
from hornbill.core.bundle import Bundle
from hornbill.core.signature import Array, Arrays
from hornbill.errors import EngineError, InputError, ModelError, for_strangers
from hornbill.process.gpu import Gpu
from hornbill.tf.graph import examples, meta_graph, operations, row_splits, safety, short_inputs
from hornbill.tf.graph.devices import require_gpu, session_config
from hornbill.tf.graph.nodes import WHILES, in_full, is_compiled, reachable
from hornbill.tf.graph.steep_maxima import unfused

tf1 = tf.compat.v1

# A run that is only compiling for a new shape gets this long past its deadline to finish.
_XLA_GRACE_SECONDS = 10


# What a kernel raises when the data is at fault. "Unimplemented" is how a convolution refuses a
# depth that it was not built for.
_REFUSALS = (
    tf.errors.InvalidArgumentError,
    tf.errors.OutOfRangeError,
    tf.errors.UnimplementedError,
)


class TensorFlowSession:
    """A loaded SavedModel, whose answers every other engine must match. `run` is thread-safe."""

    def __init__(
        self, folder: Path, threads: int = 0, gpu: Gpu | None = None, xla: bool = False
    ) -> None:
        if gpu:
            require_gpu(gpu)
        if Bundle(folder).unchecked_path.exists():
            safety.check(folder)
        self.meta_graph = meta_graph.read(folder)
        operations.require(self.meta_graph.graph_def)
        self.session = tf1.Session(graph=tf.Graph(), config=session_config(threads, gpu, xla))
        try:
            self._load(folder, gpu)
        except (tf.errors.OpError, ValueError) as error:
            for name in meta_graph.assets(self.meta_graph).values():
                if name in str(error) and not (folder / "assets" / name).exists():
                    raise ModelError(
                        f"The model needs its vocabulary or other asset 'assets/{name}', and that "
                        "file is missing. Copy the model's whole folder."
                    ) from None
            raise ModelError(
                f"Expected a whole, valid model; TensorFlow could not load it: {reason(error)}. "
                "Check that every file of the model was copied in full."
            ) from None
        self._callables: dict[str, Callable[..., list[Any]]] = {}
        self._lock, self._xla = threading.Lock(), xla

    def ready(self) -> None:
        """Does nothing. Calling it makes a subprocess build this object, and so load the model."""

    def run(self, signature: str, feed: Arrays) -> Arrays:
        """The signature's outputs by name. Raises InputError where TensorFlow refuses `feed`."""
        definition = self.meta_graph.signature_def[signature]
        try:
            values = self._callable(signature)(*(feed[name] for name in sorted(definition.inputs)))
        except _REFUSALS as error:
            came = ", ".join(f"{name!r} of shape {array.shape}" for name, array in feed.items())
            raise InputError(
                f"The model refused input {came or '(none)'}: {for_strangers(reason(error))}. "
                "Check the shapes and values against the model's signature."
            ) from None
        except UnicodeDecodeError:  # Its refusal quotes the input, which need not be UTF-8.
            raise InputError(
                "The model refused a string that it could not read. If it takes `tf.Example`s, "
                "check that each is whole."
            ) from None
        except tf.errors.DeadlineExceededError:
            raise deadlines.Overdue from None
        except tf.errors.OpError as error:
            raise EngineError(f"TensorFlow failed: {reason(error)}.") from None
        tensors = {info.name: feed[name] for name, info in definition.inputs.items()}
        tensors.update(zip(_fetches(definition), values, strict=True))
        return {name: _as_array(tensors[info.name]) for name, info in definition.outputs.items()}

    def example_features(self, signature: str) -> dict[str, tuple[str, int]] | None:
        return examples.required_features(self.meta_graph, signature)

    def variables(self, names: list[str]) -> list[Any]:
        """The values that these variable nodes have now."""
        graph = self.session.graph
        with self._lock, graph.as_default():
            reads = [
                tf.raw_ops.ReadVariableOp(resource=op.outputs[0], dtype=op.get_attr("dtype"))
                if op.type == "VarHandleOp"
                else op.outputs[0]
                for op in map(graph.get_operation_by_name, names)
            ]
            return list(self.session.run(reads))

    def _load(self, folder: Path, gpu: Gpu | None) -> None:
        meta = self.meta_graph
        graph = meta.graph_def if gpu else short_inputs.guarded(unfused(meta.graph_def))
        with self.session.graph.as_default():
            tf.import_graph_def(row_splits.guarded(graph), name="")
        paths = {t: str(folder / "assets" / name) for t, name in meta_graph.assets(meta).items()}
        if restore := meta_graph.restore_op(meta):
            prefix = str(folder / "variables" / "variables")
            self.session.run(
                restore, {**paths, in_full(meta.saver_def.filename_tensor_name): prefix}
            )
        if init := meta_graph.init_op(meta):
            self.session.run(init, paths)

    def _callable(self, signature: str) -> Callable[..., list[Any]]:
        # Session.run would compare each feed with its placeholder's shape, which is often false.
        with self._lock:
            if signature not in self._callables:
                definition = self.meta_graph.signature_def[signature]
                feeds = [definition.inputs[name].name for name in sorted(definition.inputs)]
                fetches = _fetches(definition)
                nodes = reachable(self.meta_graph.graph_def, fetches, feeds)
                loops = any(_loops(node.op) for node in nodes)
                run = (self._stoppable if loops else self._plain)(feeds, fetches)
                if loops and (self._xla or any(map(is_compiled, nodes))):
                    run = partial(_exit_if_overdue, run)
                self._callables[signature] = run
            return self._callables[signature]

    def _plain(self, feeds: list[str], fetches: list[str]) -> Any:
        options = config_pb2.CallableOptions(feed=feeds, fetch=fetches)
        return self.session._make_callable_from_options(options)

    def _stoppable(self, feeds: list[str], fetches: list[str]) -> Any:
        """A callable whose every call can have its own time limit. It is slower than `_plain`."""
        graph = self.session.graph
        inputs, outputs = (
            [graph.get_tensor_by_name(in_full(name))._as_tf_output() for name in names]
            for names in (feeds, fetches)
        )

        def run(*arrays: Array) -> Any:
            seconds = deadlines.seconds_left()
            milliseconds = 0 if seconds == math.inf else math.ceil(1000 * seconds)
            options = config_pb2.RunOptions(timeout_in_ms=milliseconds).SerializeToString()
            with c_api_util.tf_buffer(options) as buffer:
                feed = dict(zip(inputs, arrays, strict=True))
                return self.session._call_tf_sessionrun(buffer, feed, outputs, [], None)

        return run


def _loops(op: str) -> bool:
    """A tf.data pipeline loops too, inside one operation."""
    return op in WHILES or op == "LoopCond" or "Dataset" in op or "Iterator" in op


def _exit_if_overdue(run: Callable[..., list[Any]], *arrays: Array) -> list[Any]:
    """Calls `run`, and ends this subprocess if the deadline passes first.

    A loop that XLA has compiled ignores the session's time limit. A new subprocess takes over.
    """
    with deadlines.stopped_by(partial(os._exit, 1), _XLA_GRACE_SECONDS):
        return run(*arrays)


def _fetches(definition: Any) -> list[str]:
    """The output tensors that are not also inputs. A session refuses to fetch what it is fed."""
    fed = {info.name for info in definition.inputs.values()}
    return sorted({info.name for info in definition.outputs.values()} - fed)


def _as_array(value: Any) -> Array:
    return np.asarray(value, dtype=object if isinstance(value, bytes) else None)


def reason(error: Exception) -> str:
    """The kernel's own words, without the node names that TensorFlow wraps them in."""
    message = error.message if isinstance(error, tf.errors.OpError) else str(error)
    message = message.rpartition("Original stack trace")[0] or message
    for guard in (short_inputs, row_splits):
        if guard.CHECK in message:
            return str(guard.REFUSAL)
    text = re.sub(r"\[\[.*?\]\]|\{\{.*?\}\}", "", message, flags=re.DOTALL)
    return " ".join(text.split()).rstrip(".")[:500]
