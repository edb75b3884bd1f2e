"""What one process holds for one model: its cache entries, engines, threads and batchers."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from math import inf

from hornbill.core import deadlines
from hornbill.engines.reference import ReferenceClient
from hornbill.prepare.import_export import explaining_no_engine
from hornbill.prepare.load_spec import LoadSpec
from hornbill.prepare.obtaining import obtain
from hornbill.prepare.plan import Report
from hornbill.prepare.stages import Prepared
from hornbill.process.machine import usable_cores
from hornbill.process.threads import Threads
from hornbill.runtime.batcher import Batcher
from hornbill.runtime.runner import Runner

# Enough for a long request not to hold up short ones. They mostly wait for an engine.
_THREADS = 8


class ProcessState:
    """Starts each signature's engine when it is first asked for.

    `plan` decides how the signatures run. It is asked again whenever the cache's entries have had
    to be remade, since those may have another winner.
    """

    def __init__(
        self, spec: LoadSpec, plan: Callable[[Prepared], Report], reference: ReferenceClient
    ) -> None:
        self._spec, self._plan, self._reference = spec, plan, reference
        self._held = [deadlines.until(inf, obtain, spec)]
        """The last is in use. Runners that started from earlier ones still need those."""
        self._lock = threading.Lock()
        self.runners: dict[str, Runner] = {}
        self._batchers: dict[tuple[str, asyncio.AbstractEventLoop], Batcher] = {}
        self.has_one_core = spec.engine_threads == 1
        self.threads = Threads(_THREADS)
        self.step_threads = Threads(_THREADS, cores=spec.engine_threads)
        """Steps run on these, so that a slow one never keeps a batch from its engine."""

    def prepared(self) -> Prepared:
        """The model's cache entries, which are remade if they have been deleted or damaged."""
        if not self._held[-1].is_whole():
            self._held.append(obtain(self._spec))
        return self._held[-1]

    def runner(self, name: str) -> Runner:
        if started := self.runners.get(name):  # it must not wait while another signature starts
            return started
        with self._lock:
            if name not in self.runners:
                # Whichever request is first, its deadline must not cut the start short.
                self.runners[name] = deadlines.until(inf, self._start, name)
            return self.runners[name]

    def batcher(self, name: str, loop: asyncio.AbstractEventLoop) -> Batcher:
        """The batcher of a signature whose runner has started. Call this on `loop`."""
        try:
            return self._batchers[name, loop]
        except KeyError:
            for key in list(self._batchers):
                if key[1].is_closed():
                    self._batchers.pop(key, None)
            # On one core, pictures decoded during a batch would only evict the engine's tensors.
            thread = self.step_threads.sibling(1) if usable_cores() == 1 else Threads(1)
            batcher = Batcher(self.runners[name], self.threads, thread, loop)
            self._batchers[name, loop] = batcher
            return batcher

    def _start(self, name: str) -> Runner:
        prepared = self.prepared()
        bundle, plan = prepared.bundle, self._plan(prepared).plans[name]
        setup_of, take_turns = partial(prepared.setup, name), bool(self._spec.options.threads)
        with explaining_no_engine(bundle, name, plan.trials):
            return Runner(bundle, name, plan, setup_of, self._reference, take_turns)
