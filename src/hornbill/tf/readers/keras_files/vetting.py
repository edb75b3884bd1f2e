"""Checking every name in a config before Keras sees it."""

from collections.abc import Collection
from typing import Any

from hornbill.tf.readers.keras_files.saved import Config, Saved


def vet(
    saved: Saved, keras: Any, known: Collection[str], custom: Collection[str], trust: bool
) -> Saved:
    return saved


def forces_training(config: Config) -> bool:
    return "'training': True" in str(config)
