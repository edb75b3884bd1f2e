"""The REST API as a Ray Serve application."""

import logging
import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import ray

from hornbill.cluster import blob_store
from hornbill.cluster.connection import connect
from hornbill.cluster.packed_model import PackedModel, is_stateful, pack, split
from hornbill.errors import NoTensorFlowError, OptionError
from hornbill.formats.remote import is_url
from hornbill.runtime import Model, load
from hornbill.steps.continuity import shared_options
from hornbill.steps.registry import LOAD_OPTIONS
from hornbill.steps.stored import own_steps

# A replica can batch only the requests that it holds at once. Ray's defaults would let it hold
# five, add a replica once it holds two, and let the queue grow without limit.
_DEFAULTS = {"name": "hornbill", "max_ongoing_requests": 128, "max_queued_requests": 1024}
_TARGET_REQUESTS = 16


def application(models: Mapping[str, object], **options: Any) -> Any:
    """Return a Ray Serve application whose replicas each answer the REST API for all `models`.

    ```python
    serve.run(hornbill.cluster.application({"pets": "pets.h5"}, num_replicas=2))
    ```

    Each model is a `Model`, or anything that `load` opens. Options of `load` apply to every model,
    but among several models an export or a `.toml` file keeps its own. Other options go to
    `serve.deployment`.

    It needs Hornbill's extra `ray`. It connects to Ray if the process has not yet, and leaves the
    models with the cluster. Raises `ModelError` or `OptionError`.
    """
    # Slow to import, and of no use to a batch job.
    from ray import serve

    from hornbill.server.service.catalog import check_name

    given = {name: options.pop(name) for name in LOAD_OPTIONS if name in options}
    here, for_nodes = split(given)
    deployment = serve.deployment(**_with_defaults(options))(serve.ingress()(_Replica))
    if not models:
        raise OptionError('Expected at least one model, as in {"pets": "pets.h5"}; got none.')
    with ExitStack() as held:
        loaded = {}
        for name, source in models.items():
            check_name(name)
            if not isinstance(source, Model):
                source = held.enter_context(_load(name, source, here, len(models) == 1))
            elif here:
                raise OptionError(
                    f"{name!r} is already loaded, so {min(here)} cannot apply to it. Give that "
                    "option to hornbill.load."
                )
            if is_stateful(source) and _may_replicate(options):
                raise _one_replica_only(name)
            loaded[name] = source
        connect(namespace="serve")
        packed_models = {
            name: pack(model, blob_store.store, for_nodes) for name, model in loaded.items()
        }
    needs = [packed.resources for packed in packed_models.values()]
    most = {key: max(need.get(key, 0) for need in needs) for key in ("num_cpus", "num_gpus")}
    actor = most | (options.get("ray_actor_options") or {})
    return deployment.options(ray_actor_options=actor).bind(packed_models)


def _load(name: str, source: object, options: dict[str, Any], only_model: bool) -> Model:
    """Load a model on the driver, with the options that apply given its own exported steps."""
    if isinstance(source, str | os.PathLike):
        location = str(source) if is_url(source) else Path(source).expanduser()
        own = own_steps(location, options.get("trust") is True)
        options, warning = shared_options(options, own, only_model)
        if warning:
            logging.getLogger("hornbill").warning("%r %s", name, warning)
    return load(source, **options)


class _Replica:
    """One Ray Serve replica, which opens the packed models and serves the REST API for them."""

    def __init__(self, packed_models: dict[str, PackedModel]) -> None:
        from ray import serve

        cpus = ray.get_runtime_context().get_assigned_resources().get("CPU", 0)
        self._held, self._models = ExitStack(), {}
        for name, packed in packed_models.items():
            # A config file can raise the number of replicas after `application` has checked it.
            if packed.stateful and serve.get_replica_context().world_size > 1:
                raise _one_replica_only(name)
            opened = packed.opened(blob_store.fetch, threads=max(1, int(cpus)))
            model = self._models[name] = self._held.enter_context(opened)
            with suppress(NoTensorFlowError):  # only a signature other than the default needs it
                model.start()

    def __serve_build_asgi_app__(self) -> Any:
        from hornbill.server.rest.mounting import asgi

        return asgi(self._models)


def _with_defaults(options: dict[str, Any]) -> dict[str, Any]:
    scaling = options.get("autoscaling_config")
    if isinstance(scaling, dict) or (scaling is None and options.get("num_replicas") == "auto"):
        scaling = {"target_ongoing_requests": _TARGET_REQUESTS, **(scaling or {})}
        options = options | {"autoscaling_config": scaling}
    return _DEFAULTS | options


def _may_replicate(options: dict[str, Any]) -> bool:
    """Whether these deployment options allow any number of replicas other than one.

    Any autoscaling counts, since even scaling down to zero would lose a model's state.
    """
    return options.get("num_replicas", 1) != 1 or options.get("autoscaling_config") is not None


def _one_replica_only(name: str) -> OptionError:
    return OptionError(
        f"The model {name!r} keeps state between calls, and each replica would have its own. "
        "Give it an application with num_replicas=1 and no autoscaling."
    )
