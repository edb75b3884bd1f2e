"""What is being served, and which model a request means. Nothing here knows of a transport."""

import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from hornbill.errors import HornbillError, InputError, OptionError
from hornbill.runtime.plan import Report
from hornbill.signature import Signature


class NotFoundError(HornbillError):
    """No such model or version is served. The message is safe to show to whoever asked."""


class Predictor(Protocol):
    """What the server needs of a model. `Model` and `Live` both have it."""

    @property
    def signatures(self) -> dict[str, Signature]: ...

    @property
    def engine(self) -> str: ...

    @property
    def report(self) -> Report: ...

    def signature(self, name: str | None = None) -> Signature: ...

    async def apredict(self, x: object, signature: str | None = None) -> Any: ...


@dataclass(frozen=True, slots=True)
class Servable:
    """One loaded version of a named model."""

    name: str
    version: int
    model: Predictor


def check_name(name: str) -> None:
    if not name or "/" in name:
        raise OptionError(f"A model's name is one part of a URL's path, which {name!r} cannot be.")


class Service:
    def __init__(self, servables: Iterable[Servable]) -> None:
        self._models: dict[str, list[Servable]] = {}
        for servable in sorted(servables, key=lambda servable: -servable.version):
            check_name(servable.name)
            self._models.setdefault(servable.name, []).append(servable)

    def versions(self, name: str, version: int | None = None) -> list[Servable]:
        """The served versions of a model, highest first, or just the one asked for."""
        served = self._models.get(name)
        if served is None:
            raise NotFoundError(
                f"No model is named {reprlib.repr(name)}. The models are {sorted(self._models)}."
            )
        if version is None:
            return served
        if matching := [servable for servable in served if servable.version == version]:
            return matching
        raise NotFoundError(
            f"Version {version} of {name!r} is not served. "
            f"The served versions are {[servable.version for servable in served]}."
        )

    def find(self, name: str, version: int | None = None, label: str | None = None) -> Servable:
        """The version that answers a request: the highest, unless it names another."""
        servable = self.versions(name, version)[0]
        if label is not None:
            raise InputError(
                f"No version of {name!r} has the label {reprlib.repr(label)}. "
                f"Leave it out, or ask for version {servable.version}."
            )
        return servable
