"""The service that answers requests, which REST and gRPC share."""

import hmac
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from math import inf
from time import perf_counter
from typing import Any, Protocol

from hornbill.core import deadlines, tally
from hornbill.core.signature import Arrays, Signature
from hornbill.protocol.limits import Limits
from hornbill.runtime import batcher
from hornbill.server.service.admission import ByteBudget, ModelAdmission
from hornbill.server.service.capacity import Capacity
from hornbill.server.service.catalog import Catalog, Servable
from hornbill.server.service.metrics import Metrics, shown_versions
from hornbill.server.service.recorder import MAX_MB, Recorder, Recording
from hornbill.server.service.status import Refusal, StatusCode


@dataclass(frozen=True)
class ServerConfig:
    """What the transports are told by the command line."""

    api_key: str | None = None
    allow_config_reload: bool = False
    """Over the network, and with no key."""
    require_all_models: bool = False
    """Whether the server is ready only while every model answers."""
    cors: bool = False
    loopback: bool = False
    """Whether only this machine can reach the REST port."""
    allowed_hosts: tuple[str, ...] = ()
    """The server's other names, such as a proxy's, each as `name` or `name:port`."""
    mounted: bool = False
    """Whether the routes are part of another app, which has its own CORS settings."""
    access_log: bool = False
    metrics_path: str = "/monitoring/prometheus/metrics"
    rest_timeout_seconds: float = 30
    grpc_timeout_seconds: float = 600
    tensor_content: bool = False
    """gRPC replies carry raw bytes, and not typed fields."""
    recording: Recording | None = None
    """For each model that has none of its own."""
    record_max_mb: int = MAX_MB
    limits: Limits = field(default_factory=Limits)
    capacity: Capacity = field(default_factory=Capacity)


class Control(Protocol):
    """What a server's workers share: reloading and metrics. Both methods may block."""

    def reload(self, config: bytes) -> None:
        """Serve a serialised ModelServerConfig. Returns when its new models have settled."""

    def metrics(self) -> Metrics:
        """The sum of every worker's."""


class Service:
    runs_instantly = True
    """Whether a run that takes only a moment may bypass `run`."""

    def __init__(
        self, catalog: Catalog, settings: ServerConfig | None = None, control: Control | None = None
    ) -> None:
        self.catalog = catalog
        """Replaced whole, from any thread."""
        self.settings, self.control = settings or ServerConfig(), control
        self.metrics = Metrics()
        self.draining = False
        self.recorder = Recorder(self.settings.record_max_mb)
        self.byte_budget = ByteBudget(self.settings.capacity)
        self._admissions: defaultdict[str, ModelAdmission] = defaultdict(
            partial(ModelAdmission, self.settings.capacity)
        )

    @property
    def ready(self) -> bool:
        """Whether to send traffic. By default, one bad model does not keep it from the others."""
        return not self.draining and self.catalog.is_ready(self.settings.require_all_models)

    def authorise(self, credentials: bytes | None) -> None:
        """Check the value of an `authorization` header. Raises Refusal."""
        if key := self.settings.api_key:
            scheme, _, token = (credentials or b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token.strip(), key.encode()):
                raise Refusal(
                    StatusCode.UNAUTHENTICATED,
                    "This server needs its key, in the header `Authorization: Bearer KEY`; "
                    f"{'another' if credentials else 'none'} came.",
                )

    def admission(self, model: str) -> ModelAdmission:
        """Where an inference must be admitted. Unknown names share one."""
        return self._admissions[model if model in self.catalog.listings else ""]

    def record(
        self,
        model: str,
        version: int | None,
        api: str,
        entrypoint: str,
        code: StatusCode,
        seconds: list[float],
    ) -> None:
        """Count finished inferences. Unknown names share one label, so clients can add none."""
        known = model if model in self.catalog.listings else ""
        self.metrics.record(known, version, api, entrypoint, code, seconds)

    def measure(self) -> Metrics:
        """A copy of this worker's metrics, with its requests in flight. Any thread may call it."""
        shown = shown_versions(self.catalog)
        self.metrics.keep_only(shown)
        measured = Metrics.total([self.metrics])
        for name, version in shown:
            if name and version is None:
                admission = self._admissions.get(name)
                measured.in_flight[name] = admission.in_flight if admission else 0
        return measured

    def span_attributes(
        self, model: str, version: int | None, request_id: bytes
    ) -> dict[str, str | int | None]:
        """What a span says of an inference. An unknown name is a client's text, and is left out."""
        return {
            "hornbill.model": model if model in self.catalog.listings else None,
            "hornbill.version": version,
            "hornbill.request_id": request_id.decode(),
        }

    def recording(self, model: str) -> Recording | None:
        listing = self.catalog.listings.get(model)
        return (listing and listing.recording) or self.settings.recording

    async def run(
        self,
        servable: Servable,
        signature: Signature,
        feed: Any,
        api: str = "Predict",
        callers: int = 1,
        deadline: float = inf,
    ) -> Arrays | list[Any]:
        """Run a signature on the rows of so many callers. Returns outputs by name, or hooks' rows.

        It sets context variables, so it needs a context of its own.
        """
        started, name, version = perf_counter(), servable.name, servable.version
        tally.current.set(self.metrics.tallies[name, version])
        deadlines.current.set(deadline)
        batcher.gathered.set(callers)
        answer = await servable.model.apredict(feed, signature.name)
        self.metrics.record_run(name, version, api, perf_counter() - started, callers)
        return (
            answer if isinstance(answer, (dict, list)) else dict.fromkeys(signature.outputs, answer)
        )
