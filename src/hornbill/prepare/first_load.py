"""A first load: the stages that the cache lacks, run in order by one subprocess.

That subprocess finishes even if its caller does not. Otherwise a server that kills slow starters,
as gunicorn does after 30 s, would begin a large model again for ever.
"""

import os
import shutil
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from hornbill import cache
from hornbill.cache.reads import Reads
from hornbill.core.bundle import Bundle, GraphKind
from hornbill.core.options import Options
from hornbill.errors import EngineError, ModelError, OptionError
from hornbill.formats.archives import unpacked
from hornbill.formats.base import Source
from hornbill.formats.registry import BUILT
from hornbill.prepare import stages
from hornbill.prepare.bundlers import Bundler, start_bundler
from hornbill.prepare.conversion import STAGE_SECONDS, convert
from hornbill.prepare.import_export import adopt
from hornbill.prepare.load_spec import LoadSpec
from hornbill.prepare.plan import read_trials, save_trials
from hornbill.prepare.selection import EngineSelector, keep_chosen
from hornbill.process.gpu import Gpu
from hornbill.process.subprocess import Subprocess
from hornbill.steps.preprocessing import carry

READING = "reading it"
CONVERTING = "probing and converting it"
SELECTING = "verifying and timing the engines"


def progress_file(spec: LoadSpec, root: Path) -> Path:
    """Where a first load writes which stage it is in, for whoever waits."""
    return root / f"{spec.family}.stage"


class FirstLoad:
    """Runs the stages. It imports no engine, so no engine's crash can stop it."""

    def __init__(self, spec: LoadSpec, root: Path) -> None:
        self._spec, self._root = spec, root
        self._cleanup = ExitStack()
        self._bundler: Subprocess[Bundler] | None = None
        self._selector: EngineSelector | None = None
        self._entries: list[cache.Entry] = []
        """Held, so that publishing a later stage in a small cache does not evict an earlier one."""

    def build(self) -> Reads:
        """Make each entry that no other process has made. Returns what reading used."""
        spec = self._spec
        # An entry may be remade long after its load, and a relative path must mean the same.
        with suppress(OSError):
            os.chdir(spec.working_folder or os.curdir)
        with cache.locked(self._root, spec.family), self._cleanup:
            self._cleanup.callback(progress_file(spec, self._root).unlink, missing_ok=True)
            read = spec.find() or self._read()
            self._entries.append(read)
            if not spec.provisional:
                self._convert_and_select(read)
        return spec.reads or Reads()

    def _read(self) -> cache.Entry:
        spec = self._spec
        spec.check_available()
        self._say(READING)
        with cache.drafting(self._root, spec.family) as draft:
            bundle = stages.bundle_in(draft)
            with spec.unchanged():
                source = unpacked(spec.found, draft / "unpacked", spec.options.trust)
                source = replace(source, format=BUILT) if spec.options.build else source
                _check_layer_options(source, spec.options)
                self._start_selector(source.format.writes)
                is_export = adopt(source, spec.options, bundle)
                spec.pin(Reads() if is_export else self._read_source(source, bundle))
            shutil.rmtree(draft / "unpacked", ignore_errors=True)
            spec.save_record(draft)
            cache.publish(draft, self._root, spec.key)
        return cache.Entry(self._root / spec.key)

    def _read_source(self, source: Source, bundle: Bundle) -> Reads:
        bundler = self._start_bundler(source.format.writes, bundle).remote(STAGE_SECONDS)
        try:
            reads = bundler.read_recorded(source, self._spec.options, self._spec.files())
        except EngineError as error:
            raise ModelError(
                f"{source.path.name} should be a whole Keras or TensorFlow model, but reading it "
                f"failed with {error}\nCheck that the library that saved it can open it."
            ) from error
        # An export's settings describe the model that it was, and may not fit this.
        if not Bundle(source.path).manifest_path.exists():
            carry(Bundle(source.path), bundle)
        return reads

    def _convert_and_select(self, read: cache.Entry) -> None:
        spec, plain = self._spec, stages.bundle_in(read.folder)
        selector = self._start_selector(plain.kind)
        is_fresh = False

        def convert_into(draft: Path) -> None:
            nonlocal is_fresh
            target = stages.bundle_in(read.folder, draft)
            is_fresh = spec.threads == spec.engine_threads
            with self._start_bundler(plain.kind, plain) as bundler:
                save_trials(draft, convert(plain, target, bundler, spec.threads, selector.settle))

        def select_into(draft: Path) -> None:
            bundle = stages.converted_bundle(read, converted)
            trials = selector.select(bundle, draft, read_trials(converted.folder), is_fresh)
            keep_chosen(bundle, draft, trials, spec.options.engine)
            aliases = bundle.manifest.aliases
            save_trials(draft, {n: trials[aliases.get(n, n)] for n in bundle.manifest.signatures})

        converted = self._stage(stages.conversion_key(spec, read), CONVERTING, convert_into)
        self._stage(stages.selection_key(spec, converted), SELECTING, select_into)

    def _stage(self, key: str, doing: str, fill: Callable[[Path], None]) -> cache.Entry:
        """The entry for `key`. If the cache has none, `fill` writes it into a draft."""
        if not (entry := cache.find(key)):
            self._say(doing)
            with cache.filling(self._root, key) as draft:
                if draft:
                    fill(draft)
            entry = cache.Entry(self._root / key)
        self._entries.append(entry)
        return entry

    def _start_bundler(self, kind: GraphKind, bundle: Bundle) -> Subprocess[Bundler]:
        """The subprocess that reads and converts. One does both, as TensorFlow starts slowly."""
        if not self._bundler:
            self._bundler = start_bundler(kind, bundle.folder, self._spec.threads)
            self._cleanup.enter_context(self._bundler)
        return self._bundler

    def _start_selector(self, kind: GraphKind) -> EngineSelector:
        if not self._selector:
            if self._spec.gpu:
                _require_gpu(self._spec.gpu, kind)
            self._selector = EngineSelector(kind, self._spec.engine_threads, self._spec.gpu)
            self._cleanup.enter_context(self._selector)
        return self._selector

    def _say(self, stage: str) -> None:
        with suppress(OSError):  # a full disk is reported by the stage itself
            progress_file(self._spec, self._root).write_text(stage)


def _require_gpu(gpu: Gpu, kind: GraphKind) -> None:
    """Raises OptionError unless `gpu` can be used, before anybody waits for a conversion."""
    if kind is GraphKind.TFLITE:
        raise OptionError('A .tflite file runs on the CPU only. Use device="cpu".')
    with Subprocess(_GpuCheck, environment=gpu.environment()) as check:
        check.remote(STAGE_SECONDS).require(gpu)


class _GpuCheck:
    def require(self, gpu: Gpu) -> None:
        from hornbill.tf.graph.devices import require_gpu

        require_gpu(gpu)


def _check_layer_options(source: Source, options: Options) -> None:
    if not source.format.has_layers and (options.dropout or options.explicit_state):
        raise OptionError(
            f"{'dropout' if options.dropout else 'explicit_state'}=True needs a Keras model; this "
            "is a graph, which has no layers. Load the Keras file that it was made from."
        )
