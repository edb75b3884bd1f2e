"""Every step and its options. docs/contributing/extending.md shows how to add one."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any

from hornbill.core.options import Options
from hornbill.errors import OptionError
from hornbill.steps.base import Step, check

# In order from the model outwards: each step wraps what those above it have made.
_CLASSES = [
    "hornbill.steps.image.step:ImageStep",
    "hornbill.steps.text.step:TextStep",
    "hornbill.steps.table.step:TableStep",
    "hornbill.steps.table.output:OutputScalerStep",
    "hornbill.steps.labels.step:LabelsStep",
    "hornbill.steps.hooks.step:HooksStep",
]
STEPS: list[type[Step]] = list(map(resolve_name, _CLASSES))

STEP_NAMES = tuple(name for step in STEPS for name in step.names())
"""The names that `drop_steps` takes."""
ADDED_BY = {step.adds.name: step for step in STEPS if step.adds}
"""The steps that add a signature, by the name of that signature."""
STEP_OPTIONS = {option.name: option for step in STEPS for option in fields(step)}
SAVED_OPTIONS = [name for name, option in STEP_OPTIONS.items() if option.metadata["saved"]]
LOAD_OPTIONS = {
    option.name: option
    for own in fields(Options)
    for option in (STEP_OPTIONS.values() if own.name == "steps" else [own])
}
"""Every option of `load`: those of `Options`, and the steps'."""


def parse_options(given: Mapping[str, Any]) -> Options:
    """Check the keywords of `load`. None leaves a step's option to an export or to its default."""
    require_known(given)
    steps = {
        name: check(option, given[name])
        for name, option in STEP_OPTIONS.items()
        if given.get(name) is not None
    }
    return Options(steps=steps, **{name: given[name] for name in given.keys() - STEP_OPTIONS})


def require_known(names: Iterable[str]) -> None:
    """Raises OptionError, which lists the options of `load`, for a name that is not one."""
    if unknown := set(names) - LOAD_OPTIONS.keys():
        known = ", ".join(LOAD_OPTIONS)
        raise OptionError(f"load takes the options {known}; got {min(unknown)!r}.")
