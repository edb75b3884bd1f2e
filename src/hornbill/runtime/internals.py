"""Functions on a `Model` for Hornbill's other packages, which are no part of its public API."""

import asyncio
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from hornbill.core.bundle import Bundle, GraphKind
from hornbill.core.signature import Arrays, Signature
from hornbill.prepare.load_spec import LoadSpec
from hornbill.runtime.model import Model
from hornbill.runtime.runner import TINY_SECONDS

if TYPE_CHECKING:
    from hornbill.tf.graph.session import TensorFlowSession


def spec_of(model: Model) -> LoadSpec:
    return model._spec


def bundle_of(model: Model) -> Bundle:
    """The model's bundle in the cache, which stays there for as long as the model is open."""
    return model._state().prepared().bundle


def default_of(model: Model) -> str | None:
    """The bundle's signature that answers by default, under any picture steps and hooks."""
    return model._inner


def inner_of(model: Model, signature: Signature) -> Signature:
    """The bundle's signature that runs under this one's picture steps and hooks."""
    return model._unwrapped(signature.name)


def ranked(model: Model, x: object, signature: str) -> Arrays:
    """The `classes` and `scores` of a signature with labels, before any hook makes more of them."""
    pipeline = model._pipelines[signature]
    last = [transform.final for transform in pipeline.after].index(True)
    run = model._state().runner(pipeline.inner.name).run
    return replace(pipeline, after=pipeline.after[: last + 1]).predict(x, run)


def example_features(model: Model, signature: Signature) -> dict[str, tuple[str, int]] | None:
    """The type and size of each feature that the signature requires, if it parses `tf.Example`s."""
    is_raw = signature.any_input or signature.columns
    if is_raw or bundle_of(model).kind is not GraphKind.SAVED_MODEL:
        return None
    session = cast("TensorFlowSession", model._reference.process.remote(retry=True))
    return session.example_features(inner_of(model, signature).name)


def ruled_out_by_samples(model: Model) -> bool:
    return any(
        reason
        for rejections in model._verdict.rejections.values()
        for reason in rejections.values()
    )


def bound_batches(model: Model, rows: int) -> None:
    """Merge requests into batches of at most this many rows, in this process."""
    for name in model.signatures:
        runner = model._state().runner(model._unwrapped(name).name)
        runner.rows_per_merge = min(runner.rows_per_merge, rows)


def stop(model: Model) -> None:
    """Give back the engines' memory. The model and its TensorFlow subprocess stay open."""
    model._states.drop()


def check(model: Model) -> None:
    """Raises HornbillError if the model can no longer answer. A lost subprocess is replaced now."""
    if any(plan.single.is_reference for plan in model.report.plans.values()):
        model._reference.start()


def answer_now(
    model: Model, signature: Signature, x: object, loop: asyncio.AbstractEventLoop, spare: float
) -> Arrays | None:
    """The outputs that `apredict` would give, if they take a moment and need no steps. Else None.

    It saves a small model the coroutines, which cost as much as its engine. Raises InputError, or
    Declined where `apredict` would ask the reference.

    `spare` is how many seconds the loop can do without. An engine that has one core may use them,
    since on a thread it would only be interrupted by each request that arrives.
    """
    state, name = model._states.peek(), signature.name
    if state is None or name not in state.runners or name in model._pipelines:
        return None
    feed, rows = signature.validate(x)
    batcher = state.batcher(name, loop)
    seconds = spare if spare > TINY_SECONDS and state.has_one_core else TINY_SECONDS
    return (
        batcher.runner.attempt(feed, rows)
        if rows and batcher.is_instant(feed, rows, seconds)
        else None
    )
