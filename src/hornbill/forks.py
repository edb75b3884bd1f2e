"""The fork rule: a child takes fresh locks, rebuilds its engines, and destroys nothing inherited.

A fork is noticed by comparing process ids, because uWSGI forks from C and runs no Python hooks.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

# Held while importing an engine, building one or starting a process. A fork waits for it: a child
# born in the middle would inherit locks and pipes that nobody is left to release.
gate = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=gate.acquire, after_in_parent=gate.release, after_in_child=gate.release
    )


class PerProcess(Generic[T]):
    """A value that each process makes for itself on first use.

    Inherited values are kept for ever: their destructors would wait for threads that a fork
    leaves behind, or close descriptors whose numbers the child has since reused.
    """

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}
        self._locks: dict[int, threading.Lock] = {}

    def get(self) -> T:
        pid = os.getpid()
        try:
            return self._values[pid]
        except KeyError:
            with self._locks.setdefault(pid, threading.Lock()):
                if pid not in self._values:
                    self._values[pid] = self._make()
                return self._values[pid]

    def peek(self) -> T | None:
        """This process's value, if it has made one."""
        return self._values.get(os.getpid())

    def drop(self) -> None:
        """Let go of this process's value."""
        self._values.pop(os.getpid(), None)

    # The defaults keep both functions within reach while the interpreter shuts down.
    def __del__(
        self,
        getpid: Callable[[], int] = os.getpid,
        keep: Callable[[object], object] = ctypes.pythonapi.Py_IncRef,
        wrap: Callable[[object], object] = ctypes.py_object,
    ) -> None:
        for pid, value in self._values.items():
            if pid != getpid():
                keep(wrap(value))
