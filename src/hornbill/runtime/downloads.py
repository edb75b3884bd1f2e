"""Downloads, kept as cache entries: private, whole or absent, bounded, and made once."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hornbill import remote
from hornbill.errors import ModelError
from hornbill.runtime import cache


@contextmanager
def downloaded(url: str, keep: bool = True) -> Iterator[Path]:
    """A local copy of the file or folder at `url`, as it is now.

    Unless asked to `keep` it for the next time, it is removed after the block.
    """
    if not (listed := remote.files(url)):
        raise ModelError(f"Expected a model at {remote.shown(url)}; it is empty. Check the URL.")
    # Without a tag from the server, nothing shows that an earlier copy is still right.
    once = None if all(file.tag for file in listed) else os.urandom(16)
    key = hashlib.sha256(repr((listed, once)).encode()).hexdigest()[:32]
    if not (entry := cache.find(key)):
        root = cache.writable_root()
        with cache.filling(root, key) as draft:
            if draft:
                remote.download(listed, draft / "files")
                if remote.files(url) != listed:
                    raise ModelError(f"{remote.shown(url)} changed as it was fetched. Try again.")
        if not (entry := cache.find(key)):
            raise ModelError("The cache keeps losing this download. Raise HORNBILL_CACHE_MB.")
    try:
        yield entry.folder / "files" / listed[0].name.partition("/")[0]
    finally:
        entry.release()
        if once or not keep:
            cache.remove_unless_held(entry.folder)
