"""`hornbill.export`: writing a model's next version.

The package is not called `export`, since importing it would then replace the function.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from hornbill.core.bundle import GraphKind
from hornbill.errors import ModelError, OptionError
from hornbill.exporting import keras_file, lite, names, onnx_file, saved_model, versions
from hornbill.runtime import Model, internals, load
from hornbill.runtime.loading import load_quietly
from hornbill.steps.continuity import listed
from hornbill.steps.preprocessing import Preprocessing
from hornbill.steps.registry import SAVED_OPTIONS, STEP_NAMES, parse_options
from hornbill.steps.stored import OwnSteps, steps_of

__all__ = ["export"]

FORMATS = ("savedmodel", *versions.FILE_FORMATS)


def export(
    source: str | os.PathLike[str] | object,
    dest: str | os.PathLike[str],
    *,
    format: str = "savedmodel",
    rename: Mapping[str, str] | None = None,
    signature_names: str | Sequence[str] = (),
    for_tensorflow: str | None = None,
    drop_steps: str | Sequence[str] = (),
    **options: Any,
) -> Path:
    """Write a model as the next version folder in `dest`, and return the path that was written.

    ```python
    hornbill.export("model.h5", "models/pets", image_scale="0..1", labels="labels.txt")
    hornbill.export("old.h5", "new.keras", format="keras")
    ```

    `source` is a `Model`, or anything that `load` opens with `options`. The export appears only
    once it has been seen to answer as `source` does.

    - `format` is `"savedmodel"`, `"onnx"`, `"tflite"` or `"keras"`. For ONNX and TFLite, `dest` may
      also be the file to write. `"keras"` upgrades a Keras file of any age to Keras 3, and `dest`
      is the new `.keras` file.
    - `rename` maps the names of inputs and outputs to new ones.
    - `signature_names` are further names for the default signature.
    - `for_tensorflow`, such as `"2.8"`, refuses a model that needs what that release lacks.
    - `drop_steps`, such as `["labels"]`, names the steps of earlier versions that this one is meant
      to lack. It must have all their other steps.

    Raises `ModelError`, `OptionError` or `OSError`, and then adds nothing to `dest`.
    """
    aliases = [signature_names] if isinstance(signature_names, str) else list(signature_names)
    _check(format, aliases, for_tensorflow)
    _require_float(source, options)
    dropped = _step_names(drop_steps)
    target = versions.destination(dest, format)
    if format == "keras":
        if rename or dropped:
            raise OptionError(
                "An upgrade keeps the model's names and has no versions; got "
                f"{'rename' if rename else 'drop_steps'}. Leave that out."
            )
        return keras_file.export(source, target, options)
    with ExitStack() as held:
        if isinstance(source, Model):
            model, settings = source, _overridden(source.settings, options)
        else:
            # An ONNX or TFLite export hands its labels to the user's app, whatever its steps.
            opener = load if format == "savedmodel" else load_quietly
            model = held.enter_context(opener(source, **options))
            settings = model.settings
            _require_float(model, {})  # a .toml file may have asked for int8
        carried = steps_of(settings.saved()) if format == "savedmodel" else frozenset()
        steps = OwnSteps(carried, dropped)
        if kept := steps.has & dropped:
            raise OptionError(
                f"drop_steps names the steps that the new version lacks; it has {listed(kept)}. "
                "Export the plain model with only the steps that are to stay."
            )
        bundle = internals.bundle_of(model)
        layout = names.lay_out(
            bundle, internals.default_of(model), dict(rename or {}), aliases, settings
        )
        if bundle.kind is GraphKind.TFLITE and (format != "tflite" or rename):
            raise ModelError(
                'A .tflite file can be exported only as it is, with format="tflite". '
                "Export the model that it was converted from."
            )
        draft = held.enter_context(versions.Draft(target, steps))
        write = {"savedmodel": saved_model.write, "onnx": onnx_file.write, "tflite": lite.write}
        write[format](bundle, replace(layout, release=for_tensorflow), settings, draft.folder)
        return draft.publish()


def _check(format: str, aliases: list[str], release: str | None) -> None:
    if format not in FORMATS:
        raise OptionError(f"format must be one of {', '.join(FORMATS)}; got {format!r:.80}.")
    if not isinstance(release, str | None):
        raise OptionError(f'for_tensorflow must be text such as "2.10"; got {release!r:.80}.')
    if format != "savedmodel" and (aliases or release):
        raise OptionError(
            f"signature_names and for_tensorflow are for a SavedModel; got format {format}. "
            "Leave them out."
        )


def _step_names(given: object) -> frozenset[str]:
    known = frozenset(STEP_NAMES)
    names = given.replace(",", " ").split() if isinstance(given, str) else given
    if not isinstance(names, list | tuple | set) or any(str(name) not in known for name in names):
        raise OptionError(f"drop_steps must name some of {listed(known)}; got {given!r:.80}.")
    return frozenset(names)


def _require_float(source: object, options: dict[str, Any]) -> None:
    plans = source.report.plans.values() if isinstance(source, Model) else ()
    if "int8" in (options.get("precision"), *(plan.precision for plan in plans)):
        raise OptionError(
            "An export holds the float model; got precision int8, which is measured on the machine "
            "that runs it. Export in float, and give precision and samples to load or serve."
        )


def _overridden(settings: Preprocessing, options: dict[str, Any]) -> Preprocessing:
    if others := options.keys() - SAVED_OPTIONS:
        raise OptionError(
            f"A loaded model can be exported with other {', '.join(SAVED_OPTIONS)}; got "
            f"{min(others)!r}. Give that to load, or export the model's file."
        )
    given = Preprocessing.of(checked := parse_options(options))
    return Preprocessing(**settings.saved() | {k: getattr(given, k) for k in checked.steps})
