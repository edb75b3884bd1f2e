"""The user's own layers and functions."""

import pickle
import runpy
from pathlib import Path
from typing import Any

from hornbill.tf.era import Era


def load(given: Path | bytes | None, keras: Any, era: Era) -> dict[str, Any]:
    if given is None:
        return {}
    if isinstance(given, bytes):
        return dict(pickle.loads(given))
    return {k: v for k, v in runpy.run_path(str(given)).items() if callable(v)}
