"""Every error that Hornbill raises on purpose.

HornbillError
├── InputError     the request is wrong; the model is unharmed
├── OptionError    an option of `load` is wrong
├── ModelError     the file cannot be opened as asked, or the model was closed
│   └── NoTensorFlowError, DiskFullError
├── EngineError    an engine or its process failed; the request may be fine
└── RemoteError    a server failed a `Client`'s call, for a reason other than the input
    ├── NotFoundError, AccessError
    └── UnavailableError, DeadlineError

A message says what was expected, what came and what to do.
"""

import re
from typing import Any

from hornbill.redaction import redact

# A URL, or the folders of an absolute path. Tensor names have slashes too, but start with none.
_WHEREABOUTS = r"""(?:\b[a-z][a-z0-9]+:/|\b[A-Za-z]:|(?<![\w.)\]]))[/\\][^\s'"]*[/\\]"""
_QUOTED_FOLDERS = r"""(?<=[\s(]['"])/[^'"\n]*/"""
# TensorFlow escapes the quotes and line breaks in an assertion's text.
_TRACEBACK = r'(?s)(\\n ?)?(Traceback \(most|Original stack trace|File \\?"[^"]*", line).*'


class HornbillError(Exception):
    """The base of every error that Hornbill raises. Its message shows no URL's secrets."""

    def __init__(self, *args: object) -> None:
        super().__init__(*[redact(arg) if isinstance(arg, str) else arg for arg in args])


class InputError(HornbillError, ValueError):
    """The model cannot take this input. Later calls are unharmed.

    The message is safe to show to whoever sent the input. If a step refused one row, `row` is its
    number in the request, and `reason` is the message without that number.
    """

    def __init__(
        self, *args: object, row: int | None = None, reason: str = "", fitting: Any = None
    ) -> None:
        super().__init__(*args)
        # Which of the checked values were valid, as booleans with the input's first axis. It lets
        # a server take the bad requests out of a batch.
        self.fitting = fitting
        self.row, self.reason = row, redact(reason) if reason else str(self)


class OptionError(HornbillError, ValueError):
    """An option is wrong, or asks for what this model or machine cannot do."""


class ModelError(HornbillError):
    """The model cannot be opened or written as asked, or has been closed."""


class NoTensorFlowError(ModelError):
    """This needs TensorFlow, which is not installed."""


class DiskFullError(ModelError, OSError):
    """There was no room to write a cache entry or an export. Nothing of it is left."""


class EngineError(HornbillError):
    """An engine, or the process that it runs in, failed for a reason other than the input.

    A subprocess that dies is replaced, and the call tried once more, unless the model keeps state.
    """


class RemoteError(HornbillError):
    """A server failed a `Client`'s call, for a reason other than the input."""


class NotFoundError(RemoteError):
    """The server has no such model or version."""


class AccessError(RemoteError):
    """The server refused the call, because the API key is missing or wrong."""


class UnavailableError(RemoteError, ConnectionError):
    """The server is out of reach or too busy, or the TLS handshake failed."""


class DeadlineError(RemoteError, TimeoutError):
    """The server gave no answer within the call's `timeout`."""


def for_strangers(text: str) -> str:
    """Another program's message, without its traceback or the folders that it names."""
    text = redact(re.sub(_TRACEBACK, "", text))
    return re.sub(f"{_QUOTED_FOLDERS}|{_WHEREABOUTS}", "", text).strip()
