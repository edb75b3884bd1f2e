"""Records a share of the answered requests as REST bodies, one a line, for `hornbill check`."""

import asyncio
import json
import logging
import os
import random
import stat
import sys
from base64 import b64encode
from codecs import BOM_UTF8
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hornbill.errors import InputError
from hornbill.protocol import json_tensors
from hornbill.protocol.limits import MB

log = logging.getLogger("hornbill")

MAX_MB = 100
# While more than this waits for a slow disk, further requests go unrecorded.
_MOST_WAITING_BYTES = 64 * MB


@dataclass(frozen=True)
class Recording:
    """Which share of a model's requests is recorded, and where."""

    prefix: str
    """The file's path, up to the model's name."""
    share: float

    def samples(self) -> bool:
        """Draw whether one request is among the share."""
        return random.random() < self.share

    def file(self, model: str) -> Path:
        return Path(f"{self.prefix}{model}.jsonl")


class Recorder:
    """One worker's writer. Call it on the event loop; only its own thread touches the disk.

    A failure to record is logged once, and fails no request.
    """

    def __init__(self, max_mb: int) -> None:
        self._max_mb = max_mb
        self._writer = ThreadPoolExecutor(1, "recorder")  # whose thread starts with the first line
        self._queued_bytes = self._finished_bytes = 0  # each is changed by one thread only
        self._warned: set[str] = set()

    def line(self, signature: str, feed: Any) -> bytes | None:
        """A request as a `:predict` body, if JSON can carry it. Any thread may call this."""
        try:
            return _as_body(signature, feed)
        except (InputError, TypeError, ValueError):
            self._warn(f"Requests to {signature!r} go unrecorded: JSON cannot carry their values.")
            return None

    def write(self, file: Path, body: bytes) -> None:
        if self._queued_bytes - self._finished_bytes > _MOST_WAITING_BYTES:
            self._warn(f"Some requests go unrecorded: they come faster than {file} is written.")
            return
        self._queued_bytes += len(body)
        self._writer.submit(self._write, file, body)

    async def flush(self) -> None:
        if self._queued_bytes > self._finished_bytes:
            await asyncio.wrap_future(self._writer.submit(lambda: None))

    def _write(self, file: Path, body: bytes) -> None:
        # In JSON a line break can only stand between tokens, so a space does as well.
        line = body.removeprefix(BOM_UTF8).replace(b"\n", b" ").replace(b"\r", b" ") + b"\n"
        try:
            if not _append(file, line, self._max_mb * MB):
                self._warn(
                    f"Requests go unrecorded: {file} would pass {self._max_mb} MB. Move it away "
                    "to record more, or raise --record_max_mb."
                )
        except OSError as error:
            self._warn(f"Requests go unrecorded: {file} cannot be written. {error}")
        finally:
            self._finished_bytes += len(body)

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning("%s", message)


def _append(file: Path, line: bytes, most_bytes: int) -> bool:
    """Add a whole line to a file that only its owner may read. Returns False if it does not fit.

    The file is opened each time, so that it can be moved away while the server runs.
    """
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    with open(file, "ab", buffering=0, opener=_open_privately) as stream:
        if sys.platform != "win32":
            import fcntl

            found = os.fstat(stream.fileno())
            if found.st_uid != os.geteuid() or not stat.S_ISREG(found.st_mode):
                raise OSError("Expected a plain file of the server's user. Remove it.")
            os.fchmod(stream.fileno(), 0o600)
            fcntl.flock(stream, fcntl.LOCK_EX)  # every worker appends to this file
        size = stream.seek(0, os.SEEK_END)
        if size + len(line) > most_bytes:
            return False
        if stream.write(line) < len(line):
            stream.truncate(size)
            raise OSError("The disk is full.")
    return True


def _open_privately(path: str, flags: int) -> int:
    if sys.platform != "win32":
        flags |= os.O_NOFOLLOW | os.O_NONBLOCK  # a link could lead anywhere, and a pipe would hang
    return os.open(path, flags, 0o600)


def _as_body(signature: str, feed: Any) -> bytes:
    return b'{"signature_name":%b,"inputs":%b}' % (_as_json(signature), _as_json(feed))


def _as_json(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        return json_tensors.dumps("", value, binary=True)
    if isinstance(value, dict):
        return b"{%b}" % b",".join(_as_json(k) + b":" + _as_json(v) for k, v in value.items())
    return json.dumps(value, default=_spelt).encode()


def _spelt(value: Any) -> Any:
    is_numpy = isinstance(value, np.ndarray | np.generic)
    return value.tolist() if is_numpy else {"b64": b64encode(value).decode()}
