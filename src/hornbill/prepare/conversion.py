"""The convert stage: probe each signature, convert it to ONNX, and time the reference."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.util import find_spec

from hornbill.core.bundle import CONVERTER_VERSION, Bundle, Facts, Manifest
from hornbill.core.signature import Arrays, Signature
from hornbill.engines.base import REFERENCE
from hornbill.engines.registry import reference_client, reference_engine
from hornbill.errors import NoTensorFlowError
from hornbill.prepare.bundlers import Bundler
from hornbill.prepare.plan import Trial
from hornbill.prepare.timing import timed
from hornbill.prepare.trials import for_any_rows
from hornbill.process.subprocess import Subprocess, SubprocessLost

STAGE_SECONDS = 1800
"""Reading a model, or probing one signature, counts as hung after this long."""
# Past this the converter counts as hung, and the model stays on TensorFlow.
_CONVERT_SECONDS, _CONVERT_BYTES_PER_SECOND = 120, 200_000

Baseline = dict[str, list[Trial]]
"""The reference's trial for each distinct signature."""


def convert(
    read: Bundle,
    target: Bundle,
    bundler: Subprocess[Bundler],
    threads: int,
    before_timing: Callable[[], object],
) -> Baseline:
    """Probe and convert each signature of `read` into `target`. Returns the reference's trials.

    An export brings its own, and nothing is written unless an older converter made them. Raises
    ModelError for an export whose graph is unsafe.
    """
    manifest = read.manifest
    if manifest.files:
        with closing(reference_client(read, threads)) as reference:
            try:
                reference.start()
            except NoTensorFlowError:
                return _time_reference(read, None)
            if not (manifest.outdated and find_spec("tf2onnx")):
                before_timing()
                return _time_reference(read, reference.run)
    target.write_manifest(_unstudied(manifest))
    _study(target, bundler)
    before_timing()
    return _time_reference(target, bundler.remote().run)


def _study(bundle: Bundle, bundler: Subprocess[Bundler]) -> None:
    manifest = bundle.manifest
    patience = _CONVERT_SECONDS + bundle.size / _CONVERT_BYTES_PER_SECOND
    for name in manifest.distinct:
        try:
            bundler.remote(STAGE_SECONDS).use(bundle)
            signature, facts = bundler.remote(patience).study(name, convert=True)
        except SubprocessLost:
            signature, facts = _study_again(bundle, bundler, name)
        manifest.signatures[name], manifest.facts[name] = signature, facts
    for alias, name in manifest.aliases.items():
        manifest.signatures[alias] = replace(manifest.signatures[name], name=alias)
        manifest.facts[alias] = manifest.facts[name]
    bundle.write_manifest(replace(manifest, converter_version=CONVERTER_VERSION))
    bundler.remote(STAGE_SECONDS).use(bundle)  # It may be a new subprocess by now.


def _study_again(
    bundle: Bundle, bundler: Subprocess[Bundler], name: str
) -> tuple[Signature, Facts]:
    """Probe without converting. If that crashes too, nothing is claimed of the signature."""
    bundler.remote(STAGE_SECONDS).use(bundle)
    try:
        signature, facts = bundler.remote(STAGE_SECONDS).study(name, convert=False)
    except SubprocessLost:
        bundle.probes_path(name).unlink(missing_ok=True)
        why = "the reference crashed or hung on a made-up input"
        signature, facts = bundle.manifest.signatures[name], bundle.manifest.facts[name]
        return signature, replace(facts, unconverted=why, unmergeable=why)
    return signature, replace(facts, unconverted="the converter crashed or hung")


def _unstudied(manifest: Manifest) -> Manifest:
    """`manifest` with only what reading gives: names, types, shapes and whether there is state."""
    signatures = {}
    for name, old in manifest.signatures.items():
        inputs = {key: replace(spec, ids=None, column_ids=()) for key, spec in old.inputs.items()}
        signatures[name] = replace(old, inputs=inputs, rowwise=False, mergeable=False)
    facts = {name: Facts(stateful=old.stateful) for name, old in manifest.facts.items()}
    return replace(manifest, signatures=signatures, facts=facts, files={}, libraries={})


def _time_reference(bundle: Bundle, run: Callable[[str, Arrays], Arrays] | None) -> Baseline:
    """Time the reference through `run`, which is None where TensorFlow is not installed."""
    baseline = {}
    for name in bundle.manifest.distinct:
        trial = Trial(reference_engine(bundle.kind).name, REFERENCE, error=0.0 if run else None)
        if run and (probes := bundle.probes(name, most=1)):
            signature = bundle.manifest.signatures[name]
            answer = for_any_rows(partial(run, name), signature, REFERENCE)
            trial = timed(trial, answer, signature, probes[0])
        baseline[name] = [trial]
    return baseline
