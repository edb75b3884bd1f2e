"""The versions at a base path or URL, and whether their files are changing."""

import time
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hornbill import remote
from hornbill.errors import ModelError
from hornbill.server import folders
from hornbill.server.lifecycle import warmup
from hornbill.sources import companions, identify


@dataclass(frozen=True)
class Place:
    """Where one version is."""

    location: str
    alone: bool = False
    """It is the base path itself, so only its files can tell that there is a new model."""


@dataclass(frozen=True)
class Stamp:
    """A version's files at one moment. Two are equal if nothing was written in between."""

    files: tuple[Hashable, ...]
    touched: float | None = None
    """When the last was written or moved, where that can be told."""

    def age(self) -> float:
        return 0 if self.touched is None else max(0, time.time() - self.touched)


def versions(base: str) -> dict[int, Place]:
    """Raises ModelError or OSError if the base path cannot be read, which says nothing of them."""
    found = folders.versions_at_url(base) if remote.is_url(base) else folders.versions(Path(base))
    return {number: Place(str(where), str(where) == base) for number, where in found.items()}


def stamp(place: Place, weights: Path | None = None) -> Stamp:
    """Of what `load` would read, so that a log beside a model is no change. Raises as above."""
    if remote.is_url(place.location):
        return Stamp(tuple(remote.files(place.location)))
    path = Path(place.location)
    parts = [path]
    with suppress(ModelError):
        found = identify(path)
        parts = [found.path, *filter(None, [found.weights]), path / warmup.RECORDS]
    files, touched = [], 0.0
    for file in sorted({file for part in (*parts, weights) if part for file in companions(part)}):
        facts = file.stat()
        files.append((file, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))
        # A copy may keep an old modification time, but it cannot keep the change time.
        touched = max(touched, facts.st_ctime)
    return Stamp(tuple(files), touched or None)
