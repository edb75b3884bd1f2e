"""The bundle: an ordinary SavedModel, with what Hornbill has learned about it in `assets.extra`.

saved_model.pb, variables/, assets/
assets.extra/hornbill/manifest.json
assets.extra/hornbill/layers.json     for a Keras source: where each layer's tensor is in the graph
assets.extra/hornbill/N.probes.npz    for the Nth signature, unless it has state
assets.extra/hornbill/N.onnx          for the Nth signature, if it converts
assets.extra/hornbill/N.prefix.npz    if that graph is only the numeric core: the string prefix
assets.extra/hornbill/weights.bin     for a large model: the large tensors of all its ONNX graphs

Exports are bundles, which every later release must open: see docs/reference/export-format.md.

A `.tflite` source has no SavedModel and no ONNX graphs: `model.tflite` stands in for both.
"""

import hashlib
import json
import re
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from hornbill.core import records
from hornbill.core.probes.probe import Probe, load_probes
from hornbill.core.signature import Signature

FORMAT_VERSION = 2
CONVERTER_VERSION = 2
"""The version of the conversion to ONNX and of the batch analysis.

Raise it whenever either is mended. The graphs and verdicts of every earlier export are then derived
again.
"""
WEIGHTS = "weights.bin"
"""The only file that a bundle's ONNX graphs may name as external data. It lies beside them."""
_CONVERTED = r"\d+\.(onnx|probes\.npz|prefix\.npz)|weights\.bin"
OWN_FILES = re.compile(rf"(manifest|layers|settings)\.json|{_CONVERTED}|hooks/.+|requirements\.txt")
"""Every file that this release knows in `assets.extra/hornbill`, by its path from there."""


class GraphKind(Enum):
    """The forms in which a bundle holds a model's computation. Each engine reads one of them."""

    SAVED_MODEL = auto()
    ONNX = auto()
    """Converted from the SavedModel, one for each signature."""
    TFLITE = auto()


@dataclass(frozen=True)
class Facts:
    """What studying one signature showed."""

    stateful: bool = False
    """Whether any signature assigns variables. Such a model must have exactly one instance."""
    random: bool = False
    provable: bool = False
    """Whether its probes can tell a right engine from a wrong one."""
    unconverted: str | None = None
    """Why there is no ONNX graph."""
    unmergeable: str | None = None
    """Why the signature is not `mergeable`, as a clause. It names the operation at fault."""
    notes: tuple[str, ...] = ()
    """Sentences for `inspect`, on what limits the ONNX graph."""


@dataclass(frozen=True)
class Manifest:
    """The contents of manifest.json: the signatures, and what is known about each."""

    format: str
    written_by: str
    signatures: dict[str, Signature]
    facts: dict[str, Facts]
    signature_defs: dict[str, Any]
    """The SavedModel's own SignatureDefs, in protobuf's JSON form."""
    aliases: dict[str, str] = field(default_factory=dict)
    """Signatures that are another one under a second name, and share its files."""
    files: dict[str, tuple[int, str]] = field(default_factory=dict)
    """In an export: the `fingerprint` of each of its other files, by relative path."""
    converter_version: int = CONVERTER_VERSION
    """The CONVERTER_VERSION that made the probes, graphs and verdicts. Format 1 counts as 0."""
    libraries: dict[str, str] = field(default_factory=dict)
    """In an export, for the record: the version of each library that took part in converting."""

    @property
    def stateful(self) -> bool:
        return any(facts.stateful for facts in self.facts.values())

    @property
    def distinct(self) -> list[str]:
        """The names of the signatures that are not aliases."""
        return [name for name in self.signatures if name not in self.aliases]

    @property
    def outdated(self) -> bool:
        """Whether its ONNX graphs and verdicts may hold faults that have since been mended."""
        return self.converter_version < CONVERTER_VERSION


