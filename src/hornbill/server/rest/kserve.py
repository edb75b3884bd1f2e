"""The routes of the Open Inference Protocol (KServe V2), with Triton's binary tensors."""

from hornbill.protocol import v2, v2_json
from hornbill.server.rest import compression
from hornbill.server.rest.exchange import JSON, Reply, Request, RestCall, json_reply
from hornbill.server.service import Service, calls, redirects
from hornbill.server.service.jobs import Answer, Api, Job
from hornbill.server.service.status import Refusal
from hornbill.steps.routing import for_raw_rows

_JSON_LENGTH = b"inference-header-content-length"


def _infer(service: Service, call: RestCall) -> Job:
    """Run the default signature, or the one that the parameter `signature_name` names."""
    headers = call.plan.headers
    asked = v2_json.decode_request(call.body, headers.get(_JSON_LENGTH), service.settings.limits)
    servable = call.find(service, call.plan.target)
    signature = servable.model.signature(asked.signature_name)
    named = bool(asked.signature_name)
    raw = for_raw_rows(signature, servable.model.signatures)
    if asked.type_error and raw.columns.keys().isdisjoint(asked.feed):
        raise asked.type_error
    signature, feed = redirects.redirected(servable.model, signature, named, asked.feed)
    if asked.type_error and not signature.columns:
        raise asked.type_error
    calls.check_outputs(signature, asked.outputs)
    # Most clients offer a list of codings by habit. Only one that names a single coding means it.
    coding = headers.get(b"accept-encoding", b"")

    def write(answer: Answer) -> bytes:
        outputs = calls.as_tensors(answer)
        head, tensors = v2_json.encode_reply(asked, servable.name, servable.version, outputs)
        body = b"".join([head, *tensors])
        binary = (b"content-type", b"application/octet-stream"), (_JSON_LENGTH, b"%d" % len(head))
        call.reply_headers = binary if tensors else JSON
        if coding not in compression.CODINGS:
            return body
        call.reply_headers += ((b"content-encoding", coding),)
        return compression.compress(coding, body)

    job = Job([call], servable, signature, calls.as_input(call, signature, feed), [write])
    if coding in compression.CODINGS:
        job.quick_values = 0
    return job


INFER = Api("infer", _infer)


async def model_ready(request: Request) -> Reply:
    """Whether this model or version answers."""
    name = request.target.name
    request.service.catalog.listing(name)
    try:
        request.find()
    except Refusal:
        return json_reply({"name": name, "ready": False}, 503)
    return json_reply({"name": name, "ready": True})


async def model_metadata(request: Request) -> Reply:
    """The served versions, and the tensors of the signature for raw rows, or else the default's."""
    servable = request.find()
    versions = request.service.catalog.listing(servable.name).servables
    signature = for_raw_rows(servable.model.signature(), servable.model.signatures)
    return json_reply(v2.model_metadata(servable.name, versions, signature))


async def server_metadata(_: Request) -> Reply:
    """The server's name, version and extensions."""
    return json_reply(v2.server_metadata())
