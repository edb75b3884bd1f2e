"""Makes a bundle with TensorFlow, in calls that a new subprocess can continue after a crash."""

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from hornbill.core.bundle import Bundle, Facts, Manifest, prefix_of
from hornbill.core.options import Options
from hornbill.core.probes import Findings, examine
from hornbill.core.probes.hints import Hint
from hornbill.core.probes.probe import save_probes
from hornbill.core.signature import Arrays, Signature
from hornbill.core.values import ColumnIds
from hornbill.formats.base import Source
from hornbill.prefix.operations import UnsupportedError
from hornbill.tf.graph import effects, safety, signature_defs
from hornbill.tf.graph.batching import obstacle
from hornbill.tf.graph.composites import with_composites
from hornbill.tf.graph.frozen import Frozen, freeze
from hornbill.tf.graph.frozen.dropout import without_dropout
from hornbill.tf.graph.hints import hints_for
from hornbill.tf.graph.ids import IdRange, column_ranges, id_ranges
from hornbill.tf.graph.interior import GraphInterior, with_witnesses
from hornbill.tf.graph.nodes import every_node, is_compiled
from hornbill.tf.graph.session import TensorFlowSession
from hornbill.tf.onnx import to_onnx
from hornbill.tf.onnx.recurrent import unfused_layers
from hornbill.tf.prefix import cut

_STATEFUL = "the model keeps state between calls"
_UNFROZEN = "its graph was not analysed, since the converter crashed or hung"
_UNFUSED = (
    "The recurrent layer {!r} was not fused, so a fast engine runs it step by step. Only a plain "
    "LSTM, GRU or simple RNN is fused."
)


class TensorFlowBundler:
    """Reads a source into a SavedModel, and then studies each of its signatures.

    It has its own instance of the model, so probing never changes the state that callers see.
    """

    def __init__(self, folder: Path, threads: int) -> None:
        self._bundle, self._threads = Bundle(folder), threads

    @cached_property
    def _reference(self) -> TensorFlowSession:
        return TensorFlowSession(self._bundle.folder, self._threads)

    def read(self, source: Source, options: Options) -> None:
        """Write the SavedModel, and a manifest with only its names, types, shapes and state."""
        reading = source.format.import_reader()(source, options, self._bundle.folder)
        if not options.trust:
            safety.check(self._bundle.folder)
        signatures = signature_defs.signatures(self._reference)
        if reading.keras_signature:
            signatures[reading.keras_signature.name] = reading.keras_signature
        signatures = {n: with_composites(item, self._reference) for n, item in signatures.items()}
        facts = Facts(stateful=effects.keeps_state(self._reference.meta_graph))
        self._bundle.write_manifest(
            Manifest(
                reading.format,
                reading.written_by,
                signatures,
                dict.fromkeys(signatures, facts),
                signature_defs.as_json(self._reference),
            )
        )

    def use(self, bundle: Bundle) -> None:
        """Go on with `bundle`, which holds the same SavedModel in another place."""
        # A session remembers the paths of its assets, and may open them at any call.
        if bundle.folder != self._bundle.folder and any(bundle.folder.glob("assets/*")):
            vars(self).pop("_reference", None)
        self._bundle = bundle

    def study(self, name: str, convert: bool) -> tuple[Signature, Facts]:
        """Write a signature's probes and its ONNX graph, and return what they showed."""
        signature, facts = self._bundle.manifest.signatures[name], self._bundle.manifest.facts[name]
        if facts.stateful:
            return signature, replace(facts, unconverted=_STATEFUL, unmergeable=_STATEFUL)
        frozen, ids, columns, hints, why, notes = None, {}, {}, {}, None, []
        try:
            if convert:
                frozen = freeze(self._reference, name, weights_apart=True)
                ids = id_ranges(frozen)
                # A lookup that XLA compiles answers any id, with the table's nearest row.
                if not any(map(is_compiled, every_node(self._reference.meta_graph.graph_def))):
                    columns = column_ranges(frozen)
                frozen, settings = without_dropout(frozen)
                hints = hints_for(frozen, self._reference)
                hints |= {key: Hint(only=value) for key, value in settings.items()}
                notes += [_dropout_note(settings)] if settings else []
        except Exception as error:
            why = f"its graph could not be frozen: {_first_line(error)}"
        signature = _with_ids(signature, ids, columns)
        interior = GraphInterior(frozen, self._reference, bool(ids)) if frozen else None
        findings = examine(signature, partial(self.run, name), hints, interior)
        del interior
        unmergeable = _unmergeable(signature, frozen, findings) if frozen else why or _UNFROZEN
        signature = replace(signature, rowwise=findings.rowwise, mergeable=not unmergeable)
        if frozen and not why:
            why = self._convert(signature, with_witnesses(frozen, findings), findings.doubt, notes)
        why = why or findings.doubt
        # Probes that hold strings are of use only to an engine with a prefix.
        if findings.probes and not (signature.has_strings and (why or not frozen)):
            save_probes(self._bundle.probes_path(name), findings.probes)
        provable = not (findings.doubt or signature.has_strings)
        return signature, Facts(False, findings.random, provable, why, unmergeable, tuple(notes))

    def run(self, name: str, feed: Arrays) -> Arrays:
        return self._reference.run(name, feed)

    def _convert(
        self, signature: Signature, frozen: Frozen, doubt: str | None, notes: list[str]
    ) -> str | None:
        """Write the ONNX graph and its prefix, unless there is `doubt`, and add to `notes`.

        Returns any obstacle.
        """
        if operation := effects.random_operation(frozen.graph):
            return f"it draws random numbers with {operation}, which probes cannot compare"
        try:
            prefix, core = cut(frozen, signature, self._reference)
            if doubt:
                return doubt
            path = self._bundle.graph_path(signature.name)
            model = to_onnx(core, path.parent)
            path.write_bytes(model.SerializeToString())
            notes += map(_UNFUSED.format, unfused_layers(model.graph))
            if prefix:
                prefix.save(prefix_of(path))
        except UnsupportedError as error:
            return f"its string prefix has no exact form for {error}"
        except OSError:
            raise  # a full disk is no fact about the model
        except Exception as error:
            return f"it does not convert to ONNX: {_first_line(error)}"
        return None


def _unmergeable(signature: Signature, frozen: Frozen, findings: Findings) -> str | None:
    """Why callers' rows may not run together, or None if they may.

    Only the analysis of the graph can allow that. The probes can still forbid it.
    """
    shapes = {name: spec.shape for name, spec in signature.inputs.items()}
    try:
        why = obstacle(frozen, shapes, findings.fixed)
    except Exception as error:
        why = f"the analysis of its graph failed: {_first_line(error)}"
    if why or findings.rowwise:
        return why
    if scalars := [name for p in findings.probes for name, x in p.feed.items() if not x.ndim]:
        return f"input {scalars[0]!r} is a scalar, which has no rows"
    return findings.doubt or "a probe's rows got other answers alone than together"


def _dropout_note(settings: Arrays) -> str:
    values = " and ".join(f"{name!r} is {value}" for name, value in settings.items())
    return f"Dropout is off where {values}. Only TensorFlow answers other calls, at random."


def _with_ids(
    signature: Signature, ids: dict[str, IdRange], columns: dict[str, ColumnIds]
) -> Signature:
    inputs = dict(signature.inputs)
    for name, found in ids.items():
        if found.exact:
            inputs[name] = replace(inputs[name], ids=range(found.low, found.high))
    for name, ranges in columns.items():
        inputs[name] = replace(inputs[name], column_ids=ranges)
    return replace(signature, inputs=inputs)


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(".")
