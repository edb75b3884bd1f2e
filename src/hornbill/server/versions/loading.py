"""Loads one version's files into a `Servable` that is started and warmed up."""

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import Any

from hornbill.cache.reads import Reads
from hornbill.core.bundle import Bundle
from hornbill.runtime import Model, internals
from hornbill.runtime.loading import load_path, warn_of_unused_labels
from hornbill.server.service.catalog import Servable
from hornbill.server.versions import warmup
from hornbill.server.versions.config import ReloadConfig
from hornbill.steps.stored import own_steps
from hornbill.steps.targets import followed


class VersionLoad:
    """Loads one version on a thread of its own.

    With `early`, a first load also makes a provisional Servable, which answers on TensorFlow while
    the model is converted.
    """

    def __init__(
        self,
        name: str,
        version: int,
        location: str,
        options: dict[str, Any],
        settings: ReloadConfig,
        early: bool,
        named: bool,
    ) -> None:
        self._name, self._version, self._named = name, version, named
        self._options, self._settings = options, settings
        # A queue forgets what is taken from it, so this object keeps no provisional model open.
        self._provisional: SimpleQueue[Servable | None] = SimpleQueue()
        self._final: Future[Servable] = Future()
        load = partial(self._run, location, early)
        threading.Thread(target=load, name=f"load {name}", daemon=True).start()

    def first(self) -> Servable:
        """Wait for the first Servable, which may be provisional. Call this only once.

        Its signatures have started and its warm-up is done. Its model is closed when the last
        reference to the Servable is dropped. Raises the load's error if there is no Servable.
        """
        return self._provisional.get() or self._final.result()

    def when_finished(self, callback: Callable[["Future[Servable]"], object]) -> None:
        """Call `callback` when the load ends, with a future of the final Servable or the error."""
        self._final.add_done_callback(callback)

    def _run(self, location: str, early: bool) -> None:
        try:
            self._final.set_result(self._load(location, early))
        except Exception as error:
            self._final.set_exception(error)
        self._provisional.put(None)

    def _load(self, location: str, early: bool) -> Servable:
        with followed(location, self._options, self._named, keep=False) as target:
            path, options, settings = target.path, target.options, self._settings
            records = path / warmup.RECORDS
            # An export's warm-up records are for its signatures, which the options `inputs` and
            # `outputs` replace.
            is_cut = options.get("inputs") or options.get("outputs")
            replaced = is_cut and Bundle(path).extra.is_dir()
            wanted = settings.warmup and records.is_file() and not replaced
            logs = warmup.read(records) if wanted else []
            lite = path / "model.tflite"
            # An export's steps and a .toml file's options are not meant for the .tflite file.
            if (
                settings.prefer_tflite
                and lite.is_file()
                and not (target.files or own_steps(path).has)
            ):
                target = replace(target, path=lite)

            def offer(provisional: Model) -> None:
                self._provisional.put(self._warmed_up(provisional, logs, options))

            model = load_path(target, offer if early else None, settings.workers)
        warn_of_unused_labels(model)
        return self._warmed_up(model, logs, options)

    def _warmed_up(self, model: Model, logs: list[Any], options: dict[str, Any]) -> Servable:
        servable = Servable(self._name, self._version, model)
        try:
            model.start()
            logs = warmup.still_fitting(logs, model, options)
            warmup.replay(logs, servable, self._settings.warmup_iterations)
        except BaseException:
            model.close()
            raise
        weakref.finalize(servable, model.close).atexit = False
        return servable


def reads_of(servable: Servable) -> Reads:
    """The files and variables that reading a version used, beyond the model's own files."""
    assert isinstance(servable.model, Model)
    return internals.spec_of(servable.model).reads or Reads()
