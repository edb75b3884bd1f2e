"""The page at `/`, and its own routes.

The files beside this one go out as a single document that holds no data. So it can be the body of
a 401, and ask for the key without fetching anything first.
"""

import asyncio
import base64
import functools
import hashlib
import re
from importlib import resources
from urllib.parse import unquote

from hornbill.server.rest.exchange import Reply, Request, json_reply
from hornbill.server.rest.page import facts

_LINKED = re.compile(r'<link rel="stylesheet" href="(.+?)">|<script src="(.+?)"></script>')
_POLICY = (
    "default-src 'none'; script-src {script}; style-src {style}; img-src blob: data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


async def show(request: Request) -> Reply:
    """For a browser, a page on which to try the models. For others, KServe V1's liveness."""
    reply = document(200) if is_wanted(request.headers) else json_reply({"status": "alive"})
    reply.headers += ((b"vary", b"accept"),)
    return reply


async def model(request: Request) -> Reply:
    """For the page: a version's engine and signatures."""
    return json_reply(await asyncio.to_thread(facts.describe, request.find().model))


async def example(request: Request) -> Reply:
    """For the page: a request for the signature that the header Hornbill-Signature names."""
    name = unquote(request.headers.get(b"hornbill-signature", b""))
    return json_reply(await asyncio.to_thread(facts.example, request.find(), name or None))


def is_wanted(headers: dict[bytes, bytes]) -> bool:
    """Whether the client asks for HTML by name, as browsers do."""
    return b"html" in headers.get(b"accept", b"")


def document(status: int) -> Reply:
    body, policy = _assemble()
    headers = (
        (b"content-type", b"text/html; charset=utf-8"),
        (b"content-security-policy", policy),
        (b"cache-control", b"no-cache"),
    )
    return Reply(body, status, headers)


@functools.cache
def _assemble() -> tuple[bytes, bytes]:
    """index.html with the files that it links inside it, and a policy that allows only those."""
    folder = resources.files(__name__)
    hashes: dict[str, list[str]] = {"style": [], "script": []}

    def inline(link: re.Match[str]) -> str:
        tag, name = ("style", link[1]) if link[1] else ("script", link[2])
        text = (folder / name).read_text("utf-8")
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        hashes[tag].append(f"'sha256-{digest}'")
        return f"<{tag}>{text}</{tag}>"

    html = _LINKED.sub(inline, (folder / "index.html").read_text("utf-8"))
    policy = _POLICY.format_map({tag: " ".join(found) for tag, found in hashes.items()})
    return html.encode(), policy.encode()
