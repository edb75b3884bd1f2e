"""The options of `load`. Each is also a flag of every command, made from the fields below."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hornbill.errors import OptionError

ENGINES = ("onnxruntime", "openvino", "tensorflow")


def _option(default: Any, parse: Callable[[str], Any], help: str) -> Any:
    return field(default=default, metadata={"parse": parse, "help": help})


@dataclass(frozen=True)
class Options:
    """Checked when made, so that a mistake is reported before any work starts."""

    signature: str | None = _option(
        None, str, "the signature to use by default (serving_default, or the only one)"
    )
    engine: str = _option("auto", str, f"auto, or one of {', '.join(ENGINES)}")
    threads: int | None = _option(
        None, int, "the most CPU threads for one call (the cores that this process may use)"
    )

    def __post_init__(self) -> None:
        if self.engine not in ("auto", *ENGINES):
            raise OptionError(
                f"engine must be auto or one of {', '.join(ENGINES)}; got {self.engine!r}."
            )
        if self.threads is not None and (type(self.threads) is not int or self.threads < 1):
            raise OptionError(f"threads must be a whole number from 1 up; got {self.threads!r}.")
