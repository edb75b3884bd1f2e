"""From a picture's bytes to a model's input, and from its scores to labels, with no TensorFlow.

`Steps` and `Ranking` are plain descriptions, which an export turns into TensorFlow operations.
Only `decoding` and `pixels` import Pillow, so a model that takes no pictures never pays for it.
"""

from hornbill.pictures.formats import format_of
from hornbill.pictures.labels import read_labels
from hornbill.pictures.ranking import Ranking
from hornbill.pictures.steps import INPUT, NO_SCALE, RESIZES, SCALES, SIGNATURE, Scale, Steps

__all__ = [
    "INPUT",
    "NO_SCALE",
    "RESIZES",
    "SCALES",
    "SIGNATURE",
    "Ranking",
    "Scale",
    "Steps",
    "format_of",
    "read_labels",
]
