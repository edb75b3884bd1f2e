"""Finding models and their versions on disk."""

import os
from dataclasses import dataclass
from pathlib import Path

from hornbill.errors import ModelError
from hornbill.sources import companions, is_model_folder, models_in


@dataclass(frozen=True)
class Source:
    """One version of a named model, and the path that `load` opens it by."""

    name: str
    version: int
    path: Path


def discover(path: Path) -> list[Source]:
    """What to serve from a model, a folder of numbered versions, or a folder of those."""
    if not path.is_dir():
        if not companions(path):
            raise ModelError(f"There is no file or folder at {str(path)!r}.")
        return [Source(_name(path), 1, path)]
    if source := _versioned(path):
        return [source]
    sources = [
        Source(_name(path), 1, path) if found.weights else Source(_name(found.path), 1, found.path)
        for found in models_in(path, depth=0)
    ]
    for child in filter(Path.is_dir, sorted(path.glob("[!.]*"))):
        if source := _versioned(child):
            sources.append(source)
        elif len(models_in(child, depth=0)) == 1:
            sources.append(Source(_name(child), 1, child))
    if not sources:
        raise ModelError(
            f"Found no model in {str(path)!r}. Expected a SavedModel, model files, or numbered "
            "version folders such as '1'."
        )
    return sorted(sources, key=lambda source: source.name)


def locate(path: Path) -> Source:
    """The one model that `path` means."""
    sources = discover(path)
    if len(sources) > 1:
        raise ModelError(
            f"Expected one model, but {str(path)!r} holds {[source.name for source in sources]}. "
            "Give the path of one of them."
        )
    return sources[0]


def _versioned(folder: Path) -> Source | None:
    """A folder that is a model, or the highest of its numbered versions."""
    if is_model_folder(folder):
        return Source(_name(folder), 1, folder)
    versions = [child for child in folder.iterdir() if child.is_dir() and child.name.isdecimal()]
    if not versions:
        return None
    highest = max(versions, key=lambda version: int(version.name))
    return Source(_name(folder), int(highest.name), highest)


def _name(path: Path) -> str:
    named = Path(os.path.abspath(path))  # noqa: PTH100 (`resolve` would rename a link)
    if path.is_dir():
        return named.name.removesuffix(".keras")
    return named.stem.removesuffix(".tar").removesuffix(".ckpt")
