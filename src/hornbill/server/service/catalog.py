"""The catalog: the models and versions that are served at one moment.

A catalog never changes: a new one replaces it whole. A request keeps the `Servable` that it found,
so one version answers it even if that version is replaced meanwhile.
"""

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Protocol, Self

from hornbill.core.signature import Signature
from hornbill.errors import InputError, OptionError
from hornbill.prepare.plan import Report
from hornbill.server.service.recorder import Recording
from hornbill.server.service.status import Refusal, StatusCode


class Predictor(Protocol):
    """The interface that the server needs from a model. `Model` and `Live` both implement it."""

    @property
    def signatures(self) -> dict[str, Signature]: ...

    @property
    def engine(self) -> str: ...

    @property
    def report(self) -> Report: ...

    def signature(self, name: str | None = None) -> Signature: ...

    def predict(self, x: object, signature: str | None = None) -> Any: ...

    async def apredict(self, x: object, signature: str | None = None) -> Any: ...


class State(IntEnum):
    """The stages of a version's life, with TensorFlow Serving's names and numbers."""

    START = 10
    LOADING = 20
    AVAILABLE = 30
    UNLOADING = 40
    END = 50


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Servable:
    """One loaded version of a named model."""

    name: str
    version: int
    model: Predictor


@dataclass(frozen=True)
class Status:
    """A version's state, and the error if it failed to load or is suspended."""

    state: State
    code: StatusCode = StatusCode.OK
    error: str = ""
    """The error's message, which is safe to show to clients."""


@dataclass(frozen=True)
class Listing:
    """One model's entry in the catalog: its versions, their statuses, and its labels."""

    statuses: Mapping[int, Status]
    """The status of every version that the server has tried to load, even if it is gone."""
    servables: Mapping[int, Servable] = field(default_factory=dict)
    """The versions that answer when asked for by number."""
    default: int | None = None
    """The version for requests that name none. While suspended, it is not in `servables`."""
    labels: Mapping[str, int] = field(default_factory=dict)
    pinned: bool = False
    """Whether a label decides `default`. No other version then stands in for that one."""
    expected: bool = False
    """Whether it ought to answer: it is in the config, and its first load attempt has ended."""
    recording: Recording | None = None
    """From the model's `logging_config`."""


@dataclass(frozen=True)
class Catalog:
    """Every model's Listing, by the model's name."""

    listings: Mapping[str, Listing] = field(default_factory=dict)
    lanes: dict[Any, Any] = field(default_factory=dict, init=False, compare=False, repr=False)
    """What has been worked out for each endpoint. It is kept here so that it ends with the rest."""

    @classmethod
    def of(cls, servables: Iterable[Servable]) -> Self:
        """A catalog with all `servables` AVAILABLE, and each highest version as the default."""
        models: dict[str, dict[int, Servable]] = {}
        for servable in servables:
            check_name(servable.name)
            models.setdefault(servable.name, {})[servable.version] = servable
        return cls(
            {
                name: Listing(dict.fromkeys(loaded, Status(State.AVAILABLE)), loaded, max(loaded))
                for name, loaded in models.items()
            }
        )

    def find(self, name: str, version: int | None = None, label: str | None = None) -> Servable:
        """The Servable for a request's model name and its version or label, if it gives one.

        Raises InputError for an unknown label, and Refusal if the version is not being served.
        """
        listing = self.listing(name)
        if label is not None and (version := listing.labels.get(label)) is None:
            raise InputError(
                f"No version of {name!r} has the label {reprlib.repr(label)}. "
                f"Its labels are {sorted(listing.labels)}."
            )
        wanted = listing.default if version is None else version
        if wanted is None or wanted not in listing.servables:
            status = listing.statuses.get(-1 if wanted is None else wanted)
            if status and (status.state, status.code) == (State.LOADING, StatusCode.UNAVAILABLE):
                raise Refusal(status.code, status.error)
            raise _not_served(name, version, listing)
        return listing.servables[wanted]

    def is_ready(self, every_model: bool) -> bool:
        """Whether some model answers, and with `every_model`, each that is expected to."""
        listings = self.listings.values()
        if every_model and any(i.expected and i.default not in i.servables for i in listings):
            return False
        return any(i.default in i.servables if i.pinned else i.servables for i in listings)

    def statuses(self, name: str, version: int | None = None) -> list[tuple[int, Status]]:
        """The status of one version, or else of all, highest first. Raises Refusal if none."""
        listing = self.listing(name)
        found = [item for item in listing.statuses.items() if version in (None, item[0])]
        if not found:
            raise _not_served(name, version, listing)
        return sorted(found, key=lambda item: -item[0])

    def listing(self, name: str) -> Listing:
        if name not in self.listings:
            raise Refusal(
                StatusCode.NOT_FOUND,
                f"No model is named {reprlib.repr(name)}. The models are {sorted(self.listings)}.",
            )
        return self.listings[name]


def check_name(name: str) -> None:
    if not name or "/" in name:
        raise OptionError(f"A model's name is one part of a URL's path, which {name!r} cannot be.")


def _not_served(name: str, version: int | None, listing: Listing) -> Refusal:
    which = "No version" if version is None else f"Version {version}"
    if version is None and listing.pinned:
        which, version = f"The pinned version {listing.default}", listing.default
    return Refusal(
        StatusCode.NOT_FOUND,
        f"{which} of {name!r} is {'' if version is None else 'not '}served. The served versions "
        f"are {sorted(listing.servables, reverse=True)}; the model's status says why.",
    )
