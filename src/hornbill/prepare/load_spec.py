"""`LoadSpec`: what one load asks for, and the cache key of its first stage, reading.

The source's own files and the options give a `family`. For most models that is the key too. One
whose reading used more, such as weight shards or the modules that `custom_objects` imports, has
an entry for each state of those. Its key begins as the family's does, and the entry holds the
record of what was read. A load takes the entry whose record still matches.
"""

import functools
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hornbill import cache
from hornbill.cache.reads import Reads, edition, state
from hornbill.core.options import Options
from hornbill.engines.registry import check_name
from hornbill.errors import ModelError
from hornbill.formats.sources import companions, identify
from hornbill.prepare import software
from hornbill.process.gpu import Gpu
from hornbill.process.machine import usable_cores
from hornbill.redaction import redact

if TYPE_CHECKING:
    from hornbill.prepare.int8.quantization import Quantization

_RECORD = "reads.json"
_FAMILY_DIGITS = 16


class LoadSpec:
    """A source and the options of its load. Raises ModelError if the source cannot be hashed.

    Once it has found or made its read entry, it is pinned: from then on it means that entry,
    whatever changes on disk. `workers` is how many processes will run the model side by side.
    """

    quantization: "Quantization | None" = None
    """Set for an int8 load, once its float stages are done."""
    provisional = False
    """Whether the model is to run on its reference as soon as it is read, with no later stage."""

    def __init__(self, source: Path, options: Options, workers: int = 1) -> None:
        check_name(options.engine)
        self.source, self.options = source, options
        self.threads = options.threads or usable_cores()
        """For a first load, and for the reference's subprocess, which all the workers share."""
        self.engine_threads = options.threads or max(1, self.threads // workers)
        """For the engines in each worker, and for the trials that choose them."""
        self.gpu = Gpu.named(options.device, options.gpu_memory_mb)
        with _readable():
            self.found = identify(source)
        self._digest = self._read()
        # Pickled objects refer to code that may have changed, so they never meet an old entry.
        is_pickled = isinstance(options.custom_objects or options.build, bytes)
        once = os.urandom(16) if is_pickled else None
        self.software = software.installed()
        """Noted once, so that the caller and its subprocesses make the same keys."""
        self.family = self.key = cache.key_of(self._digest, once, self.software.reading)
        self.reads: Reads | None = None
        """What reading used beyond the source's own files. None until the spec is pinned."""
        self.working_folder: Path | None = None
        with suppress(FileNotFoundError):
            self.working_folder = Path.cwd()
        folders = [Path(self.working_folder or "", str(folder)) for folder in sys.path]
        self._import_path = cache.key_of(folders, os.environ.get("PYTHONPATH"))

    @property
    def name(self) -> str:
        """The source's name for messages. For a version folder it is like `mnist/1`."""
        return "/".join(self.source.parts[-2 if self.source.name.isdecimal() else -1 :])

    @property
    def paths(self) -> list[Path]:
        """The source, and each option that names a file for reading."""
        return [part for part in self._parts() if isinstance(part, Path)]

    def files(self) -> list[Path]:
        """Every file whose content is in `family`."""
        with _readable():
            return [file for path in self.paths for file in companions(path)]

    def find(self) -> cache.Entry | None:
        """The cache's entry for this spec's read stage, if any. Finding one pins the spec."""
        if self.reads is not None:
            return cache.find(self.key)
        for reads in self._matching_records():
            if entry := cache.find(self._key_for(reads)):
                self.pin(reads)
                return entry
        return None

    def pin(self, reads: Reads) -> None:
        """Fix the key to that of the entry made from `reads`.

        Raises ModelError if the spec was pinned to other content before.
        """
        if self.reads is None:
            self.reads, self.key = reads, self._key_for(reads)
        elif not self.reads.same_content(reads):
            raise ModelError(
                f"The cache no longer holds {self.name!r}, and files that it was made from have "
                "changed since it was loaded. Load it again."
            )

    def save_record(self, draft: Path) -> None:
        if self.reads and self.reads != Reads():
            self.reads.save(draft / _RECORD)

    def check_available(self) -> None:
        """Raises ModelError if the source is known to be gone for good."""

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Raises ModelError unless the source had the key's content all through the block."""
        before = list(map(edition, self.files()))
        yield
        if self._read() != self._digest or list(map(edition, self.files())) != before:
            raise ModelError(f"{self.source} has changed since its load began. Load it again.")

    def _matching_records(self) -> Iterator[Reads]:
        yield Reads()
        now = functools.cache(state)
        for folder in cache.starting_with(self.family[:_FAMILY_DIGITS]):
            with suppress(OSError, ValueError, TypeError, KeyError):
                reads = Reads.load(folder / _RECORD)
                is_ours = self._key_for(reads) == folder.name and not reads.nonce
                if is_ours and all(now(kind, name) == was for kind, name, was in reads.seen):
                    yield reads

    def _key_for(self, reads: Reads) -> str:
        """The key of the entry made from `reads`.

        A record has absolute paths, so the key includes whatever decided those paths.
        """
        if reads == Reads():
            return self.family
        working_folder = reads.used_working_folder and self.working_folder
        import_path = reads.used_import_path and self._import_path
        digest = cache.key_of(self.family, reads, self.paths, working_folder, import_path)
        return self.family[:_FAMILY_DIGITS] + digest[_FAMILY_DIGITS:]

    def _parts(self) -> list[object]:
        builder = self.options.script if self.options.build else None
        return [self.found.path, self.found.weights, builder, *self.options.bundled().values()]

    def _read(self) -> bytes:
        with _readable():
            contents = [_content(p) if isinstance(p, Path) else p for p in self._parts()]
        return hashlib.sha256(repr(contents).encode()).digest()


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        error.filename = redact(str(error.filename))  # it may be a URL that was taken for a path
        raise ModelError(
            f"Expected a file or folder that can be read at {error.filename}; the system says: "
            f"{error.strerror}. Check the path and its permissions."
        ) from None


def _content(path: Path) -> bytes:
    """Hash the files of `path`. A lone file's name is left out, so a renamed copy matches."""
    digest = hashlib.sha256()
    for file in companions(path) or [path]:
        with file.open("rb") as stream:
            digest.update(bytes(file).removeprefix(bytes(path)).removeprefix(bytes(path.parent)))
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.digest()
