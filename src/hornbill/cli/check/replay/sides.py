"""Asking the two sides of a replay: the model's file, and the running server."""

import asyncio
import copy
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any
from urllib.parse import urlsplit

from hornbill.cli.check.against import as_sent
from hornbill.cli.check.replay.traffic import REPLY_FIELDS, Body, Call
from hornbill.client import Client
from hornbill.client.base import ConnectionSettings, ModelTarget, failure
from hornbill.client.grpc import GrpcTransport
from hornbill.client.rest import RestTransport
from hornbill.core.signature import Signature
from hornbill.errors import HornbillError, InputError, OptionError, RemoteError
from hornbill.protocol import examples, json_tensors, messages, tensors
from hornbill.runtime import Model, internals
from hornbill.server.rest.pipeline import Pipeline
from hornbill.server.service import ServerConfig, Service, awaiting, calls, redirects, tasks
from hornbill.server.service.catalog import Catalog, Servable
from hornbill.server.service.status import explain

_TIMEOUT_SECONDS = 30
_GRPC = {
    "Predict": (calls.PREDICT, messages.PredictResponse),
    "Classify": (tasks.CLASSIFY, messages.ClassificationResponse),
    "Regress": (tasks.REGRESS, messages.RegressionResponse),
    "MultiInference": (tasks.MULTI_INFERENCE, messages.MultiInferenceResponse),
}


@dataclass(frozen=True)
class Outcome:
    """One side's reply, or its error."""

    seconds: float
    reply: Any = None
    error: HornbillError | None = None


class _WatchedService(Service):
    """Keeps what the model was given and what it answered, whatever form the request had."""

    runs_instantly = False

    def __init__(self, servable: Servable) -> None:
        super().__init__(Catalog.of([servable]), ServerConfig(rest_timeout_seconds=0))
        self.runs: list[tuple[Signature, Any, Any]] = []
        self.keeps_feeds = False

    async def run(
        self, servable: Servable, signature: Signature, feed: Any, *more: Any, **named: Any
    ) -> Any:
        kept = copy.deepcopy(feed) if self.keeps_feeds else None  # a hook may edit it
        answer = await super().run(servable, signature, feed, *more, **named)
        self.runs.append((signature, kept, answer))
        return answer


