"""A client for Hornbill and for TensorFlow Serving, over REST or gRPC, with no TensorFlow."""

import os
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

from hornbill.client.base import ConnectionSettings, ModelTarget, Transport, signatures_of
from hornbill.client.hook_rows import feed_for
from hornbill.core.columns import names_in
from hornbill.core.signature import Signature
from hornbill.errors import DeadlineError, InputError, OptionError
from hornbill.formats.remote.urls import ENCODING_ADVICE, split
from hornbill.process.forks import PerProcess, gate
from hornbill.protocol.type_marks import mark_of
from hornbill.redaction import shown
from hornbill.steps.routing import added_to, meant_by

__all__ = ["Client"]

_Path = str | os.PathLike[str]
_DEFAULT = "serving_default"
# A new version may take other types, and TensorFlow Serving's REST API doesn't tell when it does.
_SIGNATURE_SECONDS = 10


class _Metadata(NamedTuple):
    signatures: dict[str, Signature]
    marks: dict[str, str]
    """The checksum of each signature's types: see `protocol.type_marks`."""
    default: str


class Client:
    """A client for a Hornbill or TensorFlow Serving server, which takes and returns NumPy arrays.

    ```python
    with hornbill.Client("http://localhost:8501") as client:
        scores = client.predict("pets", x)
    ```

    One client serves all of your threads and forked processes, and imports no TensorFlow. It
    connects on the first call, and again after the server restarts.

    - `url` starts with `http://`, `https://`, `grpc://` or `grpcs://`. Prefer gRPC for large
      arrays. A REST URL may end in the prefix that the app is mounted under. Its query goes with
      each call, and its user and password as Basic authentication unless there is an `api_key`.
    - `timeout` is the seconds that a call may take.
    - `api_key` is sent as a bearer token.
    - `ca` is a PEM file of the authorities to trust, in place of the usual ones.
    - `cert` and `key` are PEM files that identify this client. `cert` may hold both.

    Raises `OptionError` if one of these cannot be used. Calls raise `InputError`, or a kind of
    `RemoteError`. One that fails in transit is not sent again, since a model may keep state.
    """

    def __init__(
        self,
        url: str,
        *,
        timeout: float = 30,
        api_key: str | None = None,
        ca: _Path | None = None,
        cert: _Path | None = None,
        key: _Path | None = None,
    ) -> None:
        parts = split(url.strip())
        if not parts or parts.scheme not in ("http", "https", "grpc", "grpcs"):
            advice = ENCODING_ADVICE if "@" in url else "Try http://localhost:8501."
            raise OptionError(
                f"Expected a URL that starts with http://, https://, grpc:// or grpcs://; got "
                f"{shown(url)!r:.200}. {advice}"
            )
        if key and not cert:
            raise OptionError("key is the private key of cert, and no cert came. Pass both.")
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise OptionError("api_key must be printable ASCII; it is not. Strip its line break.")
        if (ca or cert) and not parts.scheme.endswith("s"):
            raise OptionError(
                f"ca and cert are for TLS, and {shown(url)!r} has none. Use https or grpcs."
            )
        if "@" in parts.path:  # then the host may be a part of a password
            raise OptionError(f"Expected no @ after the host, in {shown(url)!r}. {ENCODING_ADVICE}")
        self._timeout = timeout
        self._transports = PerProcess(
            partial(_connect, ConnectionSettings(parts, api_key, ca, cert, key))
        )
        self._known: dict[ModelTarget, tuple[float, _Metadata]] = {}

    def predict(
        self,
        name: str,
        x: object,
        version: int | None = None,
        label: str | None = None,
        signature: str | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Return the answer of the model `name`: an array, or a dict if it has several outputs.

        `x` and `signature` are as for `Model.predict`, but several inputs must be given by name. A
        `version` or a `label` picks another version than the server's default. `timeout` replaces
        the client's own for this call.
        """
        if version is not None and label is not None:
            raise InputError(f"Give a version or a label; got both {version} and {label!r}.")
        target = ModelTarget(name, version, label)
        deadline = time.monotonic() + (self._timeout if timeout is None else timeout)
        asked, known = self._known.get(target, (0, None))
        if known and time.monotonic() < asked + _SIGNATURE_SECONDS:
            try:
                return self._predict(target, known, signature, x, deadline)
            except InputError:
                if self._fetch(target, _left(deadline)) == known:
                    raise
        return self._predict(target, self._fetch(target, _left(deadline)), signature, x, deadline)

    def signatures(
        self, name: str, version: int | None = None, label: str | None = None
    ) -> dict[str, Signature]:
        """Return each `Signature` of a model by name, except those that NumPy cannot hold."""
        return self._fetch(ModelTarget(name, version, label), self._timeout).signatures

    def status(self, name: str) -> dict[int, str]:
        """Return each version's state, highest first, as in `{2: "AVAILABLE", 1: "END"}`."""
        reply = self._transports.get().status(ModelTarget(name), self._timeout)
        return {int(item["version"]): item["state"] for item in reply}

    def close(self) -> None:
        """Close the connections. A later call opens new ones."""
        if transport := self._transports.peek():
            self._transports.drop()
            transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fetch(self, target: ModelTarget, seconds: float) -> _Metadata:
        definitions = self._transports.get().signature_defs(target, seconds)
        signatures = signatures_of(definitions)
        # The server's default may be one that NumPy cannot call. No other stands in for it.
        is_lone = len(signatures) == 1 and _DEFAULT not in definitions
        marks = {name: mark_of(definitions[name]) for name in signatures}
        known = _Metadata(signatures, marks, next(iter(signatures)) if is_lone else _DEFAULT)
        self._known[target] = time.monotonic(), known
        return known

    def _predict(
        self,
        target: ModelTarget,
        known: _Metadata,
        name: str | None,
        x: object,
        deadline: float,
    ) -> Any:
        wanted, signatures = name or known.default, known.signatures
        if (signature := signatures.get(wanted)) is None:
            raise InputError(
                f"The signatures of {target.name!r} are {list(signatures)}; got {wanted!r:.80}. "
                "Name one of them."
            )
        if not name:
            signature = meant_by(x, signature, signatures)
        if len(signature.inputs) > 1 and not signature.columns and names_in(x) is None:
            raise InputError(
                f"{target.name!r} takes the inputs {list(signature.inputs)}; got an unnamed "
                f"{type(x).__name__}. Pass a dict by name."
            )
        feed, mark = feed_for(signature, x), known.marks[signature.name]
        if not name and added_to(signature, signatures):
            signature = replace(signature, name="")  # so that the server refuses unscaled numbers
        answer = self._transports.get().predict(target, signature, mark, feed, _left(deadline))
        return answer.popitem()[1] if len(answer) == 1 else answer


def _left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise DeadlineError("The call's time ran out before it was sent. Give it a longer timeout.")
    return seconds


def _connect(connection: ConnectionSettings) -> Transport:
    with gate:  # a child forked half way through an import could never finish it
        transport: Callable[[ConnectionSettings], Transport]
        if connection.url.scheme.startswith("grpc"):
            from hornbill.client.grpc import GrpcTransport as transport
        else:
            from hornbill.client.rest import RestTransport as transport
    try:
        return transport(connection)
    except OSError as error:
        raise OptionError(f"ca, cert and key must be PEM files that can be read: {error}") from None
