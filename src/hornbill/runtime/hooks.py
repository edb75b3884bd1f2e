"""The user's `preprocess` and `postprocess`, and the modules beside them."""

import builtins
import importlib.util
import inspect
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from hornbill.errors import InputError, OptionError, for_strangers
from hornbill.forks import PerProcess

_NAMES = ("preprocess", "postprocess")


class Hooks:
    """Making one runs the file. Forks inherit the result; a pickled copy runs it at first use."""

    def __init__(self, path: Path) -> None:
        try:
            self._path, self._source = path, path.read_bytes()
        except OSError as error:
            raise OptionError(
                f"hooks must be a .py file that can be read; of {path} the system says: "
                f"{error.strerror}."
            ) from None
        self._functions: dict[str, Callable[[Any], Any]] = {}
        self._lock = PerProcess(threading.Lock)
        self.names = tuple(self.start())

    def start(self) -> dict[str, Callable[[Any], Any]]:
        if not self._functions:
            with self._lock.get():
                self._functions = self._functions or self._load()
        return self._functions

    def call(self, name: str, row: object, number: int) -> Any:
        """Raises InputError, whose cause has the traceback that its message leaves out."""
        function = self.start()[name]
        try:
            return function(row)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"The hook {name} failed on row {number}{self._account(error)}"
            ) from error

    def _load(self) -> dict[str, Callable[[Any], Any]]:
        modules = _Modules(self._path.parent)
        weakref.finalize(self, modules.forget)
        try:
            found = vars(modules.run(self._path.stem, self._path, self._source))
        except (Exception, SystemExit) as error:
            raise OptionError(
                f"hooks must be a Python file that runs; {self._path} failed{self._account(error)}"
            ) from error
        functions = {name: found[name] for name in _NAMES if name in found}
        if not functions or any(
            not callable(item) or inspect.iscoroutinefunction(item) for item in functions.values()
        ):
            raise OptionError(
                "hooks must define preprocess(row), postprocess(row) or both, as plain functions; "
                f"{self._path} does not."
            )
        return functions

    def _account(self, error: BaseException) -> str:
        """Where and why, with no path of this machine."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == str(self._path)]
        where = f", at line {lines[-1]}," if lines else ""
        why = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        why = why.replace(f"{self._path.parent}{os.sep}", "") if self._path.parent.name else why
        return f"{where} with {type(error).__name__}: {for_strangers(why[:2000]):.300}"

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_functions": {}, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=PerProcess(threading.Lock))


class _Modules:
    """The modules of one folder, as a package of their own.

    With the folder on `sys.path`, two models that each have a `tokens.py` would share the first.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._package = str(folder), f"_hornbill_hooks_{os.urandom(8).hex()}"
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._own: dict[str, bool] = {}
        self._lock = PerProcess(threading.RLock)
        root = ModuleSpec(self._package, None, is_package=True)
        root.submodule_search_locations = [self._folder]
        sys.modules[self._package] = importlib.util.module_from_spec(root)
        PathFinder.invalidate_caches()

    def run(self, name: str, path: Path, source: bytes) -> ModuleType:
        module = ModuleType(f"{self._package}.{name}")
        vars(module).update(__file__=str(path), __package__=self._package)
        return self._execute(module, source)

    def forget(self) -> None:
        for name in list(sys.modules):
            if name.startswith(self._package):
                del sys.modules[name]

    def _execute(self, module: ModuleType, source: bytes) -> ModuleType:
        sys.modules[module.__name__] = module
        vars(module)["__builtins__"] = self._builtins
        try:
            exec(compile(source, module.__file__ or "", "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[module.__name__]
            raise
        return module

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        if level:
            full = importlib.util.resolve_name("." * level + name, globals["__package__"])
        elif self._is_own(top):
            full = f"{self._package}.{name}"
        else:
            return builtins.__import__(name, globals, locals, fromlist)
        with self._lock.get():
            if (module := self._module(full)) is None:
                raise ModuleNotFoundError(f"No module named {name!r}", name=name)
            for item in fromlist or ():
                if not hasattr(module, item):
                    self._module(f"{full}.{item}")
        return module if fromlist else sys.modules[f"{self._package}.{top}"]

    def _is_own(self, name: str) -> bool:
        """As for a script, a file beside the hooks comes first, and a bare folder last."""
        if name not in self._own:
            spec = PathFinder.find_spec(name, [self._folder])
            if spec and spec.origin:
                self._own[name] = spec.origin.endswith(".py")
            else:
                self._own[name] = bool(spec) and not importlib.util.find_spec(name)
        return self._own[name]

    def _module(self, name: str) -> ModuleType | None:
        if name in sys.modules:
            return sys.modules[name]
        above, _, last = name.rpartition(".")
        parent = self._module(above)
        if not (spec := PathFinder.find_spec(name, list(getattr(parent, "__path__", [])))):
            return None
        source = Path(spec.origin).read_bytes() if spec.origin else b""
        module = self._execute(importlib.util.module_from_spec(spec), source)
        setattr(parent, last, module)
        return module
