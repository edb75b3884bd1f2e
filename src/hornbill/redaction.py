"""Removes a URL's user, password, query and fragment from messages and logs.

Every HornbillError passes its message through `redact`, and the command line does the same with its
log and its usage errors. Code that has the URL itself should use `shown(url)`, which is exact:
`redact` has to guess where a URL ends in running text.
"""

import logging
import re
import traceback
from collections.abc import Iterable
from pathlib import PurePath

_HIDDEN = "***"
# One slash is enough, since a URL that was taken for a path has lost the other.
_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]{1,30}:/+"
_HOST = re.compile(r"(\[[^\]]*\]|[^:]*)(:\d*)?")
_PARAMETER = r"[\w.%-]{1,100}="
# Messages quote untrusted input, so every repetition that could backtrack has a bound.
_SPACED_PASSWORD = r"[^\s:/@]{0,100}:(?!\d+(?:[/\s]|\W\s))[^@\n]{0,200}@"
# A query may hold spaces too, if the URL is in quotes that show where it ends.
_SPACED_QUERY = r"[^\s?#]{1,500}[?#](?:(?!\1)[^\\\n]|\\.){0,500}(?=\1)"
_URL_IN_TEXT = re.compile(
    rf"""(?:(?<=(['"])){_SCHEME}{_SPACED_QUERY}|\b{_SCHEME}(?:{_SPACED_PASSWORD})?)\S*"""
)
_BARE_PASSWORD = re.compile(r"""(?<![^\s'"/=])[\w.%+-]{1,100}:(?!/)\S{1,200}@(?=[\w\[])""")
_BARE_QUERY = re.compile(rf"(?<=\S)[?#]{_PARAMETER}\S*")
_PUNCTUATION = "'\"`.,;:)]>"


def shown(url: str) -> str:
    """Return `url` without its possibly secret parts, even if it is malformed or has no scheme."""
    scheme = match[0] if (match := re.match(rf"\s*{_SCHEME}", url)) else ""
    rest = url.removeprefix(scheme)
    before, *after = re.split("[?#]", rest, maxsplit=1)
    # A password that was not percent-encoded may hold any of / ? # and @.
    if after and ("/" in before or "@" not in after[0] or re.match(_PARAMETER, after[0])):
        rest = before
    if "@" in rest and re.search("[:@]", rest.partition("/")[0]):
        user, _, rest = rest.rpartition("@")
        rest = _HIDDEN * ("/" in user) + re.split("[?#]", rest)[0]
    return scheme + (rest if _HOST.fullmatch(rest.partition("/")[0]) else _HIDDEN)


def redact(text: str, known: Iterable[str] = ()) -> str:
    """Return `text` without the secrets of any URL in it.

    URLs that appear in the strings `known` are matched exactly, whatever characters they hold, and
    also where `text` has them quoted or converted to paths.
    """
    for word in known:
        if start := re.search(_SCHEME, word):
            url = word[start.start() :]
            for form in (url, str(PurePath(url))) if shown(url) != url else ():
                text = text.replace(form, shown(url)).replace(repr(form)[1:-1], shown(url))
    # Most messages lack the marks that each pattern needs, and looking for those is far quicker.
    if ":/" in text:
        text = _URL_IN_TEXT.sub(lambda url: shown(_body(url)) + _ending(url), text)
    if "=" in text:
        text = _BARE_QUERY.sub(lambda query: query[0][0] + _HIDDEN + _ending(query), text)
    return _BARE_PASSWORD.sub(f"{_HIDDEN}@", text) if "@" in text else text


class LogFilter(logging.Filter):
    """Redacts each record of a logger or handler, with its traceback."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        super().__init__()
        self._known = tuple(known)

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = redact(record.getMessage(), self._known), ()
        if record.exc_info and record.exc_info[1]:
            lines = traceback.format_exception(record.exc_info[1])
            record.exc_text = redact("".join(lines).rstrip(), self._known)
        return True


def _body(match: re.Match[str]) -> str:
    return match[0].rstrip(_PUNCTUATION)


def _ending(match: re.Match[str]) -> str:
    """The punctuation at the end of a matched URL, which belongs to the sentence around it."""
    return match[0][len(_body(match)) :]
