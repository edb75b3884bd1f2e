"""Check the built manual for what Zensical's strict build lets through.

    python scripts/check_site.py build/site

Zensical checks links between pages, and their anchors. This checks the HTML: every link and picture
must be a file of the site, nothing may be loaded from another host, and the navigation must reach
every page.
"""

import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Page(HTMLParser):
    """The files that one page refers to, and what it would load from other hosts."""

    def __init__(self, path):
        super().__init__()
        self.path, self.files, self.foreign = path, {}, []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        for address in (value for name, value in attrs if name in ("href", "src") and value):
            url = urlsplit(address)
            if not (url.scheme or url.netloc):
                file = (self.path.parent / unquote(url.path)).resolve()
                self.files[address] = file / "index.html" if file.is_dir() else file
            elif url.netloc and tag != "a":
                self.foreign.append(address)


def faults(site):
    # The error page has no links but the navigation's, which there start at the site's root.
    frame = Page(site / "404.html")
    navigation = {site / address.strip("/") / "index.html" for address in frame.files}
    for page in map(Page, sorted(site.rglob("index.html"))):
        name = page.path.relative_to(site)
        if page.path not in navigation:
            yield f"{name} is not in the navigation. Add it to nav in mkdocs.yml."
        for address in page.foreign:
            yield f"{name} loads {address} from another host. Put a copy in docs/."
        for address, file in page.files.items():
            if not (file.is_relative_to(site) and file.is_file()):
                yield f"{name} links to {address}, which is not in the site. Link within docs/."


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]).resolve())) or None)
