"""The interface of a step. docs/contributing/extending.md shows how to add one."""

import json
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, asdict, dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from hornbill.core.probes.probe import Probe
from hornbill.core.signature import StepSignature
from hornbill.errors import OptionError
from hornbill.steps.pipeline import StepPipeline

_log = logging.getLogger("hornbill")


class Quantisation(NamedTuple):
    """How a quantised tensor encodes real values: an integer `q` stands for `step * (q - zero)`."""

    step: float
    zero: int


class StepContext(NamedTuple):
    """What a step may need to know beyond the default signature's types and shapes."""

    probes: Callable[[], list[Probe]]
    quantised_inputs: dict[str, Quantisation]
    quantised_outputs: dict[str, Quantisation]
    steps: Sequence["Step"] = ()
    """All of the steps that are on."""

    def option(self, name: str) -> Any:
        """The value of another step's option, or None if that step is off."""
        return next((getattr(step, name) for step in self.steps if name in vars(step)), None)


@dataclass(frozen=True)
class Step(ABC):
    """One kind of work around a model, such as decoding pictures, with its settings.

    A subclass is a frozen dataclass whose fields are made with `core.options.option`. Each field
    becomes an option of `load`, a flag of every command, an attribute of `Model.settings` and a
    saved setting of exports. The first defaults to None, and giving it turns the step on.
    """

    adds: ClassVar[StepSignature | None] = None
    """The name and inputs of the signature that this step gives a model, if it gives one."""
    missing: ClassVar[str] = ""
    """The error for a caller who asks for that signature while the step is off."""
    runs_code: ClassVar[bool] = False
    """Whether the step runs the user's code, so that an export with it loads only with `trust`."""

    @abstractmethod
    def wrap(self, pipelines: list[StepPipeline], context: StepContext) -> list[StepPipeline]:
        """Return `pipelines` with this step in them. Raises OptionError if it does not fit.

        The first is the default signature's. The others are those of signatures with the same
        inputs and outputs, and those that earlier steps have added.
        """

    @classmethod
    def main_option(cls) -> str:
        """The name of the option that turns the step on."""
        return fields(cls)[0].name

    @property
    def is_on(self) -> bool:
        return getattr(self, self.main_option()) is not None

    @classmethod
    def names(cls) -> tuple[str, ...]:
        """What the step, or each of its parts, is called in `drop_steps` and in messages."""
        return (cls.main_option(),)

    @classmethod
    def names_in(cls, values: Mapping[str, Any], folder: Path | None = None) -> frozenset[str]:
        """Those of `names` that these options turn on. It runs no user's code.

        `folder` is given for values that come from an export, as in `restore`.
        """
        return frozenset(() if values.get(cls.main_option()) is None else cls.names())

    def save(self, folder: Path) -> tuple[dict[str, Any], list[str]]:
        """Return the options as plain data, and the names of any files written under `folder`."""
        return asdict(self), []

    @classmethod
    def restore(cls, option: Field[Any], value: Any, folder: Path) -> Any:
        """Return an option's value from what `save` made of it. Raises OptionError or TypeError."""
        checked = check(option, value)
        # An export is data from a stranger, so it must not make us read a file that it names.
        if not isinstance(checked, Path):
            restored = read(option, checked)
            if json.loads(json.dumps(restored)) == value:
                return restored
        raise OptionError(f"{option.name} does not hold what an export writes.")

    def check_export(self, folder: Path, files: list[str]) -> None:
        """Warn of what TF Serving will do differently. Raises OptionError to refuse the export.

        It is called after `save`, with the same folder and the files that `save` wrote.
        """
        _log.warning(
            "Only Hornbill applies %s. In TF Serving, the model's signatures take and give its "
            "own tensors.",
            self.main_option(),
        )


def check(option: Field[Any], value: Any) -> Any:
    """Apply the option's `check`, if it has one."""
    return option.metadata["check"](option.name, value) if option.metadata["check"] else value


def read(option: Field[Any], checked: Any) -> Any:
    """Apply the option's `read`, if it has one."""
    return option.metadata["read"](checked) if option.metadata["read"] else checked
