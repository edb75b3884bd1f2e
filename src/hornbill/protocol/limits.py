"""How much one request may hold. Each limit is a flag of `hornbill serve`, of the same name."""

from dataclasses import dataclass

from hornbill.errors import InputError

MB = 1 << 20


class TooLargeError(InputError):
    """A request is past a limit: 413, or RESOURCE_EXHAUSTED. The message names the flag."""


@dataclass(frozen=True, slots=True)
class Limits:
    max_body_mb: int = 128
    """As sent, and again once inflated. 32 pictures of 224 by 224 pixels are 96 MB of JSON."""
    max_tensor_mb: int = 256
    """All of a request's tensors, at the size that their shapes claim."""
    max_rows: int = 1_000_000
    max_nesting: int = 64
    """Of lists and objects in JSON."""
