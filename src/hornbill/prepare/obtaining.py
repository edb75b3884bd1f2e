"""Getting a load's stages from the cache, and waiting for a first load where they are missing."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from hornbill import cache
from hornbill.cache.reads import Reads
from hornbill.errors import ModelError
from hornbill.prepare import first_load, stages
from hornbill.prepare.int8.build import quantize
from hornbill.prepare.load_spec import LoadSpec
from hornbill.prepare.progress import progress
from hornbill.prepare.stages import Prepared
from hornbill.process.forks import PerProcess
from hornbill.process.machine import usable_cores
from hornbill.process.subprocess import Subprocess

# Each first load takes a TensorFlow, a core and several times the model's size in memory.
_MOST_FIRST_LOADS = 4
_POLL_SECONDS = 0.05
# A small cache may lose a new entry to another load before its owner has found it.
_ATTEMPTS = 3


def obtain(spec: LoadSpec, on_read: Callable[[], object] | None = None) -> Prepared:
    """The stages of `spec`, made from its source if the cache lacks any.

    If there is a wait for later stages, `on_read` is called in this thread once reading has ended.
    """
    find = stages.find_provisional if spec.provisional else stages.find_float
    prepared = _find_or_make(spec, partial(find, spec), partial(_run_first_load, spec, on_read))
    if not spec.quantization:
        return prepared
    find_int8 = partial(stages.find_int8, spec, prepared)
    return _find_or_make(spec, find_int8, partial(quantize, spec, prepared))


def _find_or_make(
    spec: LoadSpec, find: Callable[[], Prepared | None], make: Callable[[], None]
) -> Prepared:
    made = 0
    while not (prepared := find()):
        if made == _ATTEMPTS:
            raise ModelError(stages.LOST)
        made += _first_loads.get().run(spec, make)
    return prepared


def _run_first_load(spec: LoadSpec, on_read: Callable[[], object] | None) -> None:
    """Run a first load in its subprocess, show its progress, and pin `spec` to what it read."""
    root = cache.writable_root()
    process = Subprocess(partial(first_load.FirstLoad, spec, root), finish=True)
    outcome: Future[Reads] = Future()

    def wait() -> None:
        try:
            outcome.set_result(process.remote().build())
        except Exception as error:
            outcome.set_exception(error)
        finally:
            process.kill()  # a fork made meanwhile would keep it waiting

    waiter = threading.Thread(target=wait, name="hornbill-first-load", daemon=True)
    waiter.start()
    with progress(spec.name) as show:
        while waiter.is_alive():
            stage = ""
            with suppress(OSError):
                stage = first_load.progress_file(spec, root).read_text()
            show(stage)
            if on_read and stage in (first_load.CONVERTING, first_load.SELECTING):
                on_read()
                on_read = None
            waiter.join(_POLL_SECONDS)
    spec.pin(outcome.result())


class _FirstLoads:
    """One process's first loads: a few at a time, and one for all who want the same entries."""

    def __init__(self) -> None:
        self._room = threading.Semaphore(min(usable_cores(), _MOST_FIRST_LOADS))
        self._outcomes: dict[object, Future[BaseException | None]] = {}

    def run(self, spec: LoadSpec, make: Callable[[], None]) -> bool:
        """Call `make`, or wait for the thread that is doing the same and share its failure.

        Returns whether it called `make`. If not, the other thread may have been interrupted.
        """
        own: Future[BaseException | None] = Future()
        # Two copies of a source may have other files beside them, and so other outcomes.
        quantization = spec.quantization and spec.quantization.key
        machine = spec.engine_threads, spec.gpu
        wanted = (spec.key, *spec.paths, *machine, spec.provisional, quantization)
        if (outcome := self._outcomes.setdefault(wanted, own)) is not own:
            if failure := outcome.result():
                raise failure
            return False
        failure = None
        try:
            with self._room:
                make()
        except Exception as error:
            failure = error
            raise
        finally:
            del self._outcomes[wanted]
            own.set_result(failure)
        return True


_first_loads = PerProcess(_FirstLoads)
