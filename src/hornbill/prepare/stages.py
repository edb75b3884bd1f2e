"""Where the cache keeps each stage of a load, and `Prepared`, which holds them for one model.

| Stage    | Its entry holds                           | Its key adds to the earlier stage's    |
|----------|-------------------------------------------|----------------------------------------|
| read     | `bundle/`: the SavedModel or TFLite file  | see `LoadSpec`                         |
| convert  | `converted/`: manifest, probes and graphs | the converter's libraries              |
| select   | `engines/`: the winners' files            | the engines, processor, threads, GPU   |
| quantize | `engines/`: one signature in int8         | the samples                            |

Each stage after the first also records its trials.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hornbill import cache
from hornbill.core.bundle import Bundle, Manifest
from hornbill.engines.base import REFERENCE, Setup
from hornbill.engines.registry import reference_engine
from hornbill.errors import ModelError
from hornbill.prepare.load_spec import LoadSpec
from hornbill.prepare.plan import Trial, read_trials
from hornbill.prepare.trials import TRIAL_SECONDS, TrialRunner, setup_for
from hornbill.process.machine import processor
from hornbill.process.subprocess import Subprocess

LOST = "The cache keeps losing this model. Raise HORNBILL_CACHE_MB."


def bundle_in(read: Path, converted: Path | None = None) -> Bundle:
    """The bundle that these two entries, or their drafts, hold between them."""
    return Bundle(read / "bundle", converted and converted / "converted")


def converted_bundle(read: cache.Entry, converted: cache.Entry) -> Bundle:
    """As `bundle_in`, for finished entries. An export may have needed no conversion."""
    bundle = bundle_in(read.folder, converted.folder)
    return bundle if bundle.manifest_path.exists() else bundle_in(read.folder)


def conversion_key(spec: LoadSpec, read: cache.Entry) -> str:
    return cache.key_of(read.identity, spec.software.converting)


def selection_key(spec: LoadSpec, converted: cache.Entry) -> str:
    machine = processor(), spec.engine_threads, spec.options.device
    return cache.key_of(converted.identity, spec.software.selecting, machine)


def quantization_key(spec: LoadSpec, selected: cache.Entry) -> str:
    return cache.key_of(selected.identity, spec.quantization and spec.quantization.key)


@dataclass
class Prepared:
    """The cache entries that one model runs from. They are not evicted until `release`."""

    spec: LoadSpec
    bundle: Bundle
    trials: dict[str, list[Trial]]
    entries: list[cache.Entry]
    """In the order of their stages."""

    def __post_init__(self) -> None:
        self._last_stage = self.entries[-1]

    def kept_setup(self, name: str, trial: Trial) -> Setup | None:
        """How to start a trial's variant, if these entries hold its files."""
        setups = (self.setup_in(entry.folder, name, trial) for entry in self.entries)
        return next((setup for setup in setups if setup.folder.exists()), None)

    def setup(self, name: str, trial: Trial) -> Setup:
        """How to start a variant that passed its trial.

        Selection keeps only the winner's files. Another's are made now, as an entry of their own.
        """
        if not (setup := self.kept_setup(name, trial)):
            key = cache.key_of(self._last_stage.identity, trial.folder(self.bundle.number(name)))
            if not (entry := cache.find(key) or self._prepare(key, name, trial)):
                raise ModelError(LOST)
            self.entries.append(entry)
            setup = self.setup_in(entry.folder, name, trial)
        return setup

    def setup_in(self, folder: Path, name: str, trial: Trial) -> Setup:
        return setup_for(trial, self.bundle, name, folder, self.spec.engine_threads, self.spec.gpu)

    def is_whole(self) -> bool:
        return all(cache.is_whole(entry.folder) for entry in self.entries)

    def release(self) -> None:
        for entry in self.entries:
            entry.release()

    def discard_engines(self) -> None:
        """Remove the engines' files, which have turned out not to work, and release the rest."""
        for entry in self.entries[2:]:
            entry.discard()
        self.release()

    def _prepare(self, key: str, name: str, trial: Trial) -> cache.Entry | None:
        # The subprocess holds the entry's lock, which a fork of this process must not inherit.
        runner = Subprocess(partial(TrialRunner, trial.engine))
        try:
            setup = self.setup_in(Path(), name, trial)
            runner.remote(TRIAL_SECONDS).prepare_entry(cache.writable_root(), key, setup)
            return cache.find(key)
        finally:
            runner.kill()


def find_float(spec: LoadSpec) -> Prepared | None:
    """The stages of `spec` up to selection, if the cache has them all."""
    read = spec.find()
    converted = read and cache.find(conversion_key(spec, read))
    selected = converted and cache.find(selection_key(spec, converted))
    if not (read and converted and selected):
        return None
    bundle = converted_bundle(read, converted)
    return Prepared(spec, bundle, read_trials(selected.folder), [read, converted, selected])


def find_int8(spec: LoadSpec, in_float: Prepared) -> Prepared | None:
    if not (entry := cache.find(quantization_key(spec, in_float.entries[-1]))):
        return None
    return Prepared(spec, in_float.bundle, read_trials(entry.folder), [*in_float.entries, entry])


def find_provisional(spec: LoadSpec) -> Prepared | None:
    """The read stage of `spec` alone, with every signature on the reference."""
    if not (read := spec.find()):
        return None
    bundle = bundle_in(read.folder)
    if not bundle.manifest.files:  # only an export has been studied already
        bundle.manifest = _with_rows_as_declared(bundle.manifest)
    reference = [Trial(reference_engine(bundle.kind).name, REFERENCE)]
    return Prepared(spec, bundle, dict.fromkeys(bundle.manifest.signatures, reference), [read])


def _with_rows_as_declared(manifest: Manifest) -> Manifest:
    """Until probes have run, a free first axis on every input and output is taken to count rows.

    That only decides how input is validated. Nothing is merged or chunked without the analysis.
    """
    signatures = {}
    for name, signature in manifest.signatures.items():
        specs = (*signature.inputs.values(), *signature.outputs.values())
        rowwise = all(spec.shape and spec.shape[0] is None for spec in specs)
        signatures[name] = replace(signature, rowwise=bool(signature.inputs) and rowwise)
    return replace(manifest, signatures=signatures)