class Sides(ExitStack):
    """The file answers through the server's own code, in this process and with no port."""

    def __init__(self, model: Model, client: Client, url: str, key: str | None, name: str) -> None:
        super().__init__()
        self._model, self._client, self._name = model, client, name
        self._service = _WatchedService(Servable(name, 1, model))
        self._loop = self.enter_context(asyncio.Runner()).get_loop()
        self._pipeline = Pipeline(self._service, self._loop)
        connection = ConnectionSettings(urlsplit(url.strip()), key, None, None, None)
        self._is_rest = connection.url.scheme.startswith("http")
        self._server: Any = (RestTransport if self._is_rest else GrpcTransport)(connection)
        self.enter_context(closing(self._server))

    def ask(self, request: Body | Call) -> tuple[Outcome, Outcome | None]:
        """The file's outcome, and the server's.

        A request of the server's own protocol is sent as it is. One of the other protocol is sent
        as the values that the file read in it, so if the file refuses it, the server has none.
        """
        service = self._service
        service.runs.clear()
        service.keeps_feeds = is_converted = isinstance(request, Body) != self._is_rest
        local, remote = self._rest(request) if isinstance(request, Body) else self._grpc(request)
        ours = _timed(local)
        for signature, _, _ in service.runs:
            self._require_steady(signature)
        if not is_converted:
            return ours, _timed(remote)
        if ours.error:
            return ours, None
        answers = [_named(signature, answer) for signature, _, answer in service.runs]
        return Outcome(ours.seconds, _bare(answers)), _timed(self._converted)

    def _rest(self, body: Body) -> tuple[Callable[[], Any], Callable[[], Any]]:
        call, field = self._rest_call(body), REPLY_FIELDS[body.key]

        def local() -> Any:
            plan = self._pipeline.plan("POST", f"/v1/models/{self._name}:{call}", {}, None)
            reply = self._loop.run_until_complete(self._pipeline.answer(plan, body.text, b"replay"))
            document = json_tensors.loads(reply.body)
            if reply.status != 200:
                raise (InputError if reply.status < 500 else RemoteError)(document["error"])
            return document[field]

        target = ModelTarget(self._name)
        remote = partial(self._server.call, target, f":{call}", field, _TIMEOUT_SECONDS, body.text)
        if call == "classify":
            return lambda: _unpaired(local()), lambda: _unpaired(remote())
        return local, remote

    def _rest_call(self, body: Body) -> str:
        """A body does not say whether its examples are to be classified: its signature does."""
        if body.key != "examples":
            return "predict"
        try:
            signature = redirects.for_examples(self._model, body.signature_name)
        except HornbillError:  # which the request will meet again
            return "classify"
        return "classify" if examples.fits(examples.check_classifier, signature) else "regress"

    def _grpc(self, call: Call) -> tuple[Callable[[], Any], Callable[[], Any]]:
        request, (api, response) = call.message, _GRPC[call.method]
        for asker in getattr(request, "tasks", [request]):
            asker.model_spec.name = self._name
            asker.model_spec.ClearField("version_choice")

        def values(message: Any) -> Any:
            return _values(message, any(run[0].any_output for run in self._service.runs))

        def local() -> Any:
            try:
                reply = self._loop.run_until_complete(awaiting.answer(self._service, api, request))
                return values(response.FromString(reply))
            except Exception as error:
                code, text = explain(error)
                raise failure(code.name, text) from None

        method = f"PredictionService/{call.method}"
        return local, lambda: values(self._server.call(method, request, response, _TIMEOUT_SECONDS))

    def _converted(self) -> Any:
        predict = partial(self._client.predict, self._name)
        runs = self._service.runs
        return _bare([_named(to, predict(feed, signature=to.name)) for to, feed, _ in runs])

    def _require_steady(self, signature: Signature) -> None:
        manifest = internals.bundle_of(self._model).manifest
        if (
            manifest.stateful
            and manifest.facts[internals.inner_of(self._model, signature).name].stateful
        ):
            raise OptionError(
                f"Signature {signature.name!r} keeps state, so its answers cannot be compared, and "
                "a replay would change the server's. Take its requests out of the file."
            )


def _timed(ask: Callable[[], Any]) -> Outcome:
    started = perf_counter()
    try:
        reply = ask()
    except HornbillError as error:
        return Outcome(perf_counter() - started, error=error)
    return Outcome(perf_counter() - started, reply)


def _bare(answers: list[Any]) -> Any:
    return answers[0] if len(answers) == 1 else answers


def _named(signature: Signature, answer: Any) -> Any:
    """An answer of the service or of the client, in one form."""
    if signature.any_output:
        return as_sent(_bare(list(answer.values())) if isinstance(answer, dict) else answer)
    return answer if isinstance(answer, dict) else dict.fromkeys(signature.outputs, answer)


def _unpaired(results: Any) -> Any:
    """Each row's pairs of a label and a score, as the two lists in which ties are looked for."""
    try:
        return [{"classes": [c for c, _ in row], "scores": [s for _, s in row]} for row in results]
    except (TypeError, ValueError):  # the comparison shows what came instead
        return results


def _values(message: Any, is_hooked: bool) -> Any:
    """What a gRPC response answers, without the version that it names."""
    if hasattr(message, "outputs"):
        arrays = {name: tensors.decode(name, tensor) for name, tensor in message.outputs.items()}
        # A hook's rows travel as JSON, whose numbers may differ by rounding like any others.
        return {name: as_sent(array) if is_hooked else array for name, array in arrays.items()}
    if hasattr(message, "results"):
        return [
            _results(item.regression_result) or _results(item.classification_result)
            for item in message.results
        ]
    return _results(message.result)


def _results(result: Any) -> Any:
    if hasattr(result, "classifications"):
        rows = result.classifications
        return _unpaired([[(item.label, item.score) for item in row.classes] for row in rows])
    return [item.value for item in result.regressions]
