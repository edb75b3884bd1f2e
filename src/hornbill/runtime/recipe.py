"""A recipe: everything that decides what a first load makes, and so the key of its cache entry."""

import hashlib
import sys
from functools import cache
from pathlib import Path

from hornbill.errors import ModelError
from hornbill.options import Options
from hornbill.runtime.machine import processor, usable_cores

_LIBRARIES = ("tensorflow", "keras", "tf_keras", "tf2onnx", "onnx", "openvino", "numpy")


class Recipe:
    """Making one reads every source file. Raises ModelError if that cannot be done."""

    def __init__(self, source: Path, options: Options) -> None:
        self.source, self.options = source, options
        self.threads = options.threads or usable_cores()
        self._digest = self._read()
        # The engine and the default signature are chosen later, per handle, from the same entry.
        parts = (self._digest, _software(), processor(), self.threads)
        self.key = hashlib.sha256(repr(parts).encode()).hexdigest()[:32]

    def check_unchanged(self) -> None:
        if self._read() != self._digest:
            raise ModelError(f"{self.source} has changed since its load began. Load it again.")

    def _read(self) -> bytes:
        try:
            return _content(self.source)
        except OSError as error:
            raise ModelError(
                f"Expected a model file or folder that can be read at {error.filename}; the system "
                f"says: {error.strerror}. Check the path and its permissions."
            ) from None


def _content(path: Path, pattern: str = "*") -> bytes:
    digest = hashlib.sha256()
    files = sorted(p for p in path.rglob(pattern) if p.is_file()) if path.is_dir() else [path]
    for file in files:
        with file.open("rb") as stream:
            digest.update(bytes(file.relative_to(path)) + b"\0")
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.digest()


@cache
def _software() -> str:
    """Hornbill's own source, which tells apart two checkouts of one version, and its libraries.

    An installed distribution's folder is named for its version. Listing those is many times quicker
    than `importlib.metadata`, which a cached load would notice.
    """
    installed = {
        path.name
        for folder in sys.path
        for path in Path(folder).glob("*.dist-info")
        if path.name.lower().startswith(_LIBRARIES)
    }
    return f"{_content(Path(__file__).parents[1], '*.py').hex()} {sorted(installed)}"
