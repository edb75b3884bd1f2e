"""Choosing the signature of a request, by the rule of `steps.routing`."""

from typing import Any

from hornbill.core.signature import Arrays, Signature
from hornbill.errors import InputError
from hornbill.protocol.examples_json import method_of
from hornbill.runtime.defaults import is_file_input, signature_for_files
from hornbill.server.service.catalog import Predictor
from hornbill.steps.routing import for_raw_rows, meant_by


def chosen(model: Predictor, signature: Signature, named: bool, x: Any, files: bool) -> Signature:
    """The signature that answers `x`, which was sent to `signature`. Raises InputError.

    Naming the default hardly counts, since many of TensorFlow Serving's clients always name it.
    `files` says that `x` looks like files, so that a model that takes none says how it could.
    """
    if named and not _is_default(model, signature):
        return signature
    meant = meant_by(x, signature, model.signatures, named)
    if files and not any(spec.dtype.hasobject for spec in meant.inputs.values()):
        return meant if meant.columns else signature_for_files(model)
    return meant


def redirected(
    model: Predictor, signature: Signature, named: bool, feed: Arrays
) -> tuple[Signature, Arrays]:
    """`chosen` for tensors. Files that are sent to the default may come under any name."""
    files = len(feed) == 1 and all(a.dtype.hasobject and is_file_input(n) for n, a in feed.items())
    meant = chosen(model, signature, named, feed, files)
    if len(feed) == 1 and is_for_files(meant, signature):
        return meant, dict.fromkeys(meant.inputs, *feed.values())
    return meant, feed


def for_examples(model: Predictor, name: str) -> Signature:
    """The signature that answers Classify or Regress. Raises InputError.

    Examples that are sent to a default that cannot parse them are raw rows, if it has any.
    """
    signature = model.signature(name)
    if method_of(signature) or not _is_default(model, signature):
        return signature
    raw = for_raw_rows(signature, model.signatures)
    return raw if raw.columns else signature


def judges_numbers(model: Predictor) -> bool:
    """Whether `chosen` may refuse unnamed numbers, as too large to have been scaled."""
    return any(signature.looks_raw for signature in model.signatures.values())


def is_for_files(meant: Signature, addressed: Signature) -> bool:
    """Whether a request was redirected to the signature that takes files."""
    return meant is not addressed and all(map(is_file_input, meant.inputs))


def _is_default(model: Predictor, signature: Signature) -> bool:
    try:
        return signature.name == model.signature().name
    except InputError:
        return False
