"""The select stage: a trial for each variant of each engine, on this machine."""

import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from itertools import chain, zip_longest
from math import inf
from pathlib import Path
from typing import Self

from hornbill.cache.disk import require_room
from hornbill.core.bundle import Bundle, GraphKind
from hornbill.engines.base import REFERENCE, XLA, Engine
from hornbill.engines.reference import ReferenceEngine
from hornbill.engines.registry import engines_for
from hornbill.errors import EngineError, InputError
from hornbill.prepare.plan import Trial, choose
from hornbill.prepare.timing import LAPS
from hornbill.prepare.trials import TRIAL_SECONDS, TrialRunner, setup_for
from hornbill.process.gpu import Gpu
from hornbill.process.subprocess import Subprocess

# An engine's files are at most this many times the size of the model.
_PACKED_GROWTH = 2
# Above this size, only one engine holds the model at a time.
_LARGE_BYTES = 64 << 20


class EngineSelector:
    """Runs the trials of every engine that may run a model of one `kind`.

    Each engine has a subprocess. These start at once, and import their libraries while the caller
    reads and converts. Engines are verified side by side, but each is timed while the others idle.
    """

    def __init__(self, kind: GraphKind, threads: int, gpu: Gpu | None) -> None:
        self._engines, self._threads, self._gpu = engines_for(kind), threads, gpu
        self._runners = {engine.name: _runner(engine.name) for engine in self._engines}
        self._pool = ThreadPoolExecutor()
        self._imports = [
            self._pool.submit(self._runners[engine.name].remote(TRIAL_SECONDS).import_library)
            for engine in self._engines
            if not isinstance(engine, ReferenceEngine) and (engine.runs_on_gpu or not gpu)
        ]

    def settle(self) -> None:
        """Wait until the subprocesses are idle. An import that failed fails again in its trial."""
        wait(self._imports)

    def select(
        self, bundle: Bundle, entry: Path, baseline: dict[str, list[Trial]], is_fresh: bool
    ) -> dict[str, list[Trial]]:
        """Each signature's trials, the reference's last. Passing variants leave files in `entry`.

        `baseline` has the reference's trials from the convert stage. Unless those are fresh, they
        may come from another processor or thread count. Starting TensorFlow takes seconds, so it is
        timed again only if its old time would win.
        """
        self.settle()
        trials = {}
        for name in bundle.manifest.distinct:
            others, [reference] = self._others(bundle, name, entry), baseline[name]
            times = [trial.seconds for trial in others if trial.seconds]
            would_win = bool(times) and (reference.seconds or inf) < min(times)
            if (self._gpu or (would_win and not is_fresh)) and bundle.probes_path(name).exists():
                [reference] = self._run([[Trial(reference.engine, REFERENCE)]], bundle, name, entry)
            # The reference is the last resort, so it is never rejected.
            trials[name] = [*others, replace(reference, rejected=None, caveat=reference.rejected)]
        return _with_xla_for_all_or_none(trials)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()
        for runner in self._runners.values():
            runner.close()

    def _others(self, bundle: Bundle, name: str, entry: Path) -> list[Trial]:
        """The trials of every variant but the reference, in the registry's order."""
        signature = bundle.manifest.signatures[name]
        done: list[Trial] = []
        queues = []
        for engine in self._engines:
            variants = [item for item in engine.variants(signature, self._gpu) if item != REFERENCE]
            if why := self._obstacle(engine, bundle, name):
                done += [Trial(engine.name, variant, rejected=why) for variant in variants[:1]]
            else:
                queues.append([Trial(engine.name, variant) for variant in variants])
        if self._one_at_a_time(bundle):
            for trial in chain(*queues):
                done += self._run([[trial]], bundle, name, entry)
        else:
            rounds = [list(filter(None, trials)) for trials in zip_longest(*queues)]
            done += self._run(rounds, bundle, name, entry)
        return sorted(done, key=lambda trial: list(self._runners).index(trial.engine))

    def _obstacle(self, engine: Engine, bundle: Bundle, name: str) -> str | None:
        facts = bundle.manifest.facts[name]
        if self._gpu and not engine.runs_on_gpu:
            return "it runs on the CPU only"
        if engine.reads is GraphKind.SAVED_MODEL:
            return None if facts.provable else "no probe can show that its answers are right"
        return facts.unconverted

    def _one_at_a_time(self, bundle: Bundle) -> bool:
        return bundle.size > _LARGE_BYTES or bool(self._gpu)

    def _run(
        self, rounds: list[list[Trial]], bundle: Bundle, name: str, entry: Path
    ) -> list[Trial]:
        """Verify each round's trials, of different engines, side by side. Time those that pass.

        They take their laps in turn, so that a busy second on the machine does not decide.
        """

        def verify(trial: Trial) -> Trial:
            setup = setup_for(trial, bundle, name, entry, self._threads, self._gpu)
            probes = bundle.probes_path(name)
            return self._ask(trial, lambda runner: runner.verify(trial, setup, probes))

        def time(trial: Trial) -> Trial:
            return trial if trial.rejected else self._ask(trial, lambda runner: runner.time(trial))

        finished: list[Trial] = []
        for trials in rounds:
            verified = list(self._pool.map(verify, trials))
            if any(trial.rejected for trial in verified):
                # A full disk is no fact about the engine, and must not be cached as one.
                require_room(entry, _PACKED_GROWTH * bundle.size * len(trials))
            finished += map(time, verified)
        for _ in range(LAPS - 1):
            finished = list(map(time, finished))
        if self._one_at_a_time(bundle):  # only the end of a process frees all of the model
            for trial in finished:
                self._runners[trial.engine].kill()
                self._runners[trial.engine] = _runner(trial.engine)
        return finished

    def _ask(self, trial: Trial, call: Callable[[TrialRunner], Trial]) -> Trial:
        try:
            return call(self._runners[trial.engine].remote(TRIAL_SECONDS))
        except (EngineError, InputError) as error:
            return trial.reject(str(error))


def keep_chosen(bundle: Bundle, entry: Path, trials: dict[str, list[Trial]], engine: str) -> None:
    """Remove from `entry` the files of every variant that the option `engine` would not choose."""
    for name, tried in trials.items():
        for trial in set(tried) - set(choose(tried, engine) or ()):
            shutil.rmtree(entry / trial.folder(bundle.number(name)), ignore_errors=True)


def _runner(engine: str) -> Subprocess[TrialRunner]:
    return Subprocess(partial(TrialRunner, engine))


def _with_xla_for_all_or_none(trials: dict[str, list[Trial]]) -> dict[str, list[Trial]]:
    """One TensorFlow session runs all of a model's signatures, so XLA must pass for each."""
    every = (trial for tried in trials.values() for trial in tried)
    why = next((trial.rejected for trial in every if trial.variant == XLA and trial.rejected), None)
    return {
        name: [trial.reject(why) if why and trial.variant == XLA else trial for trial in tried]
        for name, tried in trials.items()
    }
