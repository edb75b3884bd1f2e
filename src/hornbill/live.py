"""`Live`: a Keras model that goes on training while it answers."""

import asyncio
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from hornbill.core.options import Options
from hornbill.core.signature import Array, Signature
from hornbill.errors import InputError, ModelError, OptionError
from hornbill.prepare.plan import Plan, Report
from hornbill.process.forks import PerProcess
from hornbill.process.threads import Threads
from hornbill.runtime import Model, load
from hornbill.runtime.answers import unwrapped
from hornbill.runtime.keras_habits import NO_STEPS, Absent, KerasHabits
from hornbill.runtime.loading import Snapshots
from hornbill.steps.targets import followed

if TYPE_CHECKING:
    from hornbill.tf.live import EditableModel

# The id of the process in which a Live started TensorFlow. A fork of it lacks TensorFlow's threads.
_home: int | None = None
_ELSEWHERE = (
    "A Live runs on the TensorFlow of the process that made it, and cannot be used in a fork of "
    "that process or sent to another. Serve it from one process with threads (gunicorn --workers 1 "
    "--threads 8, without --preload), or give other processes live.snapshot(), made beforehand."
)

_THREADS = 8


class Live(Snapshots, KerasHabits):
    """A Keras model that answers from any thread while one thread at a time trains it.

    ```python
    live = hornbill.Live(keras_model)
    with live.edit() as model:
        model.train_on_batch(x, y)
    live.predict(x)  # from any thread, during an edit too
    ```

    `model` is a Keras 3 or tf_keras model, which is not copied: change it only inside `edit`. It
    may also be the path of a Keras file of any age, which the other arguments open as in `load`.

    Predictions use the weights that the last finished edit published, and never wait. `live(x)`,
    `input_shape`, `summary` and the like work as on a `Model`.

    A `Live` belongs to the process that made it. Pickling it, or using it in a forked child, raises
    `ModelError`: give other processes a `snapshot`.
    """

    engine = "tensorflow"
    """Always `"tensorflow"`, which runs in your own process."""

    def __init__(
        self,
        model: object,
        weights: str | os.PathLike[str] | None = None,
        custom_objects: Mapping[str, object] | str | os.PathLike[str] | None = None,
        *,
        build: str | Callable[[], object] | None = None,
        trust: bool | None = None,
    ) -> None:
        global _home
        if _home not in (None, os.getpid()):
            raise ModelError(_ELSEWHERE)
        _home = os.getpid()
        from hornbill.tf.live import EditableModel

        if isinstance(model, str | os.PathLike):
            given = {
                "weights": weights,
                "custom_objects": custom_objects,
                "build": build,
                "trust": trust,
            }
            with followed(model, given) as target:
                if others := sorted(target.options.keys() - given.keys()):
                    raise OptionError(
                        f"Live takes only {', '.join(given)} from a .toml file; this one sets "
                        f"{', '.join(others)}. Give Live the model's own file, and those to "
                        "live.snapshot()."
                    )
                editable = EditableModel.open(target.path, Options(**target.options))
                weakref.finalize(self, target.held.pop_all().close)
        elif weights is not None:
            raise OptionError(
                "weights belongs to an architecture's file, and this is a model object. "
                "Call its load_weights first."
            )
        elif build is not None:
            raise OptionError("build is for a file of weights; got an object. Leave build out.")
        else:
            editable = EditableModel(model)
        self._editables = PerProcess(lambda: editable)
        self._editables.get()
        self._threads = Threads(_THREADS)

    def predict(
        self,
        x: object,
        signature: str | int | None = None,
        verbose: object = None,
        steps: None = None,
        batch_size: int | None = None,
    ) -> Any:
        """Answer as `Model.predict` does, from the weights that were last published."""
        version = self._editable().version
        if steps is not None:
            raise InputError(NO_STEPS)
        if signature and not isinstance(signature, int | Integral):
            self.signature(signature)
        return unwrapped(version.run(*version.trace.validate(x)), version.trace.signature)

    async def apredict(self, x: object, signature: str | None = None) -> Any:
        """Answer as `predict` does, without blocking the event loop. Await it."""
        self._editable()
        return await asyncio.wrap_future(self._threads.submit(self.predict, x, signature))

    def edit(self, *optimizers: object) -> AbstractContextManager[Any]:
        """Lend the Keras model to a `with` block, and publish its changes when the block ends.

        If the block raises, nothing is published, and the model and its optimizer are put back as
        they were. So are `optimizers`, for a training loop that keeps its own.

        An edit waits for any other thread's edit to end. One inside another raises `ModelError`, so
        don't `await` in the block.
        """
        return self._editable().edit(optimizers)

    def get_weights(self) -> list[Array]:
        """Return a copy of the published weights, in Keras's order. It never waits for an edit."""
        return self._editable().version.weights()

    def set_weights(self, weights: Sequence[Any]) -> None:
        """Publish these weights, as one edit. Raises `InputError` if they don't fit."""
        with self.edit() as model:
            try:
                model.set_weights(weights)
            except (ValueError, TypeError, RuntimeError) as error:
                raise InputError(
                    f"The weights must be as get_weights returns them. {str(error)[:300]}"
                ) from None

    def snapshot(self, **options: Any) -> Model:
        """Return an ordinary `Model` of the published weights, which later edits leave alone.

        It accepts the options of `load`. It takes as long as a first load, and edits wait for it.
        """
        with self._editable().as_published() as model:
            return load(model, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the published model as a `.keras` or `.h5` file, which appears whole or not at all.

        A model from an old file is upgraded to Keras 3 if `path` ends in `.keras`. Raises
        `ModelError` rather than keep a file that is seen to answer differently.
        """
        self._editable().save(Path(path).expanduser())

    def write_saved_model(self, folder: str | os.PathLike[str]) -> Signature:
        """Write the published model as a SavedModel in `folder`, and return its one signature."""
        return self._editable().write_saved_model(Path(folder).expanduser())

    @property
    def signatures(self) -> dict[str, Signature]:
        """The one `Signature`, by its name."""
        only = self.signature()
        return {only.name: only}

    def signature(self, name: str | None = None) -> Signature:
        """Return the one `Signature`, `serving_default`. Raises `InputError` for another name."""
        only = self._editable().version.trace.signature
        if name and name != only.name:
            raise InputError(
                f"This model's only signature is {only.name!r}; got {name!r:.80}. Leave it out."
            )
        return only

    @property
    def report(self) -> Report:
        editable, note = self._editable(), "Its weights may change, and each request runs alone."
        plan = Plan.without_trials(self.engine, note)
        definitions = editable.version.trace.signature_defs()
        return Report("Live", editable.written_by, definitions, dict.fromkeys(definitions, plan))

    compile = fit = train_on_batch = evaluate = load_weights = layers = get_layer = Absent(
        "The Keras model has that. Get it by `with live.edit() as model:`."
    )

    def __repr__(self) -> str:
        return f"<hornbill.Live on {self.engine}>"

    def __reduce__(self) -> NoReturn:
        raise ModelError(_ELSEWHERE)

    def _own_signature(self) -> Signature:
        return self.signature()

    def _editable(self) -> "EditableModel":
        if (editable := self._editables.peek()) is None:
            raise ModelError(_ELSEWHERE)
        return editable
