"""The first load of a source: read it, study it, race the engines, and fill a cache entry.

It runs in a worker that finishes even if its caller does not. Otherwise a server that kills slow
starters, as gunicorn does after 30 s, would begin a large model again for ever.
"""

from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Thread

from hornbill.bundle import Bundle
from hornbill.engines import FAST
from hornbill.errors import EngineError, ModelError
from hornbill.rows import fixed_rows, in_chunks
from hornbill.runtime import cache
from hornbill.runtime.plan import Trial, save_trials
from hornbill.runtime.progress import progress
from hornbill.runtime.race import Run, race, timed
from hornbill.runtime.recipe import Recipe
from hornbill.worker import Worker, WorkerLost

_STEP_SECONDS = 1800


def fill(recipe: Recipe) -> None:
    """Return once the cache has an entry for `recipe`, showing progress meanwhile."""
    root = cache.writable_root()
    builder = Worker("hornbill.runtime.first_load:Builder", recipe, root, finish=True)
    outcome: Future[None] = Future()

    def wait() -> None:
        try:
            outcome.set_result(builder.call("build"))
        except Exception as error:
            outcome.set_exception(error)
        finally:
            builder.kill()  # a fork made meanwhile would keep it waiting

    waiter = Thread(target=wait, name="hornbill-first-load", daemon=True)
    waiter.start()
    with progress(recipe.source.name) as show:
        while waiter.is_alive():
            with suppress(OSError):
                show(cache.stage_file(root, recipe.key).read_text())
            waiter.join(0.1)
    outcome.result()


class Builder:
    """The worker's side of `fill`. It imports no engine, so no engine's crash can stop it."""

    def __init__(self, recipe: Recipe, root: Path) -> None:
        self._recipe, self._root = recipe, root

    def build(self) -> None:
        with cache.filling(self._root, self._recipe.key) as entry:
            if entry is None:
                return
            bundle, threads = Bundle(entry / "bundle"), self._recipe.threads
            with Worker("hornbill.tf.bundler:Bundler", bundle.folder, threads) as bundler:
                self._write_bundle(bundler, bundle)
                self._say("timing tensorflow")
                names = list(bundle.manifest.signatures)
                last = {name: _tensorflow_trial(bundler, bundle, name) for name in names}
            trials: dict[str, list[Trial]] = {name: [] for name in names}
            for engine in FAST:
                self._say(f"verifying and timing {engine}")
                for name in names:
                    trials[name] += race(bundle, entry, name, engine, threads)
            save_trials(entry, {name: [*trials[name], last[name]] for name in names})

    def _write_bundle(self, bundler: Worker, bundle: Bundle) -> None:
        source = self._recipe.source
        self._say("reading it with TensorFlow")
        try:
            bundler.call("read", self._recipe.found, self._recipe.options, timeout=_STEP_SECONDS)
        except EngineError as error:
            raise ModelError(
                f"{source.name} should be a whole Keras or TensorFlow model, but reading it failed "
                f"with {error}\nCheck that the library that saved it can open it."
            ) from error
        self._recipe.check_unchanged()
        self._say("probing and converting it")
        manifest = bundle.manifest
        for name in manifest.signatures:
            try:
                signature, facts = bundler.call("study", name, True, timeout=_STEP_SECONDS)
            except WorkerLost:
                signature, facts = bundler.call("study", name, False, timeout=_STEP_SECONDS)
                facts = replace(facts, unconverted="the converter crashed or hung")
            manifest.signatures[name], manifest.facts[name] = signature, facts
        bundle.write_manifest(manifest)

    def _say(self, stage: str) -> None:
        cache.stage_file(self._root, self._recipe.key).write_text(stage)


def _tensorflow_trial(bundler: Worker, bundle: Bundle, name: str) -> Trial:
    """Timed across the connection, as it would be used."""
    trial, signature = Trial("tensorflow", error=0.0), bundle.manifest.signatures[name]
    run: Run = partial(bundler.call, "run", name)
    if step := fixed_rows(signature):
        run = partial(in_chunks, run, step=step, exact=True)
    probes = bundle.probes(name, most=1)
    return timed(trial, run, signature, probes[0]) if probes else trial
