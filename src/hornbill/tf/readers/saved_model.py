"""SavedModels of TensorFlow 1 and 2, which are already what a bundle needs."""

import shutil
from pathlib import Path

from tensorflow.python.saved_model import loader_impl

from hornbill.tf.readers.reading import Reading

_PARTS = ("saved_model.pb", "saved_model.pbtxt", "variables", "assets")


def recognises(source: Path) -> bool:
    return (source / "saved_model.pb").is_file() or (source / "saved_model.pbtxt").is_file()


def read(source: Path, folder: Path) -> Reading:
    for part in _PARTS:
        for path in [source / part, *(source / part).rglob("*")]:
            if path.is_file():
                copy = folder / path.relative_to(source)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
    version = (
        loader_impl.parse_saved_model(str(folder)).meta_graphs[0].meta_info_def.tensorflow_version
    )
    return Reading("SavedModel", f"TensorFlow {version or '(version not recorded)'}")