class Bundle:
    """The files of the bundle in `folder`.

    The cache keeps what conversion makes (the final manifest, probes and ONNX graphs) in a folder
    of its own, `converted`. In an export they lie with the rest.
    """

    def __init__(self, folder: Path, converted: Path | None = None) -> None:
        self.folder = folder
        self.extra = folder / "assets.extra" / "hornbill"
        self.converted = converted or self.extra
        self.manifest_path = self.converted / "manifest.json"
        self.weights_path = self.converted / WEIGHTS
        self.unchecked_path = self.extra / "unchecked"
        """A marker in the cache's copy of an untrusted export: check its graph before loading."""
        self.layers_path = self.extra / "layers.json"
        self.settings_path = self.extra / "settings.json"
        self.tflite = folder / "model.tflite"

    @cached_property
    def manifest(self) -> Manifest:
        """The manifest. Raises ModelError if it holds anything that this release does not know."""
        data = json.loads(self.manifest_path.read_bytes())
        if (version := data.pop("format_version")) not in range(1, FORMAT_VERSION + 1):
            raise records.unknown(f"export format {version!r:.20}")
        if version == 1 or "converter_version" not in data:
            data["converter_version"] = 0
        return cast(Manifest, records.from_json(Manifest, data, self.manifest_path.name))

    @property
    def kind(self) -> GraphKind:
        """The form that reading gave the model, and that its reference engine runs."""
        return GraphKind.TFLITE if self.tflite.exists() else GraphKind.SAVED_MODEL

    @property
    def size(self) -> int:
        """The bytes of the model as it was read, which are nearly all weights."""
        files = [self.tflite, self.folder / "saved_model.pb", *self.folder.glob("variables/*")]
        return sum(file.stat().st_size for file in files if file.is_file())

    def files(self) -> dict[str, Path]:
        """Every file, by the path that it would have in an export."""
        # Conversion replaces all that reading left of these.
        replaced = re.compile(_CONVERTED if self.converted != self.extra else "")
        found = {
            file.relative_to(self.folder): file
            for file in self.folder.rglob("*")
            if not (file.parent == self.extra and replaced.fullmatch(file.name))
        }
        extra = self.extra.relative_to(self.folder)
        found |= {extra / file.name: file for file in self.converted.iterdir()}
        return {name.as_posix(): file for name, file in sorted(found.items()) if file.is_file()}

    def write_manifest(self, manifest: Manifest) -> None:
        data = {"format_version": FORMAT_VERSION, **records.as_dict(manifest)}
        self.converted.mkdir(parents=True, exist_ok=True)
        self.manifest_path.write_text(json.dumps(data, indent=1, default=records.to_json))
        self.manifest = manifest

    def number(self, signature: str) -> int:
        """The number by which file names refer to a signature, whose name may hold slashes."""
        manifest = self.manifest
        return list(manifest.signatures).index(manifest.aliases.get(signature, signature))

    def graph_path(self, signature: str, kind: GraphKind = GraphKind.ONNX) -> Path:
        """The file or folder that holds this signature's computation in the form `kind`."""
        if kind is GraphKind.ONNX:
            return self.converted / f"{self.number(signature)}.onnx"
        return self.tflite if kind is GraphKind.TFLITE else self.folder

    def prefix_path(self, signature: str) -> Path:
        return prefix_of(self.graph_path(signature))

    def probes_path(self, signature: str) -> Path:
        return self.converted / f"{self.number(signature)}.probes.npz"

    def probes(self, signature: str, most: int | None = None) -> list[Probe]:
        path = self.probes_path(signature)
        return load_probes(path, most) if path.exists() else []


def prefix_of(graph: Path) -> Path:
    """Where the string prefix of an ONNX graph is, if it has one."""
    return graph.with_suffix(".prefix.npz")


def fingerprint(file: Path) -> tuple[int, str]:
    """A file's size and SHA-256."""
    with file.open("rb") as stream:
        return file.stat().st_size, hashlib.file_digest(stream, "sha256").hexdigest()
