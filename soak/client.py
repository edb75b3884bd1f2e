"""One client: good requests, bad ones and abandoned ones, with every reply judged."""

import time
from collections import Counter
from threading import Thread

import numpy as np

from soak import models
from soak.verdict import Loss
from soak.wires import Cut, Hung, Refused

_SHARES = {models.FAST: 0.35, models.TEXT: 0.25, models.HEAVY: 0.2, models.SPARED: 0.2}
_BAD, _ABANDONED = 0.1, 0.02
# Otherwise every connection would end up in the one worker that is never killed.
_RECONNECT = 0.02


class Client(Thread):
    """`server` says which versions may answer. `pause` is the least time between requests."""

    def __init__(self, seed, wire, server, pause, stop):
        super().__init__(daemon=True)
        self._random, self._make_wire = np.random.default_rng(seed), wire
        self._server, self._pause, self._done = server, pause, stop
        self.counts, self.losses, self.problems, self.slowest = Counter(), [], [], 0.0

    def run(self):
        self._wire = self._make_wire(self._server.ports)
        started = previous = time.monotonic()
        while not self._done.wait(started + self._pause - time.monotonic()):
            started = time.monotonic()
            try:
                outcome = self._act()
            except Cut:
                outcome = "cut"
                self.losses.append(Loss(self._wire.transport, previous, time.monotonic()))
            except Hung:
                outcome = "hung"
            except Exception as error:
                outcome = self._note("failed", repr(error))
            self.counts[outcome] += 1
            self.slowest = max(self.slowest, time.monotonic() - started)
            previous = previous if outcome == "abandoned" else started
            if self._random.random() < _RECONNECT:
                self._wire.close()
                self._wire = self._make_wire(self._server.ports)
        self._wire.close()

    def _act(self):
        random, wire = self._random, self._wire
        name = str(random.choice(list(_SHARES), p=list(_SHARES.values())))
        x = models.some_rows(name, random)
        if (roll := random.random()) < _ABANDONED:
            wire.abandon(name, self._encode(name, x), random)
            return "abandoned"
        return self._ask_badly(name, x) if roll < _ABANDONED + _BAD else self._ask(name, x)

    def _ask(self, name, x):
        oldest = self._server.available[name]
        y, told = self._wire.send(name, self._encode(name, x))
        possible = range(oldest, self._server.published[name] + 1)
        if any(models.is_right(name, v, x, y) for v in possible if told in (None, v)):
            return "right"
        return self._note("wrong", f"{name}, version {told} of {possible}: {x} gave {y}")

    def _ask_badly(self, name, x):
        bodies = [
            self._encode(name, x)[:-3],
            self._wire.encode(name, "other", x),
            b"\xff" + self._random.bytes(100),
        ]
        # Only TensorFlow can refuse a graph a shape, so the fast model would start a third worker.
        if name in models.ON_TENSORFLOW:
            bodies.append(self._encode(name, x[:, 1:]))
        if name == models.TEXT:
            bodies.append(self._encode(name, np.ones(len(x), "f4")))
        body = bodies[self._random.integers(len(bodies))]
        try:
            self._wire.send(name, body)
        except Refused as error:
            leaks = ("Traceback", "site-packages", str(self._server.folder))
            if any(leak in str(error) for leak in leaks):
                return self._note("wrong", f"a refusal says too much: {error}")
            return "refused"
        return self._note("wrong", f"{body!r} was answered")

    def _encode(self, name, x):
        return self._wire.encode(name, models.input_name(name), x)

    def _note(self, outcome, what):
        if len(self.problems) < 3:
            self.problems.append(f"{type(self._wire).__name__}: {what}")
        return outcome
