"""`Model`: a loaded model as a value."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from hornbill import cache
from hornbill.core.bundle import Bundle, GraphKind
from hornbill.core.signature import ANY_OUTPUT, Array, Arrays, Signature
from hornbill.core.signature_defs import signature_def
from hornbill.engines.base import REFERENCE
from hornbill.engines.litert import quantisations
from hornbill.engines.registry import reference_client
from hornbill.errors import InputError, ModelError
from hornbill.prepare.load_spec import LoadSpec
from hornbill.prepare.obtaining import obtain
from hornbill.prepare.plan import Report, make_report
from hornbill.prepare.stages import Prepared
from hornbill.process.forks import PerProcess, gate
from hornbill.process.machine import return_freed_memory
from hornbill.runtime.answers import Outputs, unwrapped
from hornbill.runtime.defaults import default_name, no_such_signature
from hornbill.runtime.gradients import GradientClient
from hornbill.runtime.keras_habits import NO_STEPS, Absent, KerasHabits
from hornbill.runtime.process_state import ProcessState
from hornbill.runtime.verification import Verdict, verify
from hornbill.steps.build import build_pipelines
from hornbill.steps.pipeline import StepPipeline
from hornbill.steps.preprocessing import Preprocessing
from hornbill.steps.registry import ADDED_BY
from hornbill.steps.routing import meant_by


class Model(KerasHabits):
    """A loaded model, which answers from any thread, event loop or forked process.

    Get one from `hornbill.load`. It never changes, and as a context manager it closes itself. It
    can be pickled: the copy refers to the cache and the source, and holds no weights.
    """

    signatures: dict[str, Signature]
    """Each way to call the model, as a `Signature` by its name."""
    engine: str
    """The engine that runs the default signature, such as `"onnxruntime"`."""
    report: Report
    """What `hornbill inspect` prints: `format`, `written_by`, and `plans` by signature."""
    settings: Preprocessing
    """The options of its steps, such as `settings.labels`: as given, or else an export's own."""
    _state: Callable[[], ProcessState]

    def __init__(self, prepared: Prepared, samples: object = None) -> None:
        bundle, spec = prepared.bundle, prepared.spec
        self._spec, self._is_lite = spec, bundle.kind is GraphKind.TFLITE
        self.settings = settings = Preprocessing.of(spec.options, bundle)
        own, wanted = bundle.manifest.signatures, spec.options.signature
        self._inner = default_name(bundle, spec.options, settings)
        self._default = wanted or self._inner
        self._pipelines = build_pipelines(
            bundle, self._inner, settings.steps(), partial(_quantisations, bundle)
        )
        self.signatures = own | {name: item.outer for name, item in self._pipelines.items()}
        self._bare: dict[object, Signature] = {
            name: item for name, item in own.items() if name not in self._pipelines
        }
        if self._default in self._bare:
            self._bare[None] = self._bare[self._default]
        self._routes = bool(self._default and ADDED_BY.keys() & self.signatures)
        self._verdict = Verdict()
        if samples is not None:
            unverified = _plan(self._inner, self._verdict, prepared)
            self._verdict = verify(samples, self._pipelines, prepared, unverified, self._inner)
        self.report = _with_pipelines(_plan(self._inner, self._verdict, prepared), self._pipelines)
        first = self._inner or next(iter(own))
        chosen = self.report.plans[first].single
        self.engine = chosen.engine
        variant = chosen.variant if chosen.is_reference else REFERENCE
        check_files = partial(_restore, spec, prepared.entries[0].folder)
        self._reference = reference_client(bundle, spec.threads, spec.gpu, variant, check_files)
        self._gradients = GradientClient(bundle, spec.threads, check_files)
        self._attach()
        self._state().runner(first)

    def predict(
        self,
        x: object,
        signature: str | int | None = None,
        verbose: object = None,
        steps: None = None,
        batch_size: int | None = None,
    ) -> Any:
        """Return the model's answer to `x`: an array, or a dict by name if it has several outputs.

        ```python
        model.predict([[5.1, 3.5, 1.4, 0.2]])  # one input: an array, or a list of rows
        model.predict({"age": ages, "town": towns})  # several: by name, or a list in order
        model.predict(["a fine film"])  # if it was loaded with a tokenizer
        ```

        `signature` names a signature other than the default. `image` takes pictures (paths, open
        files, bytes or Pillow images), `text` takes strings, and `table` rows of named columns.
        Input that can only mean one of these three needs no `signature`. With the hook
        `postprocess`, the answer is a list of what the hook returned.

        Keras's `verbose` and `batch_size` are ignored, as is a batch size in `signature`'s place.

        Raises `InputError` for input that the model cannot take, and for Keras's `steps`.
        """
        if steps is not None:
            raise InputError(NO_STEPS)
        if self._routes and not signature:
            signature = meant_by(x, self.signature(), self.signatures).name
        chosen, state = self._bare.get(signature or None), self._state()
        if chosen is None:
            if isinstance(signature, int | Integral):
                return self.predict(x)
            pipeline = self._pipelines[self.signature(signature).name]
            return _shown(pipeline, pipeline.predict(x, state.runner(pipeline.inner.name).run))
        feed, rows = chosen.validate(x)
        runner = state.runners.get(chosen.name) or state.runner(chosen.name)
        return unwrapped(runner.run(feed, rows), chosen, self._is_lite)

    async def apredict(self, x: object, signature: str | None = None) -> Any:
        """Answer as `predict` does, without blocking the event loop. Await it.

        Concurrent calls run as one batch, where that cannot change their answers. It never reads a
        file, so a string from a stranger is safe to pass.
        """
        if self._routes and not signature:
            signature = meant_by(x, self.signature(), self.signatures).name
        chosen, loop = self._bare.get(signature or None), asyncio.get_running_loop()
        if chosen is None:
            pipeline = self._pipelines[self.signature(signature).name]
            ready = await self._started(pipeline.inner.name)
            run = ready.batcher(pipeline.inner.name, loop).run
            return _shown(pipeline, await pipeline.apredict(x, run, ready.step_threads))
        feed, rows = chosen.validate(x)
        state = self._states.peek()
        if state is None or chosen.name not in state.runners:
            state = await self._started(chosen.name)
        answer = await state.batcher(chosen.name, loop).run(feed, rows)
        return unwrapped(answer, chosen, self._is_lite)

    def gradient(
        self,
        x: object,
        output: str | None = None,
        index: int | None = None,
        signature: str | None = None,
    ) -> tuple[Array, Any]:
        """Return one unit's value for each row, and its gradient with respect to `x`.

        ```python
        value, gradient = model.gradient(x, output="block3_conv1", index=7)
        ```

        `output` names a layer or an output, and `index` one of its units or channels. Each may be
        left out where there is only one. A channel's value is its mean over all positions. The
        gradient is shaped like `x`, or is a dict by name if several inputs are floats.

        Raises `InputError`, or `ModelError` if the model has no gradients, as in a `.tflite` file.
        """
        self._state()  # it holds the cache entry, which the subprocess reads
        return self._gradients.compute(self._unwrapped(signature), x, output, index)

    def signature(self, name: str | None = None) -> Signature:
        """Return the `Signature` of this name, or the default one. Raises `InputError`."""
        try:
            return self.signatures[name or self._default or ""]
        except KeyError:
            if name in ADDED_BY:
                raise InputError(ADDED_BY[name].missing) from None
            said = no_such_signature(name, list(self.signatures), self.report.signature_defs)
            raise InputError(said) from None

    def start(self) -> None:
        """Start every signature in this process now, so that its first call need not wait.

        `load` starts only the default one. A model that keeps state is left as it was.
        """
        for name in self.signatures:
            self._state().runner(self._unwrapped(name).name)
        for pipeline in self._pipelines.values():
            for start in pipeline.starters:
                start()

    def close(self) -> None:
        """Free the model's memory and its subprocess. Later calls raise `ModelError`.

        Forked processes, and other models loaded from the same file, are not affected.
        """
        self._state = _closed
        self._states.drop()
        self._reference.close()
        self._gradients.close()
        return_freed_memory()

    def compile(self, *_: object, **__: object) -> None:
        """Do nothing: in Keras too, a loss and an optimizer have no effect on predictions."""

    fit = fit_generator = train_on_batch = get_weights = set_weights = Absent(
        "Its weights are fixed. To read or train them, open the file with hornbill.Live."
    )
    evaluate = evaluate_generator = test_on_batch = Absent(
        "It has no loss or metrics. Compute them from what predict returns."
    )
    layers = get_layer = count_params = Absent(
        'It has no layers. For one\'s output, use hornbill.load(..., outputs="layer_name").'
    )
    load_weights = Absent("Give the weights when it is opened: hornbill.load(path, weights=...).")
    save = save_weights = Absent("To write it elsewhere, use hornbill.export(source, dest).")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<hornbill.Model {self._spec.name!r} on {self.engine}>"

    def __getstate__(self) -> dict[str, Any]:
        if self._state is _closed:
            _closed()
        return {name: item for name, item in vars(self).items() if not name.startswith("_state")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._attach()

    def _own_signature(self) -> Signature:
        return self._unwrapped(None)

    def _unwrapped(self, name: str | None) -> Signature:
        chosen = self.signature(name)
        return self._pipelines[chosen.name].inner if chosen.name in self._pipelines else chosen

    async def _started(self, name: str) -> ProcessState:
        state = self._states.peek()
        if state is None or name not in state.runners:
            await asyncio.to_thread(lambda: self._state().runner(name))
        return self._state()

    def _attach(self) -> None:
        plan = partial(_plan, self._inner, self._verdict)
        self._states = PerProcess(partial(ProcessState, self._spec, plan, self._reference))
        self._state = self._states.get


def _plan(default: str | None, verdict: Verdict, prepared: Prepared) -> Report:
    engine = prepared.spec.options.engine
    report = make_report(prepared.bundle, prepared.trials, engine, default)
    return replace(verdict.applied(report, engine, default), provisional=prepared.spec.provisional)


def _quantisations(bundle: Bundle, signature: Signature) -> list[dict[str, tuple[float, int]]]:
    specs = (*signature.inputs.values(), *signature.outputs.values())
    if not (bundle.kind is GraphKind.TFLITE and any(spec.dtype.kind in "iu" for spec in specs)):
        return [{}, {}]
    with gate:
        return quantisations(bundle.tflite, signature.name)


def _restore(spec: LoadSpec, read: Path) -> None:
    """Before a subprocess loads the entry `read`: remake it if it has been deleted or damaged."""
    if not (cache.is_whole(read) or obtain(spec).entries[0].folder == read):
        raise ModelError(f"The cache's files for {spec.name!r} are damaged. Load it again.")


def _with_pipelines(report: Report, wrapped: dict[str, StepPipeline]) -> Report:
    plans, definitions = dict(report.plans), dict(report.signature_defs)
    for name, pipeline in wrapped.items():
        plan = report.plans[pipeline.inner.name]
        plans[name] = replace(plan, notes=[*pipeline.notes, *plan.notes])
        definitions[name] = signature_def(pipeline.outer)
    return replace(report, plans=plans, signature_defs=definitions)


def _shown(pipeline: StepPipeline, answer: Arrays) -> Any:
    if pipeline.outer.any_output:
        return list(answer[ANY_OUTPUT])
    return answer.popitem()[1] if len(answer) == 1 else Outputs(answer)


def _closed() -> ProcessState:
    raise ModelError("This model is closed. Load it again to use it.")
