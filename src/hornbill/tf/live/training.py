"""Giving a model from a file the settings that only training uses, which the reader leaves out.

The file stays data: a name is looked up in the user's objects and in one module of Keras.
"""

import inspect
import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from hornbill.options import Options
from hornbill.sources import Kind, Source
from hornbill.tf.readers.keras_files import custom, hdf5
from hornbill.tf.readers.keras_files.saved import Config, Saved

_PLAIN = ("dropout", "recurrent_dropout", "stateful")
_COMPILE = {"loss": "losses", "metrics": "metrics", "weighted_metrics": "metrics"}

_Make = Callable[[Any, Any], Any]


def restore(model: Any, keras: Any, source: Source, options: Options, saved: Saved) -> None:
    """What cannot be restored is a warning, since the model answers rightly without it."""
    supplied = cache(lambda: custom.load(options.custom_objects, keras, saved.era))

    def make(value: Any, module: Any) -> Any:
        return _made(value, module, supplied)

    for layer, config in _configs(model, saved.config):
        for name, value in config.items():
            if name in _PLAIN and value:
                for part in layer._flatten_layers():
                    if name in vars(part) or f"_{name}" in vars(part):
                        setattr(part, name, value)
            elif value and name.endswith(("_regularizer", "_constraint")):
                with _or_warn(f"{name} of the layer {layer.name!r}", "Training goes without it."):
                    target, _, kind = name.rpartition("_")
                    _attach(layer, target, kind, make(value, getattr(keras, f"{kind}s")))
    with _or_warn("compile settings", "Call compile in the first edit."):
        if settings := _compile_settings(source, options, saved):
            _compile(model, keras, settings, make)


def _configs(owner: Any, entry: Config) -> Iterator[tuple[Any, Config]]:
    """Each layer with its config. One that a wrapper has renamed stands for all in the wrapper."""
    config = entry.get("config")
    config = config if isinstance(config, dict) else {"layers": config or []}
    yield owner, config
    parts = {part.name: part for part in owner._flatten_layers(include_self=False, recursive=False)}
    inner = [config.get(key) for key in ("layer", "backward_layer", "cell")]
    for item in [*config.get("layers", ()), *config.get("cells", ())]:
        if isinstance(item, dict) and (part := parts.get(item["config"].get("name"))):
            yield from _configs(part, item)
    if inner[0] and hasattr(owner, "forward_layer"):
        yield from _configs(owner.forward_layer, inner[0])
        yield from _configs(owner.backward_layer, inner[1] or inner[0])
    elif isinstance(item := inner[0] or inner[2], dict):
        yield from _configs(getattr(owner, "layer" if inner[0] else "cell", owner), item)


def _attach(layer: Any, target: str, kind: str, function: Any) -> None:
    # A recurrent layer keeps its settings in its cell, or has them there as well.
    for holder in (layer, getattr(layer, "cell", layer)):
        if f"{target}_{kind}" in vars(holder) or target == "activity":
            setattr(layer if target == "activity" else holder, f"{target}_{kind}", function)
    for weight in layer.weights:
        name = weight.name.rpartition("/")[2].removesuffix(":0")
        lone = target == "depthwise" and name == "kernel"
        if not (lone or name in (target, f"{target}_kernel")):
            continue
        if kind == "regularizer" and hasattr(layer, "_handle_weight_regularization"):
            layer._handle_weight_regularization(name, weight, function)
        else:
            setattr(weight, f"_{kind}", function)


def _compile_settings(source: Source, options: Options, saved: Saved) -> Config | None:
    if source.kind in (Kind.KERAS, Kind.ARCHITECTURE):
        return saved.config.get("compile_config")
    with hdf5.opened(source.path, source.path.name, options.trust) as file:
        settings: Config = json.loads(hdf5.attribute(file, "training_config") or "{}")
    return settings


def _compile(model: Any, keras: Any, settings: Config, make: _Make) -> None:
    optimizer, optimizers = (
        settings.get("optimizer") or settings["optimizer_config"],
        keras.optimizers,
    )
    if isinstance(optimizer, dict) and {"lr", "decay"} & optimizer["config"].keys():
        optimizers = optimizers.legacy
        config = {k: v for k, v in optimizer["config"].items() if k != "lr"}
        if "lr" in optimizer["config"]:
            config["learning_rate"] = optimizer["config"]["lr"]
        optimizer = {**optimizer, "config": config}
    arguments = {key: make(settings.get(key), getattr(keras, _COMPILE[key])) for key in _COMPILE}
    weights = make(settings.get("loss_weights"), None)
    model.compile(make(optimizer, optimizers), loss_weights=weights, **arguments)


def _made(value: Any, module: Any, supplied: Callable[[], Mapping[str, Any]]) -> Any:
    """`value`, with objects in place of their descriptions."""
    if isinstance(value, list | tuple):
        return [_made(item, module, supplied) for item in value]
    if isinstance(value, str):
        if module is None or value.lower() in ("acc", "accuracy", "ce", "crossentropy"):
            return value
        found = _find(value, module, supplied, strict=False)
        return found() if inspect.isclass(found) else found or module.get(value)
    if not isinstance(value, dict):
        return value
    if "class_name" not in value:
        return {key: _made(item, module, supplied) for key, item in value.items()}
    name, config = value["class_name"], value.get("config")
    if name == "__tuple__":
        return _made(
            config["value"] if isinstance(config, dict) else value["items"], module, supplied
        )
    if name == "function":
        return _find(str(config), module, supplied)
    arguments = {
        key: _made(item, module if key == "fn" or isinstance(item, dict) else None, supplied)
        for key, item in (config or {}).items()
        if key != "is_legacy_optimizer"
    }
    return _find(name, module, supplied)(**arguments)


def _find(
    name: str, module: Any, supplied: Callable[[], Mapping[str, Any]], strict: bool = True
) -> Any:
    plain = name.rpartition(">")[2]
    if found := supplied().get(name) or supplied().get(plain):
        return found
    for home in (module, getattr(module, "schedules", None)):
        found = getattr(home, plain, None)
        if (
            plain not in ("get", "serialize", "deserialize")
            and plain[:1] != "_"
            and callable(found)
        ):
            return found
    if strict:
        raise ValueError(f"{plain!r} is neither in Keras nor in custom_objects")
    return None


@contextmanager
def _or_warn(what: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        why = str(error).strip().rstrip(".")[:200]
        warnings.warn(f"The saved {what} could not be restored: {why}. {advice}", stacklevel=7)
