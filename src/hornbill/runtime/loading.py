"""`load`: from a path, URL or live object to a `Model`."""

import logging
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, Literal, ParamSpec

from hornbill.errors import HornbillError, ModelError
from hornbill.prepare.int8.quantization import Quantization
from hornbill.prepare.load_spec import LoadSpec
from hornbill.prepare.obtaining import obtain
from hornbill.prepare.plan import precision_note
from hornbill.prepare.snapshots import snapshot
from hornbill.runtime.defaults import default_name
from hornbill.runtime.model import Model
from hornbill.runtime.provisional import offering_provisional
from hornbill.steps.continuity import require_applied
from hornbill.steps.preprocessing import Preprocessing
from hornbill.steps.registry import parse_options, require_known
from hornbill.steps.targets import Target, followed

_log = logging.getLogger("hornbill")

StrPath = str | os.PathLike[str]
P = ParamSpec("P")


class Snapshots(ABC):
    """A source that takes its own snapshot, as `Live` does."""

    @abstractmethod
    def snapshot(self, **options: Any) -> Model: ...


def _omitted_as_none(function: Callable[P, Model]) -> Callable[P, Model]:
    """Pass None for each keyword that is left out, so that no default overrides a `.toml` file."""
    omitted = dict.fromkeys(function.__kwdefaults__ or ())

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Model:
        keywords: Any = omitted | kwargs
        return function(*args, **keywords)

    return call


@_omitted_as_none
def load(
    source: StrPath | object,
    weights: StrPath | None = None,
    custom_objects: Mapping[str, object] | StrPath | None = None,
    *,
    build: str | Callable[[], object] | None = None,
    signature: str | None = None,
    inputs: str | Sequence[str] | None = None,
    outputs: str | Sequence[str] | None = None,
    tags: str | Sequence[str] | None = None,
    image_scale: str | None = None,
    image_resize: str | None = None,
    tokenizer: StrPath | object = None,
    padding: Literal["pre", "post", "none"] | None = None,
    truncating: Literal["pre", "post"] | None = None,
    max_length: int | None = None,
    num_words: int | None = None,
    matrix_mode: Literal["binary", "count", "freq", "tfidf"] | None = None,
    scaler: StrPath | object = None,
    encoders: Mapping[str, object] | StrPath | object = None,
    features: Iterable[str] | StrPath | None = None,
    output_scaler: StrPath | object = None,
    target: str | int | Sequence[str | int] | None = None,
    labels: StrPath | Iterable[str] | Mapping[Any, Any] | object = None,
    top: int | None = None,
    hooks: StrPath | None = None,
    max_pixels: int | None = None,
    dropout: bool = False,
    explicit_state: bool = False,
    engine: str = "auto",
    precision: Literal["float", "int8"] = "float",
    samples: object = None,
    min_agreement: float | None = None,
    device: str = "cpu",
    gpu_memory_mb: int | None = None,
    threads: int | None = None,
    trust: bool = False,
    **step_options: Any,
) -> Model:
    """Open a Keras or TensorFlow model, and return it as a `Model` that is ready to answer.

    ```python
    model = hornbill.load("model.h5")
    model.predict(x)
    ```

    `source` is the path or URL of a model, or of a `.toml` file that names a model and its options.
    A keyword wins over that file's key. It may also be a Keras model, a `tf.Module` or a `Live`, of
    which `load` takes a snapshot. `hornbill inspect --help` describes each option.

    The first load of a file takes seconds: it is converted, and each engine is checked against
    TensorFlow and timed. Later loads come from the cache.

    Raises `OptionError` for a wrong option, and `ModelError` if the model cannot be opened.
    """
    # A step's options work through `step_options` alone. They are spelled out above for editors.
    options = locals() | step_options
    del options["source"], options["step_options"]
    model = load_quietly(source, **options)
    if not isinstance(source, Snapshots):  # which has called `load` itself
        warn_of_unused_labels(model)
    return model


def warn_of_unused_labels(model: Model) -> None:
    """Say so if the model has labels, and no signature that answers with them."""
    if model.settings.labels and not any(item.added for item in model._pipelines.values()):
        _log.warning(
            "The labels are not used, so %r answers with its own output. They name the classes "
            "only together with image_scale, tokenizer, scaler, encoders or features. Give one "
            "of those too, or name the classes in a postprocess hook.",
            model._spec.name,
        )


def load_quietly(source: StrPath | object, **options: Any) -> Model:
    """`load`, for a caller that has its own use for the labels."""
    require_known(options)
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(source, Snapshots):
        return source.snapshot(**options)
    if isinstance(source, str | os.PathLike):
        with followed(source, options) as found:
            return load_path(found)
    with snapshot(source, parse_options(options)) as spec:
        return _open(spec)


def load_path(
    target: Target, on_read: Callable[[Model], object] | None = None, workers: int = 1
) -> Model:
    """`load`, for a path or URL that has been followed to its model.

    During a first load, `on_read` may be given a provisional model that runs on TensorFlow, as soon
    as reading ends. Whoever takes that model must close it. Unless the option `threads` is
    given, the cores are divided among the `workers` processes that will run the model.
    """
    path, checked = target.path, parse_options(target.options)
    spec = LoadSpec(path, checked, workers)

    def with_steps_applied(model: Model) -> Model:
        try:
            require_applied(path if path.is_dir() else spec.found.path, checked, model.settings)
        except ModelError:
            model.close()
            raise
        return model

    if on_read:
        with offering_provisional(spec, lambda early: on_read(with_steps_applied(early))) as offer:
            model = with_steps_applied(_open(spec, offer))
    else:
        model = with_steps_applied(_open(spec))
    if target.files:  # hooks that were downloaded or unpacked are read again in other processes
        weakref.finalize(model, target.held.pop_all().close)
    return model


def _open(spec: LoadSpec, on_read: Callable[[], object] | None = None) -> Model:
    options = spec.options
    Preprocessing.of(options)  # a mistake in the labels is reported before a first load
    # A spec is pickled with its model. Samples are the user's data, and may be vast.
    spec.options = replace(options, precision="float", samples=None, min_agreement=None)
    prepared = obtain(spec, on_read)
    if options.precision == "int8":
        bundle = prepared.bundle
        name = default_name(bundle, options, Preprocessing.of(options, bundle))
        spec.quantization = Quantization(options, bundle, prepared.trials, name)
        prepared = obtain(spec)
    samples = None if spec.quantization else options.samples
    try:
        model = Model(prepared, samples)
    except (HornbillError, MemoryError, OSError):
        raise
    except Exception:  # the engines' files are whole, but no longer work here: select again
        prepared.discard_engines()
        model = Model(obtain(spec), samples)
    if spec.quantization:
        trial = model.report.plans[spec.quantization.signature].single
        _log.info("Opened %r on %s. %s", spec.name, trial.engine, precision_note(trial))
    return model
