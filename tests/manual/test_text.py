"""What can be known of the manual without loading a model."""

import argparse
import re
from urllib.parse import urlsplit

import pytest

from hornbill import cli
from hornbill.cli.serve import parsing
from tests.manual.pages import NOT_RUN, PAGES, ROOT, examples, tokens
from tests.manual.reader import COMMANDS

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)

NOT_OURS = {
    "curl": "--data-binary",
    "docker": "--build-arg --read-only --target --tmpfs",
    "gunicorn": "--preload --timeout",
    "ray": "--disable-usage-stats",
    "the fuzzer": "--seed",
    "the soak": "--minutes",
    "uwsgi": "--http-socket --master --module --processes --py-call-osafterfork",
}


def spans(page, kind):
    return [span for token in tokens(page) for span in token.children or [] if span.type == kind]


def links(page):
    """Each relative link's file and anchor."""
    targets = [span.attrs["href"] for span in spans(page, "link_open")]
    targets += [span.attrs["src"] for span in spans(page, "image")]
    urls = [url for url in map(urlsplit, targets) if not url.scheme]
    return [((page.parent / (url.path or page.name)).resolve(), url.fragment) for url in urls]


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    titles = [found[at + 1].content for at, one in enumerate(found) if one.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.fixture(scope="module")
def flags():
    known = set(parsing._IGNORED)
    for command in cli._COMMANDS.values():
        command.add_flags(parser := argparse.ArgumentParser())
        known.update(parser._option_string_actions)
    return known


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_resolve(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_front_page_lists_every_page():
    front = ROOT / "docs/index.md"
    assert set(PAGES[1:]) <= {front, *(target for target, _ in links(front))}


@each_page
def test_flags_exist(page, flags):
    code = [span.content for span in spans(page, "code_inline")]
    code += [example.text for example in examples(page)]
    named = re.findall(r"(?<![\w-])--[a-z][\w-]*", " ".join(code))
    others = " ".join(NOT_OURS.values()).split()
    assert {flag.replace("_", "-") for flag in named} - flags - set(others) == set()


def test_tf_servings_flags_exist(flags):
    """Their table writes them with no dashes."""
    section = (
        (ROOT / "docs/reference/tf-serving.md").read_text().split("## Flags")[1].split("##")[0]
    )
    cells = " ".join(re.findall(r"^\|([^|]*)\|", section, re.MULTILINE))
    named = {"--" + name.replace("_", "-") for name in re.findall(r"`(\w+)`", cells)}
    assert named and named - flags == set()


@each_page
def test_each_example_is_run_or_has_a_reason(page):
    for example in examples(page):
        assert (
            not example.runs
            or example.language in ("python", "json", "toml")
            or (example.language == "sh" and re.match(COMMANDS, example.text))
        ), f"Teach Reader the example on line {example.line}, or list it in NOT_RUN."


@pytest.mark.parametrize("pattern", NOT_RUN)
def test_each_reason_is_needed(pattern):
    assert any(re.match(pattern, example.text) for page in PAGES for example in examples(page))
