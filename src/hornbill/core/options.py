"""The options of `load`. Steps declare further ones in their own files, with `option`."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from enum import Enum, auto
from pathlib import Path
from typing import Any

from hornbill.errors import OptionError
from hornbill.redaction import shown

MIN_AGREEMENT = 0.95


class Text(Enum):
    """What text in an option's value stands for. A `.toml` file is read by this."""

    VALUE = auto()
    """Itself: a name or a choice."""
    PATH = auto()
    """The path of data, if it is the whole value. In a list or a table it stands for itself."""
    FILES = auto()
    """The path of data, or a list of such paths. The value may be nothing else."""
    PATHS = auto()
    """As for `PATH`, and so is each value in a table."""
    CODE = auto()
    """The path of a Python file, which `:name` may follow."""


def option(
    default: Any,
    help: str,
    parse: Callable[[str], Any] | None = str,
    check: Callable[[str, Any], Any] | None = None,
    bundled: bool = True,
    *,
    read: Callable[[Any], Any] | None = None,
    saved: bool = True,
    text: Text | None = None,
) -> Any:
    """Declare a dataclass field as an option of `load`, and as a flag of every command.

    `parse` reads the flag's text, and is None for a switch. `check(name, value)` returns the value
    to keep or raises OptionError, and reads no file. An option of `Options` is `bundled` if it
    changes what a first load makes. For a step's option, `read` turns the checked value, such as a
    path, into plain data that `check` accepts too, and `saved` says whether exports keep that data.
    Without `text`, any value but a number or a switch is taken to be as dangerous as code.
    """
    metadata = {"help": help, "parse": parse, "check": check, "bundled": bundled, "text": text}
    return field(default=default, metadata=metadata | {"read": read, "saved": saved})


def check_path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise OptionError(f"{name} must be a path; got a {type(value).__name__}.")
    if name != "weights" and isinstance(value, str) and re.match(r"[\w+.-]{2,}://", value):
        raise OptionError(f"{name} must be a path; got the URL {shown(value)}. Download it first.")
    return Path(value).expanduser().absolute()


class _Pickled(bytes):
    """The caller's own objects. Only a subprocess may unpickle them, and so import Keras."""


def _code(name: str, value: object) -> Path | bytes | None:
    if isinstance(value, Mapping):
        return _pickled(name, dict(value)) if value else None
    return value if isinstance(value, _Pickled) else check_path(name, value)


def _builder(name: str, value: object) -> str | bytes:
    """A function in pickled form, or `file:name` with the file's path made absolute."""
    if callable(value) or isinstance(value, _Pickled):
        return _pickled(name, value) if callable(value) else value
    text = os.fspath(value) if isinstance(value, str | os.PathLike) else ""
    if not (parts := re.fullmatch(r"(.+):([^\W\d][\w.]*)", text)):
        raise OptionError(
            f'{name} must be a function, or a file and a function in it, as in "model.py:make"; '
            f"got {shown(text) or type(value).__name__!r:.200}."
        )
    return f"{check_path(name, parts[1])}:{parts[2]}"


def _pickled(name: str, value: object) -> bytes:
    import cloudpickle

    try:
        return _Pickled(cloudpickle.dumps(value))
    except Exception as error:
        raise OptionError(
            f"{name} must be sent to a worker process, and pickling it failed with {error!r}. "
            "Put the objects in a .py file, and pass its path."
        ) from error


def _names(name: str, value: object) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not (isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)):
        raise OptionError(f"{name} must be a name or a list of names; got {value!r:.80}.")
    return tuple(dict.fromkeys(item.removesuffix(":0") for item in names))


