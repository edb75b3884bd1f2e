"""What the engines share."""

from typing import Protocol

from hornbill.signature import Arrays

# Names in a bundle's ONNX graph. VALID is an optional extra output: false when the graph has met
# something that TensorFlow would refuse, such as an index out of range.
INPUT, OUTPUT, VALID = "input:", "output:", "valid"


class Declined(Exception):
    """This engine cannot vouch for an answer to this input. TensorFlow has the last word."""


class Engine(Protocol):
    def run(self, feed: Arrays) -> Arrays:
        """New arrays by output name, from any thread. `feed` is judged, and no array is empty."""
