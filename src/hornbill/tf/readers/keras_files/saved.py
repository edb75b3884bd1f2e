"""A Keras file's contents, whatever held them."""

from dataclasses import dataclass
from typing import Any

from hornbill.tf.era import Era
from hornbill.values import Arrays

Config = dict[str, Any]
LayerWeights = dict[str, Arrays]
"""By the name of each top-level layer, then by weight name, both in the file's order."""
TOP_LEVEL = "top_level_model_weights"
"""The last key of LayerWeights, where the model has weights that belong to none of its layers."""


@dataclass(frozen=True)
class Store:
    """Weights filed by their place in the object tree, as in `.keras` and `.weights.h5`."""

    arrays: Arrays
    """By path, such as `layers/dense/vars/0`."""
    assets: dict[str, bytes]
    """Vocabularies and the like, by their path under `assets/`."""


@dataclass(frozen=True)
class Saved:
    format: str
    era: Era
    config: Config
    """`{"class_name": ..., "config": ...}` for the whole model, as the file has it."""
    weights: LayerWeights | Store
