"""The manifests in deploy/, by kind."""

import yaml

from scripts.dockerfile import ROOT

MANIFESTS = {
    manifest["kind"]: manifest
    for file in sorted(ROOT.glob("deploy/*.yaml"))
    for manifest in yaml.safe_load_all(file.read_text())
}
