"""Keras 1 and Theano files, rewritten as Keras 2.0 on TensorFlow would have saved them."""

from hornbill.tf.readers.keras_files.saved import Saved

LAYERS: dict[str, type] = {}


def upgrade(saved: Saved) -> Saved:
    return saved


def from_theano(saved: Saved) -> Saved:
    return saved
