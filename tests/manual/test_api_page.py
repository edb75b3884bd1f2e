"""The API page must show every public name, and each method that the manual promises."""

import inspect
import re
import tomllib
from pathlib import Path

import pytest
import yaml

import hornbill

HERE = Path(__file__).parent
PAGE = (HERE.parents[1] / "docs/reference/api.md").read_text()
CALLS = tomllib.loads((HERE / "surface.toml").read_text())["calls"]

# The options of each `::: hornbill.NAME`, which are indented under it.
SHOWN = {
    name: (yaml.safe_load(block) or {}).get("options", {})
    for name, block in re.findall(r"^::: hornbill\.(\S+)\n((?: .*\n)*)", PAGE, re.MULTILINE)
}


def test_the_page_has_every_public_name():
    assert SHOWN.keys() == {*hornbill.__all__, "cluster.application"}


@pytest.mark.parametrize("owner", ["Model", "Live", "Client"])
def test_the_page_has_every_promised_method(owner):
    promised = set(re.findall(rf"hornbill\.{owner}\.([a-z]\w*)\(", " ".join(CALLS)))
    cls = getattr(hornbill, owner)
    listed = SHOWN[owner].get("members", vars(cls))
    # The site leaves out a member that has no docstring.
    methods = dict(inspect.getmembers_static(cls, inspect.isfunction))
    assert promised and promised <= {
        name for name in listed if name in methods and methods[name].__doc__
    }
