"""Putting a model and its optimizers back as they were before an edit."""

from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf

from hornbill.tf.live.published import backing, read, write

_Path = tuple[object, ...]


class Undo:
    """Remembers the present state. That copies no tensor until the edit writes to it."""

    def __init__(self, model: Any, variables: Iterable[Any], optimizers: Iterable[Any]) -> None:
        layers = list(model._flatten_layers())
        found = [item for item in vars(model).values() if hasattr(item, "apply_gradients")]
        self._attributes = [_Attributes(layer) for layer in layers]
        self._optimizers = [_Optimizer(item, model) for item in (*found, *optimizers)]
        # Beside the weights: the state of random generators, and of stateful recurrent layers.
        states = [layer.states for layer in layers if "states" in vars(layer)]
        states += [vars(layer).get("_states") for layer in layers]
        others = filter(_is_variable, tf.nest.flatten([list(model.variables), states]))
        unique = {id(variable): variable for variable in (*variables, *map(backing, others))}
        self._values = [(variable, read(variable)) for variable in unique.values()]

    def restore(self) -> None:
        for variable, value in self._values:
            write(variable, value)
        for part in self._attributes:
            part.restore()
        for optimizer in self._optimizers:
            optimizer.restore()


class _Attributes:
    """A layer's attributes, which `compile`, `add` and `pop` replace or change in place."""

    def __init__(self, layer: Any) -> None:
        self._now = vars(layer)
        self._before = dict(self._now)
        values = list(self._before.values())
        if tracker := self._now.get("_tracker"):  # Keras 3's record of what its lists hold
            values += tracker.stored_ids.values()
        self._lists = [(item, list(item)) for item in values if isinstance(item, list)]
        self._others = [(item, item.copy()) for item in values if type(item) in (dict, set)]

    def restore(self) -> None:
        self._now.clear()
        self._now.update(self._before)
        for items, before in self._lists:
            if list(map(id, items)) != list(map(id, before)):
                items[:] = before
        for container, content in self._others:
            container.clear()
            container.update(content)


class _Optimizer:
    """One that an edit builds stays built, as traced code now holds its variables, and is reset."""

    def __init__(self, optimizer: Any, model: Any) -> None:
        self._optimizer, self._model = optimizer, model
        self._values = {id(v): (v, read(v)) for _, v in _variables(optimizer)}
        self._settings = [
            (vars(part), name, value)
            for part in (optimizer, getattr(optimizer, "inner_optimizer", optimizer))
            for name, value in vars(part).items()
            if type(value) is float or name == "_learning_rate"
        ]
        built = vars(optimizer).get("built") or vars(optimizer).get("_built")
        self._config = None if built else optimizer.get_config()

    def restore(self) -> None:
        for variable, value in self._values.values():
            write(variable, value)
        for attributes, name, value in self._settings:
            attributes[name] = value
        new = {path: v for path, v in _variables(self._optimizer) if id(v) not in self._values}
        if new:
            initial = dict(_variables(self._twin()))
            for path, variable in new.items():
                write(variable, read(initial[path]) if path in initial else tf.zeros_like(variable))

    def _twin(self) -> Any:
        """The optimizer as it was just after being built. Not every slot starts at zero."""
        optimizer = self._optimizer
        twin = type(optimizer).from_config(self._config or optimizer.get_config())
        inner, inner_twin = (getattr(item, "inner_optimizer", item) for item in (optimizer, twin))
        if hasattr(inner, "_create_all_weights"):  # tf.keras's legacy optimizers
            inner_twin._create_all_weights(self._model.trainable_weights)
        elif order := vars(inner).get("_index_dict"):  # its newer ones
            weights = {inner._var_key(w): w for w in self._model.weights if _is_variable(w)}
            inner_twin.build([weights[key] for key in order if key in weights])
        elif trained := vars(optimizer).get("_trainable_variables"):
            twin.build(list(trained))
        return twin


def _variables(item: Any, path: _Path = ()) -> Iterator[tuple[_Path, Any]]:
    """An optimizer's own variables by their place in it. Its `variables` leaves some out."""
    parts: Iterable[tuple[object, Any]] = ()
    if _is_variable(item):
        yield path, backing(item)
    elif isinstance(item, dict):
        parts = item.items()
    elif isinstance(item, list | tuple):
        parts = enumerate(item)
    elif hasattr(item, "apply_gradients") or path[-1:] == ("_loss_scale",):
        parts = [
            (name, part)
            for name, part in getattr(item, "__dict__", {}).items()
            if not name.startswith(("_trainable_variables", "_self_"))
        ]
    for key, part in parts:
        yield from _variables(part, (*path, key))


def _is_variable(item: Any) -> bool:
    return hasattr(item, "assign") and hasattr(item, "shape")  # an optimizer has the first too
