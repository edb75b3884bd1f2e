"""The manual as data: its pages, their examples, and which of those cannot be run."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

# A pattern for the start of an example, and why the tests leave that example out.
NOT_RUN = {
    r"docker ": "needs Docker; tests/deploy parses its arguments",
    r"pip install |python3 -m venv |source |~/serving/": "installs; so does `make test-install`",
    r"make ": "sets up .venv, or runs the tests themselves",
    r"(?s:.*)(--ray|import serve|hornbill\.cluster)": "starts Ray, which tests/cluster confines",
}


@dataclass(frozen=True)
class Example:
    """A block of Python or JSON, or one shell command."""

    language: str
    text: str
    line: int

    @property
    def runs(self):
        return not any(re.match(pattern, self.text) for pattern in NOT_RUN)


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def examples(page):
    """A block of `text` is a message or a diagram, and no example.

    A block with a title is a source file, which test_extending.py runs.
    """
    for token in tokens(page):
        if token.type == "fence" and token.info != "text" and "title=" not in token.info:
            # A command goes on after a backslash, and on an indented line.
            commands = re.split(r"\n(?!\s)", token.content.replace("\\\n", "").strip())
            for text in commands if token.info == "sh" else [token.content]:
                yield Example(token.info, text.strip(), token.map[0] + 1)
