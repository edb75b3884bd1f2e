"""Files behind `s3://`, `gs://` and `https://` URLs, through fsspec.

Every call ends: a server that stays silent for `PATIENCE_SECONDS` is an error. Errors are
ModelErrors, and leave out a URL's password and query, which may be secrets.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from hornbill.errors import HornbillError, ModelError

PATIENCE_SECONDS = 30.0
_URL = re.compile(r"([a-z][a-z0-9+]+)://")
_EXTRAS = {"s3": "s3", "gs": "gcs", "gcs": "gcs"}
_RESERVED = "%/:?#[]@!$&'()*+,;="
_DEEPEST = 8
# What tells one content from the next on the web, S3 and Cloud Storage.
_VALIDATORS = ("ETag", "Last-Modified", "LastModified", "generation")


@dataclass(frozen=True)
class File:
    url: str
    name: str
    """Its path within a download, which it cannot lead out of."""
    size: int | None
    tag: str
    """Changes with the content. Empty where the server gives no such thing."""


def is_url(location: object) -> bool:
    return isinstance(location, str) and bool(_URL.match(location))


def shown(url: str) -> str:
    """`url` without what may be secret."""
    return re.sub(r"(?<=://)[^/]*@", "", url.partition("?")[0] if _is_web(url) else url)


def name_of(url: str) -> str:
    last = shown(url).rstrip("/").rpartition("/")[2]
    return unquote(last) if _is_web(url) else last


def children(url: str) -> dict[str, str] | None:
    """The URLs in a folder by name, where a folder's ends in a slash. None for a file."""
    with _reaching(url) as store:
        found = _list(store, url)
        return None if isinstance(found, File) else {name: at for name, (at, _) in found.items()}


def files(url: str) -> list[File]:
    """The file at `url`, or every file under it. A folder's name leads each of theirs."""

    def walk(at: str, name: str, depth: int) -> Iterator[File]:
        found = _list(store, at)
        if isinstance(found, File):
            yield File(found.url, name, found.size, found.tag)
            return
        if depth > _DEEPEST:
            raise ModelError(f"{shown(url)} is over {_DEEPEST} folders deep. Name the model's own.")
        for child, (below, facts) in sorted(found.items()):
            if below.endswith("/"):
                yield from walk(below, f"{name}/{_safe(child)}", depth + 1)
            else:  # a web page's links say nothing about their files
                facts = store.info(below, timeout=_limit()) if _is_web(below) else facts
                yield _file(below, f"{name}/{_safe(child)}", facts)

    with _reaching(url) as store:
        return list(walk(url, _safe(name_of(url).replace(":", "_")), 0))


def download(listed: list[File], folder: Path) -> None:
    for file in listed:
        with _reaching(file.url) as store:
            target = folder / file.name
            target.parent.mkdir(parents=True, exist_ok=True)
            store.get_file(file.url, str(target))
            if file.size is not None and (size := target.stat().st_size) != file.size:
                raise ModelError(
                    f"Expected {file.size:,} bytes from {shown(file.url)}; got {size:,}. "
                    "It changed meanwhile, or the connection broke. Try again."
                )


def _list(store: Any, url: str) -> File | dict[str, tuple[str, dict[str, Any]]]:
    if _is_web(url):
        url = quote(url, safe=_RESERVED)
    if not url.endswith("/"):
        facts = store.info(url, timeout=_limit())
        is_page = facts.get("mimetype") == "text/html" and facts.get("url", "").endswith("/")
        if facts["type"] == "file" and not is_page:
            return _file(url, "", facts)
        url += "/"
    prefix = url if _is_web(url) else url.partition("://")[2]
    found = {}
    for facts in store.ls(url, detail=True, timeout=_limit()):
        part = facts["name"].removeprefix(prefix).rstrip("/")
        # Passed over: a folder's own marker, and links that sort a page or lead elsewhere.
        if part == facts["name"].rstrip("/") or not part or "/" in part:
            continue
        if _is_web(url) and (re.search("[?#]", part) or part in (".", "..")):
            continue
        slash = "/" if facts["type"] == "directory" else ""
        if _is_web(url):
            found[unquote(part)] = url + quote(part, safe=_RESERVED) + slash, facts
        else:
            found[part] = url + part + slash, facts
    return found


def _file(url: str, name: str, facts: dict[str, Any]) -> File:
    tag = next((str(facts[key]) for key in _VALIDATORS if facts.get(key)), "")
    return File(url, name, facts.get("size"), tag)


def _safe(name: str) -> str:
    if name in ("", ".", "..") or re.search(r"[/\\\0]|^[A-Za-z]:", name):
        raise ModelError(f"Expected a plain file name in the download; got {name!r}. Rename it.")
    return name


def _is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def _limit() -> float:
    """For a whole listing, with the library's own retries."""
    return 4 * PATIENCE_SECONDS


@contextmanager
def _reaching(url: str) -> Iterator[Any]:
    try:
        yield _store(url)
    except HornbillError:
        raise
    except Exception as error:  # each library has a family of its own
        cause = error.__cause__ or error
        if status := getattr(cause, "status", None):
            why = f"the server answered {status}"
        elif isinstance(cause, FileNotFoundError):
            why = "there is none"
        else:
            why = f"{type(cause).__name__}: {cause}".replace(url, shown(url)).rstrip(": ")
        raise ModelError(
            f"Expected a file or folder at {shown(url)}; {why}. Check the URL and the credentials."
        ) from None


def _store(url: str) -> Any:
    import fsspec

    scheme = urlsplit(url).scheme
    if _is_web(url):
        from aiohttp import ClientTimeout

        timeout = ClientTimeout(connect=PATIENCE_SECONDS, sock_read=PATIENCE_SECONDS)
        client = {"timeout": timeout, "trust_env": True}
        return fsspec.filesystem(
            "http", encoded=True, simple_links=False, use_listings_cache=False, client_kwargs=client
        )
    if scheme not in _EXTRAS:
        raise ModelError(
            f"Expected a path, or a URL that starts with s3://, gs://, https:// or http://; got "
            f"{shown(url)}. Copy the model to one of those."
        )
    options = _s3_options() if scheme == "s3" else {"requests_timeout": PATIENCE_SECONDS}
    try:
        return fsspec.filesystem(scheme, use_listings_cache=False, **options)
    except ImportError:
        raise ModelError(
            f"{scheme}:// needs a library that is not installed. "
            f"Run `pip install 'hornbill[{_EXTRAS[scheme]}]'`."
        ) from None


def _s3_options() -> dict[str, Any]:
    """TensorFlow Serving's variables. The library reads AWS's own."""
    variable = os.environ.get
    endpoint = variable("S3_ENDPOINT") or None
    if endpoint and not is_url(endpoint):
        endpoint = f"{'http' if variable('S3_USE_HTTPS') == '0' else 'https'}://{endpoint}"
    return {
        "endpoint_url": endpoint,
        "client_kwargs": {
            "region_name": variable("AWS_REGION") or variable("S3_REGION") or None,
            "verify": False if variable("S3_VERIFY_SSL") == "0" else None,
        },
        "config_kwargs": {"connect_timeout": PATIENCE_SECONDS, "read_timeout": PATIENCE_SECONDS},
    }
