"""The quantize stage: calibrate one signature in int8, and give each engine a trial on it."""

import shutil
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from hornbill import cache
from hornbill.core.bundle import Bundle
from hornbill.core.probes.probe import Probe, save_probes
from hornbill.core.rows import fixed_rows, join
from hornbill.errors import EngineError, ModelError
from hornbill.prepare.int8.agreement import Yardstick
from hornbill.prepare.int8.trials import Int8TrialRunner
from hornbill.prepare.load_spec import LoadSpec
from hornbill.prepare.plan import Trial, choose, save_trials
from hornbill.prepare.progress import progress
from hornbill.prepare.stages import Prepared, quantization_key
from hornbill.process.subprocess import Subprocess

if TYPE_CHECKING:
    from hornbill.prepare.int8.graph import Quantiser

_STEP_SECONDS = 1800
_MOST_CALIBRATING = 128


def quantize(spec: LoadSpec, in_float: Prepared) -> None:
    """Return once the cache has the int8 entry of `spec`. Raises ModelError if int8 is refused."""
    builder = Subprocess(partial(Int8Builder, spec, in_float.bundle, in_float.trials), finish=True)
    try:
        with progress(spec.name) as show:
            show("calibrating int8, and measuring its agreement with float")
            key = quantization_key(spec, in_float.entries[-1])
            builder.remote().build(cache.writable_root(), key)
    finally:
        builder.kill()  # a fork made meanwhile would keep it waiting


class Int8Builder:
    """Fills the entry. Engines run in subprocesses of their own, since they may crash."""

    def __init__(self, spec: LoadSpec, bundle: Bundle, trials: dict[str, list[Trial]]) -> None:
        assert spec.quantization
        self._spec, self._asked = spec, spec.quantization
        self._bundle, self._float_trials = bundle, trials

    def build(self, root: Path, key: str) -> None:
        with cache.filling(root, key) as entry:
            if entry is None:
                return
            bundle, every, name = self._bundle, self._float_trials, self._asked.signature
            scratch = entry / "scratch"
            scratch.mkdir()
            # Only what passed in float is tried: the samples would not show its other faults.
            proven = [trial for trial in every[name] if not (trial.rejected or trial.is_reference)]
            try:
                trials = self._run_trials(entry, scratch, proven)
            except EngineError as error:
                raise ModelError(
                    f"{self._spec.name!r} could not be quantised: {str(error)[:500]}\n"
                    "Leave precision and samples out."
                ) from error
            shutil.rmtree(scratch)
            if all(trial.rejected for trial in trials):
                raise ModelError(_refusal(self._spec.name, trials))
            # Each engine's best is kept, because making it again would need the samples.
            for trial in trials:
                if trial not in (choose(trials, trial.engine) or ()):
                    shutil.rmtree(entry / trial.folder(bundle.number(name)), ignore_errors=True)
            same = [other for other in every if bundle.number(other) == bundle.number(name)]
            save_trials(entry, every | dict.fromkeys(same, trials))

    def _run_trials(self, entry: Path, scratch: Path, proven: list[Trial]) -> list[Trial]:
        bundle, asked, threads = self._bundle, self._asked, self._spec.engine_threads
        name, samples = asked.signature, scratch / "samples.npz"
        signature, rows = bundle.manifest.signatures[name], asked.samples.rows()
        asked.check_unchanged(self._spec.name)
        calibrating = min(len(rows) // 2, _MOST_CALIBRATING)
        save_probes(samples, [Probe(row, {}, {}) for row in rows])
        feeds = [join([row] * (fixed_rows(signature) or 1)) for row in rows[:calibrating]]
        del rows

        def runner_of(engine: str) -> Subprocess[Int8TrialRunner]:
            return Subprocess(
                partial(Int8TrialRunner, engine, bundle, name, threads, samples, calibrating)
            )

        quickest = min(proven, key=lambda trial: trial.seconds or inf)
        with runner_of(quickest.engine) as process:
            want = process.remote(_STEP_SECONDS).float_answers(quickest.variant)
        make = partial(_quantiser, bundle.graph_path(name), scratch, self._spec.threads)
        with Subprocess(make) as graphs:
            quantiser = graphs.remote(_STEP_SECONDS)
            sigmoids = quantiser.sigmoids()
            yardsticks = {
                output: Yardstick(
                    output,
                    [answer[output] for answer in want[calibrating:]],
                    output in sigmoids,
                    output == asked.ranked,
                )
                for output in signature.outputs
            }
            by_bits = quantiser.quantise(feeds)
        trials = []
        for engine in dict.fromkeys(trial.engine for trial in proven):
            with runner_of(engine) as process:
                runner, bits = process.remote(_STEP_SECONDS), None
                for variant in (item.variant for item in proven if item.engine == engine):
                    trial = Trial(engine, variant)
                    try:
                        bits = bits or runner.closest(by_bits, variant, want[:calibrating])
                        trial = replace(trial, weight_bits=bits)
                        trial = runner.attempt(
                            trial, by_bits[bits], entry, yardsticks, asked.threshold
                        )
                    except EngineError as error:
                        trial = trial.reject(str(error))
                    trials.append(trial)
        return trials


def _quantiser(graph: Path, scratch: Path, threads: int) -> "Quantiser":
    from hornbill.prepare.int8.graph import Quantiser

    return Quantiser(graph, scratch, threads)


def _refusal(name: str, trials: list[Trial]) -> str:
    best = max(trials, key=lambda trial: min((a.share for a in trial.agreements), default=-1))
    return (
        f"int8 is refused for {name!r}. At best, on {best.engine}, {best.rejected}. Give samples "
        "that are like real input, or leave precision and samples out. If this is close enough, "
        "lower min_agreement (--min-agreement)."
    )
