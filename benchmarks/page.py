"""Putting fresh tables into the performance page, whose prose gives the methods."""

import re
import sys
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "reference" / "performance.md"
_TABLE = re.compile(r"^(<!-- \S+ -->\n)\n(?:\|.*\n)*", re.MULTILINE)


def update(printed):
    """Each table that a benchmark printed replaces the page's table of the same name."""
    fresh, text = {match[1]: match[0] for match in _TABLE.finditer(printed)}, PAGE.read_text()
    if homeless := fresh.keys() - set(_TABLE.findall(text)):
        sys.exit(f"{PAGE.name} has no place for {', '.join(map(str.strip, homeless))}.")
    PAGE.write_text(_TABLE.sub(lambda match: fresh.get(match[1], match[0]), text))
