"""Finding models and their versions on disk, by the names of files alone."""

import os
from dataclasses import dataclass
from pathlib import Path

from hornbill.errors import ModelError

_MODEL_SUFFIXES = (".keras", ".h5", ".hdf5")
# A folder that holds one of these is a model: a SavedModel, or an unzipped `.keras` file.
_MODEL_MARKS = ("saved_model.pb", "saved_model.pbtxt", "model.weights.h5")


@dataclass(frozen=True)
class Source:
    """One version of a named model, and the path that `load` opens it by."""

    name: str
    version: int
    path: Path


def discover(path: Path) -> list[Source]:
    """What to serve from a model, a folder of numbered versions, or a folder of those."""
    if not path.exists():
        raise ModelError(f"There is no file or folder at {str(path)!r}.")
    if path.is_file():
        return [Source(path.stem, 1, path)]
    if source := _source(path):
        return [source]
    if sources := [source for child in _children(path) if (source := _source(child))]:
        return sources
    raise ModelError(
        f"Found no model in {str(path)!r}. Expected a SavedModel, numbered version folders "
        f"such as '1', or files that end in {', '.join(_MODEL_SUFFIXES)}."
    )


def locate(path: Path) -> Source:
    """The one model that `path` means."""
    sources = discover(path)
    if len(sources) > 1:
        raise ModelError(
            f"Expected one model, but {str(path)!r} holds {[source.name for source in sources]}. "
            "Give the path of one of them."
        )
    return sources[0]


def _source(path: Path) -> Source | None:
    named = Path(os.path.abspath(path))  # noqa: PTH100 (`resolve` would rename a link)
    name = named.stem if named.suffix.lower() in _MODEL_SUFFIXES else named.name
    if _is_model(path):
        return Source(name, 1, path)
    folders = [child for child in _children(path) if child.is_dir() and child.name.isdecimal()]
    if not folders:
        return None
    highest = max(folders, key=lambda folder: int(folder.name))
    return Source(name, int(highest.name), _model_in(highest))


def _model_in(version: Path) -> Path:
    """The one model in a version's folder; else the folder, for `load` to open or refuse."""
    if _is_model(version):
        return version
    models = [child for child in _children(version) if _is_model(child)]
    return models[0] if len(models) == 1 else version


def _is_model(path: Path) -> bool:
    if path.is_dir():
        return any((path / mark).is_file() for mark in _MODEL_MARKS)
    return path.suffix.lower() in _MODEL_SUFFIXES and not path.name.endswith(".weights.h5")


def _children(path: Path) -> list[Path]:
    return sorted(path.glob("[!.]*"))
