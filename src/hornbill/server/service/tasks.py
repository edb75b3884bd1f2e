"""TensorFlow Serving's Classify, Regress and MultiInference, on no transport."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

from hornbill.core.signature import Arrays, Signature
from hornbill.errors import InputError
from hornbill.protocol import examples, messages
from hornbill.server.service import Service, redirects
from hornbill.server.service.calls import (
    LARGE_CLAIM_BYTES,
    as_input,
    as_tensors,
    describe,
    target_of,
)
from hornbill.server.service.catalog import Servable
from hornbill.server.service.jobs import Answer, Api, Call, Job
from hornbill.server.service.status import Refusal, StatusCode

_QUICK_VALUES = 1000  # each becomes a message of its own


class Task(NamedTuple):
    api: str
    check: Callable[[Signature], None]
    fill: Callable[[Arrays, int, Any], None]
    output: str
    """The output from which `fill` takes its numbers."""
    field: str
    """Where MultiInference puts the result."""
    response: Callable[[], Any]


CLASSIFICATION = Task(
    "Classify",
    examples.check_classifier,
    examples.fill_classifications,
    "scores",
    "classification_result",
    messages.ClassificationResponse,
)
REGRESSION = Task(
    "Regress",
    examples.check_regressor,
    examples.fill_regressions,
    "outputs",
    "regression_result",
    messages.RegressionResponse,
)
_TASKS = {"tensorflow/serving/classify": CLASSIFICATION, "tensorflow/serving/regress": REGRESSION}


def job_for(
    call: Call,
    servable: Servable,
    signature: Signature,
    task: Task,
    rows: Any,
    result: Any,
    reply: Callable[[], bytes],
) -> Job:
    """The job that fills the message `result`, and then answers with what `reply` gives.

    `rows` are serialised Examples, or raw rows if the signature takes those.
    """

    def write(answer: Answer) -> bytes:
        outputs = as_tensors(answer)
        if signature.columns:
            outputs = examples.as_results(outputs, task.output)
        result.Clear()  # a merged job may have failed after writing this call's reply
        task.fill(outputs, len(rows), result)
        return reply()

    feed = as_input(call, signature, rows if signature.columns else {"inputs": rows})
    return Job([call], servable, signature, feed, [write], api=task.api, quick_values=_QUICK_VALUES)


def rows_in(service: Service, call: Call, signature: Signature, given: Any) -> Any:
    """The rows of an `Input` message, as `job_for` takes them."""
    if examples.claimed_bytes(given, service.settings.limits) > LARGE_CLAIM_BYTES:
        call.needs_thread()
    if signature.columns:
        return examples.raw_rows(signature.columns, given)
    return examples.serialise(given)


def _read_single(task: Task, service: Service, call: Call) -> Job:
    request, response = call.body, task.response()
    servable = call.find(service, target_of(request.model_spec))
    signature = redirects.for_examples(servable.model, request.model_spec.signature_name)
    task.check(signature)
    rows = rows_in(service, call, signature, request.input)
    describe(response.model_spec, servable, signature.name)
    reply = response.SerializeToString
    return job_for(call, servable, signature, task, rows, response.result, reply)


def _read_multi_inference(service: Service, call: Call) -> Job:
    """The first task picks the version for all, and none runs unless all are well formed."""
    request = call.body
    if not request.tasks:
        raise InputError("MultiInference needs one or more tasks; got none.")
    servable = call.find(service, target_of(request.tasks[0].model_spec))
    tasks: dict[str, tuple[Task, Signature]] = {}
    for item in request.tasks:
        if item.model_spec.name != servable.name:
            raise InputError(
                f"Every task must name the model {servable.name!r}, as the first does; got "
                f"{item.model_spec.name!r:.80}. Make one call for each model."
            )
        signature = redirects.for_examples(servable.model, item.model_spec.signature_name)
        if signature.name in tasks:
            raise InputError(f"Each task needs its own signature; {signature.name!r} came twice.")
        if (task := _TASKS.get(item.method_name)) is None:
            raise Refusal(
                StatusCode.UNIMPLEMENTED,
                f"A task's method_name must be in {list(_TASKS)}; got {item.method_name!r:.80}.",
            )
        task.check(signature)
        tasks[signature.name] = task, signature
    response = messages.MultiInferenceResponse()
    jobs, reply = [], response.SerializeToString
    for task, signature in tasks.values():
        rows, result = rows_in(service, call, signature, request.input), response.results.add()
        describe(result.model_spec, servable, signature.name)
        field = getattr(result, task.field)
        jobs.append(job_for(call, servable, signature, task, rows, field, reply))
    for job, following in pairwise(jobs):
        job.then = following
    return jobs[0]


CLASSIFY = Api("Classify", partial(_read_single, CLASSIFICATION))
REGRESS = Api("Regress", partial(_read_single, REGRESSION))
MULTI_INFERENCE = Api("MultiInference", _read_multi_inference)
