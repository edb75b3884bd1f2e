"""A trial: holding one variant of one engine to a signature's probes, and then timing it."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from hornbill import cache
from hornbill.core import deadlines
from hornbill.core.bundle import Bundle, GraphKind
from hornbill.core.probes.probe import Mismatch, load_probes
from hornbill.core.rows import fixed_rows, in_chunks
from hornbill.core.signature import Arrays, Signature, TensorSpec
from hornbill.engines.base import STATIC, Declined, Setup
from hornbill.engines.registry import ENGINES
from hornbill.prepare.plan import Trial
from hornbill.prepare.timing import Stopwatch
from hornbill.process.gpu import Gpu

Run = Callable[[Arrays], Arrays]

TRIAL_SECONDS = 600
"""An engine that takes longer than this over one part of a trial counts as hung."""

# A model that takes a logarithm declines every probe but those that are all positive.
_LEAST_ANSWERED = 2


def setup_for(
    trial: Trial, bundle: Bundle, name: str, entry: Path, threads: int, gpu: Gpu | None = None
) -> Setup:
    """The setup of `trial` for the signature `name`, with its files in the cache entry `entry`."""
    graph = bundle.graph_path(name, ENGINES[trial.engine].reads)
    folder = entry / trial.folder(bundle.number(name))
    return Setup(graph, bundle.manifest.signatures[name], trial.variant, folder, threads, gpu)


class TrialRunner:
    """Runs one engine's trials. It lives in a subprocess, since a wrong graph can crash it."""

    def __init__(self, engine: str) -> None:
        self._engine = ENGINES[engine]
        self._stopwatches: dict[str, Stopwatch] = {}  # by variant

    def import_library(self) -> None:
        importlib.import_module(self._engine.library)  # a subprocess has switched telemetry off

    def start(self, setup: Setup) -> Run:
        """Prepare a variant, and start it from those files as a caller's process would."""
        setup.folder.mkdir(parents=True)
        self._engine.prepare(setup)
        return for_any_rows(self._engine.start(setup).run, setup.signature, setup.variant)

    def prepare_entry(self, root: Path, key: str, setup: Setup) -> None:
        """Make a cache entry of one variant's files. `setup.folder` is their place within it."""
        with cache.filling(root, key) as draft:
            if draft:
                (draft / setup.folder).mkdir(parents=True)
                self._engine.prepare(replace(setup, folder=draft / setup.folder))

    def verify(self, trial: Trial, setup: Setup, probes_path: Path) -> Trial:
        """`trial` with its largest error, or with the reason to reject it."""
        probes = load_probes(probes_path, witnesses=self._engine.reads is GraphKind.ONNX)
        outputs = {name: TensorSpec(array.dtype, None) for name, array in probes[0].answer.items()}
        signature = replace(setup.signature, outputs=outputs | setup.signature.outputs)
        run = self.start(replace(setup, signature=signature))
        asked = probes * self._engine.runs_to_settle(trial.variant)
        errors: list[float] = []
        for number, probe in enumerate(asked, 1):
            try:
                errors.append(probe.error(deadlines.probing(run, probe.feed)))
            except Mismatch as mismatch:
                return trial.reject(f"its answers differ from the reference's: {mismatch}")
            except Declined as reason:
                # The reference would answer such a call. The first probe, though, is the one timed.
                if not errors or (len(errors) < _LEAST_ANSWERED and number == len(asked)):
                    return trial.reject(f"it failed on a probe: {reason}")
        stopwatch = Stopwatch(trial, run, setup.signature, probes[0], setup.threads)
        self._stopwatches[trial.variant] = stopwatch
        return replace(trial, error=max(errors), declined=len(asked) - len(errors))

    def time(self, trial: Trial) -> Trial:
        """`trial`, which has passed `verify`, with its best times after one more lap.

        It is returned as it is if another variant has crashed the subprocess since.
        """
        stopwatch = self._stopwatches.get(trial.variant)
        return stopwatch.lap(trial) if stopwatch else trial


def for_any_rows(run: Run, signature: Signature, variant: str) -> Run:
    """`run`, made to take any number of rows where the graph or the variant fixes that number."""
    step = 1 if variant == STATIC else fixed_rows(signature)
    return partial(in_chunks, run, step=step, exact=True) if step else run
