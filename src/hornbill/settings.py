"""What surrounds a model: its pixel scale, labels and hooks, and how they travel in a bundle.

assets.extra/hornbill/settings.json    the fields of `Settings` that were given
assets.extra/hornbill/hooks/           the hooks file, and the files beside it that it names
"""

import ast
import json
import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from hornbill.bundle import Bundle
from hornbill.errors import ModelError, OptionError
from hornbill.options import Options
from hornbill.pictures import read_labels

_FILE, _HOOKS = "settings.json", "hooks"
_NAMES = ("image_scale", "image_resize", "labels", "top", "hooks")


@dataclass(frozen=True)
class Settings:
    image_scale: str | None = None
    image_resize: str = "bilinear"
    labels: tuple[str, ...] | None = None
    top: int = 5
    hooks: Path | None = None

    @classmethod
    def of(cls, options: Options, bundle: Bundle | None = None) -> Self:
        """Those in `options`, and for the rest the bundle's. Raises OptionError or ModelError."""
        given = _given(options)
        saved = _read(bundle) if bundle else {}
        if "hooks" in saved and not (options.hooks or options.trust):
            raise ModelError(
                "This model comes with hooks, which are Python code, and its answers depend on "
                "them. If you trust whoever made it, load it with trust=True (--trust). Or read "
                f"assets.extra/hornbill/{_HOOKS}/ in it, and pass your own copy as hooks."
            )
        return replace(cls(), **saved | given)

    def write(self, bundle: Bundle) -> list[str]:
        """Make these the defaults of a later load. Returns the names of the hooks' files."""
        shutil.rmtree(bundle.extra / _HOOKS, ignore_errors=True)
        (bundle.extra / _FILE).unlink(missing_ok=True)
        if self == Settings():
            return []
        bundle.extra.mkdir(parents=True, exist_ok=True)
        data = asdict(self) | {"hooks": self.hooks and self.hooks.name}
        (bundle.extra / _FILE).write_text(json.dumps(data, indent=1))
        if not self.hooks:
            return []
        names = [file.relative_to(self.hooks.parent) for file in _with_named_files(self.hooks)]
        for name in names:
            (bundle.extra / _HOOKS / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.hooks.parent / name, bundle.extra / _HOOKS / name)
        return [name.as_posix() for name in names]


def carry(source: Bundle, target: Bundle) -> None:
    """Copy the settings of `source`, if it has any, unread."""
    if (source.extra / _FILE).is_file():
        shutil.copyfile(source.extra / _FILE, target.extra / _FILE)
        if (source.extra / _HOOKS).is_dir():
            shutil.rmtree(target.extra / _HOOKS, ignore_errors=True)
            shutil.copytree(source.extra / _HOOKS, target.extra / _HOOKS, symlinks=True)


def _given(options: Options) -> dict[str, Any]:
    given = {name: value for name in _NAMES if (value := getattr(options, name)) is not None}
    if "labels" in given:
        given["labels"] = read_labels(given["labels"])
    return given


def _read(bundle: Bundle) -> dict[str, Any]:
    if not (bundle.extra / _FILE).exists():
        return {}
    try:
        data = json.loads((bundle.extra / _FILE).read_bytes())
        data = {name: data[name] for name in _NAMES if data.get(name) is not None}
        # A model file is data: nothing in it may name a path outside it.
        if not isinstance(data.get("labels", []), list):
            raise OptionError("labels must be a list.")
        if "hooks" in data:
            data["hooks"] = bundle.extra / _HOOKS / Path(data["hooks"]).name
        return _given(Options(**data))
    except (ValueError, TypeError, AttributeError) as error:
        raise ModelError(
            f"The model's {_FILE} should hold what `hornbill export` wrote, but it is damaged: "
            f"{error} Export the model again."
        ) from None


def _with_named_files(script: Path) -> list[Path]:
    """A script, the modules beside it that it imports, and the files there that a string names."""
    folder, files = script.parent, [script]
    for file in files:
        if file.suffix == ".py":
            near = _named_in(ast.parse(file.read_bytes()), folder, file.parent)
            files += [path for path in dict.fromkeys(near) if path not in files]
    return files


def _named_in(tree: ast.AST, folder: Path, own: Path) -> Iterator[Path]:
    words = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            whole = getattr(node, "module", None)
            for name in [whole] if whole else [alias.name for alias in node.names]:
                top = name.partition(".")[0]
                yield from folder.glob(f"{top}.py")
                yield from sorted(folder.glob(f"{top}/**/*.py"))
    parts = {part for word in words if isinstance(word, str) for part in word.split("/")}
    for place in dict.fromkeys((folder, own)):
        yield from _named_under(place, parts)


def _named_under(folder: Path, names: set[str]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name in names and path.is_file():
            yield path
        elif path.name in names and path.is_dir() and not path.is_symlink():
            yield from _named_under(path, names)
