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

_MODEL_FILES = (".h5", ".hdf5", ".keras", ".tflite", ".pb", ".pbtxt", ".meta")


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
    if not remote.is_url(base):
        found = folders.versions(Path(base))
        return {number: Place(str(path), path == Path(base)) for number, path in found.items()}
    if (children := remote.children(base)) is None:
        return {1: Place(base, alone=True)}
    numbered = {
        number: Place(url)
        for name, url in sorted(children.items())
        if url.endswith("/") and (number := folders.version_number(name)) is not None
    }
    if not numbered and any(name.lower().endswith(_MODEL_FILES) for name in children):
        return {1: Place(base, alone=True)}
    return numbered


def stamp(place: Place, weights: Path | None = None) -> Stamp:
    """Of what `load` would read, so that a log beside a model is no change. Raises as above."""
    if remote.is_url(place.location):
        return Stamp(tuple(remote.files(place.location)))
    path = Path(place.location)
    parts = [path]
    if path.is_dir():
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
