"""What every part of the reader says, and allows, when a file asks for more than data may."""

from hornbill.errors import ModelError

_ALWAYS_ALLOWED = 64 << 20
_GREATEST_RATIO = 100
"""Trained weights hardly compress, and those pruned to 99% zeros shrink about 50 times."""


def refusal(what: str) -> ModelError:
    return ModelError(
        f"A model file must be data alone, and {what}. "
        "If the file is your own, load it with trust=True (--trust)."
    )


def check_size(name: str, declared: int, stored: int) -> None:
    """Refuse a file of `stored` bytes that would fill `declared` bytes of memory."""
    if declared > _ALWAYS_ALLOWED + _GREATEST_RATIO * stored:
        raise refusal(f"{name} would grow from {stored:,} bytes to {declared:,}")
