"""Making a version appear whole, under a number of its own."""

import os
import secrets
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from hornbill.errors import OptionError
from hornbill.remote import is_url
from hornbill.sources import is_model_folder

_DRAFT = ".hornbill-draft-"
_ABANDONED_SECONDS = 24 * 3600


def destination(dest: str | os.PathLike[str], may_be_file: bool) -> Path:
    """Raises OptionError unless versions, or a .tflite file, can go there."""
    if is_url(dest):
        raise OptionError(f"dest must be a folder on this machine; got {dest}. Upload it after.")
    path = Path(dest).expanduser().absolute()
    if path.suffix == ".tflite":
        if not may_be_file:
            raise OptionError(f'{path.name} names a .tflite file. Add format="tflite" (--format).')
    elif path.exists() and (not path.is_dir() or is_model_folder(path)):
        raise OptionError(
            f"dest must be a folder of numbered versions, or a new one; {path} is "
            f"{'a model' if path.is_dir() else 'a file'}. Name another."
        )
    return path


class Draft:
    """A hidden folder, which servers pass over, on the same file system as `dest`."""

    def __init__(self, dest: Path) -> None:
        self._dest, self._is_file = dest, dest.suffix == ".tflite"
        home = dest.parent if self._is_file else dest
        for old in home.glob(f"{_DRAFT}*"):
            with suppress(OSError):
                if old.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    shutil.rmtree(old)
        # Not mkdtemp, whose folders ignore the umask.
        self._scratch = home / f"{_DRAFT}{secrets.token_hex(8)}"
        self.folder = self._scratch / "version"

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)

    def publish(self) -> Path:
        for path in (*self.folder.rglob("*"), self.folder):
            _flush(path)
        if self._is_file:
            return (self.folder / "model.tflite").replace(self._dest)
        while True:
            names = (item.name for item in self._dest.iterdir())
            last = max((int(name) for name in names if name.isdecimal()), default=0)
            version = self._dest / str(last + 1)
            try:
                self.folder.rename(version)  # which never replaces a folder with files in it
            except OSError:
                if not version.exists():
                    raise
            else:
                _flush(self._dest)
                return version


def _flush(path: Path) -> None:
    """A full disk may say so only now, and a power cut must not leave a name without contents."""
    if sys.platform == "win32" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
