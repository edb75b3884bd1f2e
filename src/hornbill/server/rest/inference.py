"""TensorFlow Serving's inference routes. As there, a body is parsed before its model is found."""

from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import Any

from hornbill.core.signature import Signature
from hornbill.errors import HornbillError, InputError
from hornbill.protocol import examples_json, messages, type_marks, uploads
from hornbill.protocol.json_bodies import LARGE_BYTES
from hornbill.protocol.predict import (
    PredictRequest,
    TableDecoder,
    decode_request,
    encode_replies,
    encode_reply,
    encode_values,
)
from hornbill.runtime.defaults import signature_for_files
from hornbill.server.rest.exchange import RestCall
from hornbill.server.service import Service, merging, redirects, tasks
from hornbill.server.service.catalog import Servable
from hornbill.server.service.jobs import Answer, Api, BatchReader, Job

_JSON_STARTS = (b"{", BOM_UTF8)


def _predict(service: Service, call: RestCall) -> Job:
    """Run a signature on rows (`instances`), on whole tensors (`inputs`), or on uploaded files."""
    body, headers = call.body, call.plan.headers
    kind = headers.get(b"content-type", b"")
    if not body.startswith(_JSON_STARTS) and uploads.is_upload(kind, body):
        job = _read_files(service, call, kind)
    else:
        job, call.as_json = _read_json(service, call), body
    if mark := headers.get(type_marks.HEADER):
        type_marks.check(mark, job.servable.model.report.signature_defs.get(job.signature.name, {}))
    return job


def _read_files(service: Service, call: RestCall, kind: bytes) -> Job:
    servable = call.find(service, call.plan.target)
    signature = signature_for_files(servable.model)
    if b"multipart" in kind.lower():
        call.needs_thread()
    files = uploads.files(kind, call.body, service.settings.limits)
    return Job([call], servable, signature, files, [_write_rows])


def _read_json(service: Service, call: RestCall) -> Job:
    body, limits = call.body, service.settings.limits
    try:
        asked = decode_request(body, limits)
    except InputError:
        if call.version is None:  # the failure counts under a version, if there is one
            with suppress(HornbillError):
                call.find(service, call.plan.target)
        raise
    servable = call.find(service, call.plan.target)
    model, write = servable.model, _write_rows if asked.in_rows else _write_columns
    addressed, files = model.signature(asked.signature_name), asked.files()
    named, x = bool(asked.signature_name), b"" if files else asked.values
    signature = redirects.chosen(model, addressed, named, x, bool(files))
    if len(body) >= LARGE_BYTES and signature.any_input:
        asked = decode_request(body, limits, plain=True)
    if files and redirects.is_for_files(signature, addressed):
        asked = PredictRequest(None, True, files)
    feed = asked.feed(signature)
    if call.on_thread and not (signature.any_input or signature.columns):
        feed = signature.validate(feed)[0]  # here, since this is on a thread
    return Job([call], servable, signature, feed, [write])


def _table_reader(service: Service, servable: Servable) -> BatchReader | None:
    """A reader for calls that send rows of plain numbers to the default signature."""
    try:
        signature = servable.model.signature()
    except InputError:
        return None
    decoder = TableDecoder.of(signature, service.settings.limits)
    if not (decoder and merging.allows_merging(signature)) or redirects.judges_numbers(
        servable.model
    ):
        return None

    def read(calls: list[Any]) -> tuple[Job | None, list[Any]]:
        bodies, others = [], []
        for call in calls:
            call.version = servable.version
            is_plain = call.body[:1] == b"{" and type_marks.HEADER not in call.plan.headers
            bodies.append(call.body if is_plain else b"")
        feed, sizes = decoder.decode(bodies)
        if 0 in sizes:
            others = [call for call, size in zip(calls, sizes, strict=True) if not size]
            calls, sizes = list(compress(calls, sizes)), list(filter(None, sizes))
        writers = [_write_rows] * len(calls)
        job = Job(calls, servable, signature, feed, writers, sizes, encode_replies)
        return job if calls else None, others

    return read


def _write(in_rows: bool, answer: Answer) -> bytes:
    if isinstance(answer, list):
        return encode_values(answer, in_rows)
    return encode_reply(answer, in_rows)


_write_rows: Callable[[Answer], bytes] = partial(_write, True)
_write_columns: Callable[[Answer], bytes] = partial(_write, False)


def _classify(service: Service, call: RestCall) -> Job:
    """Score the classes of each example."""
    return _read_examples(service, call, tasks.CLASSIFICATION, examples_json.encode_classifications)


def _regress(service: Service, call: RestCall) -> Job:
    """Give a number for each example."""
    return _read_examples(service, call, tasks.REGRESSION, examples_json.encode_regressions)


def _read_examples(
    service: Service, call: RestCall, task: tasks.Task, encode: Callable[[Any], bytes]
) -> Job:
    limits = service.settings.limits
    asked = examples_json.read_request(call.body, limits)
    if found := _for_raw_rows(service, call, asked.signature_name):
        servable, signature = found
        task.check(signature)
        if asked.context is not None:  # which is copied into each row
            call.needs_thread()
        rows = asked.raw_rows(signature.columns, limits)
    else:
        asked.fill(message := messages.ClassificationRequest())
        servable = call.find(service, call.plan.target)
        signature = redirects.for_examples(servable.model, asked.signature_name)
        task.check(signature)
        rows = tasks.rows_in(service, call, signature, message.input)
    result = task.response().result
    return tasks.job_for(call, servable, signature, task, rows, result, partial(encode, result))


def _for_raw_rows(service: Service, call: RestCall, name: str) -> tuple[Servable, Signature] | None:
    """The version and the signature, if the request's examples are raw rows."""
    try:
        servable = call.find(service, call.plan.target)
        signature = redirects.for_examples(servable.model, name)
    except HornbillError:  # it is reported later, after any error in the body
        return None
    return (servable, signature) if signature.columns else None


PREDICT = Api("predict", _predict, _table_reader)
CLASSIFY = Api("classify", _classify)
REGRESS = Api("regress", _regress)
