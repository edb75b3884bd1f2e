"""Every model format. docs/contributing/extending.md shows how to add one."""

from hornbill.core.bundle import GraphKind
from hornbill.formats.base import Format

_KERAS_READER = "hornbill.tf.readers.keras_files:read"
_ARCHITECTURES = (
    rb"""[^\0]*class_name[\\"']*\s*:""",
    rb'(?s:\s*\{.*"layers": *\[|(.*\n)?layers:\r?\n-)',  # Keras 0.3
    rb"\xff\xfe[\"{]\0|\xfe\xff\0[\"{]",  # JSON in UTF-16
)
_TFJS = rb'[^\0]*("(modelTopology|weightsManifest)"\s*:|"format"\s*:\s*"(layers|graph)-model")'

HDF5 = Format("HDF5", _KERAS_READER, rb"\x89HDF\r\n", has_layers=True)
KERAS = Format("Keras", _KERAS_READER, has_layers=True)
"""A `.keras` file, zipped or not. It is recognised by the names of its members."""
ARCHITECTURE = Format("JSON or YAML", _KERAS_READER, b"|".join(_ARCHITECTURES), has_layers=True)
TFJS = Format("TensorFlow.js", _KERAS_READER, rb"(\xef\xbb\xbf)?\s*\{" + _TFJS, has_layers=True)
TFLITE = Format("TFLite", "hornbill.formats.tflite:read", rb"(?s).{4}TFL3", writes=GraphKind.TFLITE)
GRAPH = Format("TensorFlow graph", "hornbill.tf.readers.graphs:read")
"""A SavedModel, session bundle, checkpoint or frozen graph. Any unrecognised file may be one."""

ARCHIVE = Format("archive", "", rb"(?s)\x1f\x8b|BZh[1-9]1AY|\xfd7zXZ|.{257}ustar")
"""It has no reader: it is unpacked, and the model inside it is read."""
PICKLE = Format("pickle", "")
"""A pickle or a joblib file. It has no reader: the model that it wraps is taken out, and read."""
OPTIONS = Format("options file", "")
"""A `.toml` file, known by its name. It has no reader: the model that it names is read."""
BUILT = Format("weights and code", "hornbill.tf.readers.built:read", has_layers=True)
"""Any file of weights, where the option `build` makes the model. No path is identified as one."""
SNAPSHOT = Format("Keras object", "hornbill.tf.readers.snapshots:read", has_layers=True)
"""A live Keras model that `load` has just written. No path is identified as one."""

FORMATS = [
    HDF5,
    TFLITE,
    ARCHIVE,
    TFJS,
    ARCHITECTURE,
    KERAS,
    GRAPH,
]
"""A file has the first of these formats whose `magic` it matches."""
