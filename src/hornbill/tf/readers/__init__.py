"""One reader for each format. Each turns a source into a plain SavedModel."""

from pathlib import Path

from hornbill.errors import ModelError
from hornbill.options import Options
from hornbill.tf.readers import keras_file, saved_model
from hornbill.tf.readers.reading import Reading

__all__ = ["Reading", "read"]


def read(source: Path, options: Options, folder: Path) -> Reading:
    """Write `source` into `folder`, which does not exist yet, as a SavedModel tagged `serve`."""
    if saved_model.recognises(source):
        return saved_model.read(source, folder)
    if keras_file.recognises(source):
        return keras_file.read(source, folder)
    raise ModelError(
        f"Expected a .keras or .h5 file, or a SavedModel's folder; {source.name} is none of these. "
        "Pass the path that the model was saved to."
    )