def _commas(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def check_count(name: str, value: object) -> int:
    if type(value) is not int or value < 1:
        raise OptionError(f"{name} must be a whole number from 1 up; got {value!r}.")
    return value


def _share(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0.5 < value <= 1:
        raise OptionError(f"{name} must be above 0.5 and at most 1, as in 0.9; got {value!r:.80}.")
    return float(value)


def _samples(name: str, value: object) -> object:
    if not isinstance(value, str | os.PathLike):
        return value
    if not (path := check_path(name, value)).exists():
        raise OptionError(f"{name} must be a file or a folder; there is none at {path}.")
    return path


def _switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise OptionError(f"{name} must be True or False; got {value!r}.")
    return value


def _device(name: str, value: object) -> str:
    match = re.fullmatch(r"/?(?:device:)?(?:cpu(?::0)?|(gpu|cuda)(?::(\d+))?)", str(value).lower())
    if not match:
        raise OptionError(f"{name} must be cpu, gpu, or gpu:N as in gpu:1; got {value!r:.80}.")
    return f"gpu:{int(match[2] or 0)}" if match[1] else "cpu"


def one_of(*choices: str) -> Callable[[str, object], object]:
    def check(name: str, value: object) -> object:
        if value not in choices:
            raise OptionError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")
        return value

    return check


@dataclass(frozen=True)
class Options:
    """The options of one load. They are checked here, so a mistake is reported before any work."""

    weights: Path | None = option(
        None,
        "the weights for a JSON or YAML architecture, or a graph's checkpoint",
        check=check_path,
        text=Text.PATH,
    )
    custom_objects: Path | bytes | None = option(
        None,
        "a .py file that defines the model's own layers and functions",
        check=_code,
        text=Text.CODE,
    )
    build: str | bytes | None = option(
        None,
        "the code that builds the model, as in model.py:make, where the source holds only weights",
        check=_builder,
        text=Text.CODE,
    )
    signature: str | None = option(
        None,
        "the signature to use by default (serving_default, or the only one)",
        bundled=False,
        text=Text.VALUE,
    )
    inputs: tuple[str, ...] | None = option(
        None, "the tensors or layers to feed, with commas between", _commas, _names, text=Text.VALUE
    )
    outputs: tuple[str, ...] | None = option(
        None,
        "the tensors or layers to answer with, with commas between",
        _commas,
        _names,
        text=Text.VALUE,
    )
    tags: tuple[str, ...] | None = option(
        None,
        "the tags of the SavedModel's graph to open, with commas between",
        _commas,
        _names,
        text=Text.VALUE,
    )
    steps: dict[str, Any] = field(default_factory=dict, metadata={"check": None, "bundled": False})
    """The steps' options that were given. `steps.registry.parse_options` checks them."""
    dropout: bool = option(False, "keep dropout on, to sample a Keras model", None, _switch)
    explicit_state: bool = option(
        False, "make the state of stateful Keras layers inputs and outputs", None, _switch
    )
    engine: str = option(
        "auto",
        "auto, or the name of the engine to use",
        bundled=False,
        text=Text.VALUE,
    )
    precision: str = option(
        "float",
        "float, or int8: quicker and less exact, calibrated and measured on samples",
        check=one_of("float", "int8"),
        bundled=False,
        text=Text.VALUE,
    )
    samples: object = option(
        None,
        "pictures or .npy and .npz files of real input, to verify the engines or calibrate int8",
        str,
        _samples,
        False,
        text=Text.FILES,
    )
    min_agreement: float | None = option(
        None, f"for int8: the least agreement with float ({MIN_AGREEMENT})", float, _share, False
    )
    device: str = option(
        "cpu", "cpu, or gpu:N for that GPU alone", check=_device, bundled=False, text=Text.VALUE
    )
    gpu_memory_mb: int | None = option(
        None, "the most GPU memory to take (it grows on demand)", int, check_count, bundled=False
    )
    threads: int | None = option(
        None,
        "the most CPU threads for the model (the usable cores; a server's workers divide them)",
        int,
        check_count,
        bundled=False,
    )
    trust: bool = option(
        False, "let the file run code and reach other files; only for your own", None, _switch
    )

    def __post_init__(self) -> None:
        for item in fields(self):
            value, check = getattr(self, item.name), item.metadata["check"]
            if check and value is not item.default:
                object.__setattr__(self, item.name, check(item.name, value))
        if self.gpu_memory_mb and self.device == "cpu":
            raise OptionError('gpu_memory_mb caps a GPU, but device is cpu. Add device="gpu".')
        if self.build and (self.weights or self.custom_objects):
            raise OptionError(
                "build makes the whole model, so it takes neither weights nor custom_objects. "
                'Give the weights as the source: load("weights.h5", build="model.py:make").'
            )
        self._check_precision()

    def _check_precision(self) -> None:
        if self.precision != "int8":
            if self.min_agreement:
                raise OptionError(
                    "min_agreement is for int8, but precision is float. "
                    'Add precision="int8" (--precision int8), or leave it out.'
                )
        elif self.samples is None:
            raise OptionError(
                "int8 is calibrated and measured on real input, and got none. "
                "Add samples (--samples): a folder of pictures, or .npy or .npz files."
            )
        elif self.device != "cpu" or self.engine in ("tensorflow", "litert"):
            raise OptionError(
                "int8 runs on the CPU, on onnxruntime or openvino; got "
                f"device={self.device!r} and engine={self.engine!r}. Leave those two out."
            )

    @property
    def script(self) -> Path | None:
        """The file of the user's own code that reading runs, if there is one."""
        if isinstance(self.build, str):
            return Path(self.build.rpartition(":")[0])
        return self.custom_objects if isinstance(self.custom_objects, Path) else None

    def bundled(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata["bundled"]}
