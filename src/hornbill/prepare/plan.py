"""The results of the engines' trials on this machine, and the plan that is chosen from them."""

import json
from dataclasses import asdict, dataclass, replace
from math import inf
from pathlib import Path
from typing import Any, Self

from hornbill.core.bundle import Bundle, Facts, GraphKind
from hornbill.core.signature import Signature
from hornbill.engines.base import REFERENCE, STATIC, XLA
from hornbill.errors import ModelError
from hornbill.prepare.int8.agreement import Agreement

# In the folder of an int8 trial: the first probe, with the answer that this engine gave.
OWN_PROBE = "probe.npz"
# A second variant of a model costs memory, so it must be this much quicker to be kept.
_WORTH_A_COPY = 1.15
# One run of an engine aims to take at most this long, which bounds its memory and its latency.
_RUN_SECONDS = 0.1
MOST_ROWS = 1024


@dataclass(frozen=True)
class Trial:
    """One engine's attempt at one signature."""

    engine: str
    variant: str = ""
    error: float | None = None
    """The largest difference from the reference over all probes."""
    seconds: float | None = None
    """The time of a call with one row."""
    batch_seconds: float | None = None
    """The time per row, in a batch."""
    batch_rows: int | None = None
    """The size of that batch, if a larger one took longer per row."""
    declined: int = 0
    """How many probes it left to the reference, as it would such calls."""
    rejected: str | None = None
    """Why it may not be used."""
    caveat: str | None = None
    """For the reference, which is never rejected: the reason that would reject another engine."""
    weight_bits: int | None = None
    """For int8: 8, or 7 where this processor's kernels overflow with 8."""
    agreements: tuple[Agreement, ...] = ()
    """For int8: how close to float each output is."""

    @property
    def out(self) -> str | None:
        """`rejected`, under the name that `hornbill inspect` gives it."""
        return self.rejected

    @property
    def static(self) -> bool:
        return self.variant == STATIC

    @property
    def is_reference(self) -> bool:
        """Whether it runs in the reference's subprocess, and not in the caller's process."""
        return self.variant in (REFERENCE, XLA)

    def reject(self, reason: str) -> Self:
        """This trial, rejected. A library's own message is cut down to one line."""
        return replace(self, rejected=" ".join(reason.split())[:400].rstrip("."))

    def folder(self, number: int) -> Path:
        """Where its files for the bundle's Nth signature are, within a cache entry."""
        parts = (str(number), self.engine, self.variant, "int8" if self.weight_bits else "")
        return Path("engines", "-".join(filter(None, parts)))


@dataclass(frozen=True)
class Plan:
    """How one signature runs."""

    single: Trial
    batch: Trial
    """The same engine's variant for several rows. A static one takes them one at a time."""
    trials: list[Trial]
    notes: list[str]
    stateful: bool = False

    @classmethod
    def without_trials(cls, engine: str, note: str) -> Self:
        """The plan of a signature that runs on its reference engine, with no other to try."""
        only = Trial(engine, REFERENCE)
        return cls(only, only, [only], [note])

    @property
    def engine(self) -> str:
        return self.single.engine

    @property
    def precision(self) -> str:
        return "int8" if self.single.weight_bits else "float"

    @property
    def rows_per_run(self) -> int:
        return max(1, min(MOST_ROWS, int(_RUN_SECONDS / (self.batch.batch_seconds or 1e-3))))

    @property
    def rows_per_call(self) -> int:
        """The most rows of a run that go into the engine at once."""
        most = 1 if self.batch.static else self.batch.batch_rows or MOST_ROWS
        return min(most, self.rows_per_run)


@dataclass(frozen=True)
class Report:
    """Everything that `hornbill inspect` and the metadata route say about a model."""

    format: str
    written_by: str
    signature_defs: dict[str, Any]
    plans: dict[str, Plan]
    provisional: bool = False
    """Whether it runs on TensorFlow only until its first load has selected an engine."""


def choose(trials: list[Trial], engine: str) -> tuple[Trial, Trial] | None:
    """The variants for one row and for several, of `engine` or of the fastest that passed."""
    passed = [trial for trial in trials if not trial.rejected and engine in ("auto", trial.engine)]
    if not passed:
        return None
    # Each declined call costs a run on TensorFlow, so speed decides among those that decline least.
    least = min((trial.declined for trial in passed if not trial.is_reference), default=0)
    passed = [trial for trial in passed if trial.declined <= least]
    quickest = min(passed, key=lambda trial: trial.seconds or inf)
    if quickest.is_reference:
        return quickest, quickest
    by_engine: dict[str, list[Trial]] = {}
    for trial in passed:
        if not trial.is_reference:
            by_engine.setdefault(trial.engine, []).append(trial)
    # A lone row and a row under load count alike.
    return min(
        map(_variants, by_engine.values()),
        key=lambda pair: (pair[0].seconds or inf) + (pair[1].batch_seconds or 0),
    )


def _variants(siblings: list[Trial]) -> tuple[Trial, Trial]:
    """Of one engine's variants, that for one row and that for several."""
    single = min(siblings, key=lambda trial: trial.seconds or inf)
    batch = min(siblings, key=lambda trial: trial.batch_seconds or 0)
    if (single.batch_seconds or 0) <= (batch.batch_seconds or 0) * _WORTH_A_COPY:
        batch = single
    # In int8, two variants may round apart, and an answer must not depend on its batch.
    return batch if single.weight_bits else single, batch


def make_report(
    bundle: Bundle, every: dict[str, list[Trial]], engine: str, default: str | None
) -> Report:
    """Plan every signature.

    A forced engine must be able to run the default signature. The others may use the reference.
    """
    manifest = bundle.manifest
    plans = {}
    has_int8 = any(trial.weight_bits for trials in every.values() for trial in trials)
    for name, trials in every.items():
        chosen = choose(trials, engine)
        if not chosen and name == (default or next(iter(manifest.signatures))):
            reasons = (trial.rejected for trial in trials if trial.engine == engine)
            absent = "only litert runs .tflite files, and it runs nothing else"
            why = next(reasons, "it is out even in float" if has_int8 else absent)
            raise ModelError(
                f"The engine {engine} cannot run signature {name!r}: {why}. "
                'Use engine="auto" for the fastest one that can.'
            )
        single, batch = chosen or (trials[-1], trials[-1])
        notes = _notes(manifest.signatures[name], manifest.facts[name], bundle.kind)
        if has_int8:
            notes.insert(0, precision_note(single))
        if single.caveat:
            notes.append(f"On this device, {single.caveat}.")
        plans[name] = Plan(single, batch, trials, notes, manifest.facts[name].stateful)
    return Report(manifest.format, manifest.written_by, manifest.signature_defs, plans)


def precision_note(trial: Trial) -> str:
    if not trial.weight_bits:
        return "It runs in float: int8 is for the default signature."
    figures = "; ".join(map(str, trial.agreements))
    return f"It runs in int8, with {trial.weight_bits}-bit weights: {figures}."


def read_trials(entry: Path) -> dict[str, list[Trial]]:
    def trial(item: dict[str, Any]) -> Trial:
        agreements = tuple(Agreement(**figures) for figures in item.pop("agreements"))
        return Trial(**item, agreements=agreements)

    data = json.loads((entry / "trials.json").read_bytes())
    return {name: [trial(item) for item in items] for name, items in data.items()}


def save_trials(entry: Path, trials: dict[str, list[Trial]]) -> None:
    """Record each signature's trials. The reference's, which never fails, comes last in float."""
    data = {name: [asdict(trial) for trial in items] for name, items in trials.items()}
    (entry / "trials.json").write_text(json.dumps(data, indent=1))


def _notes(signature: Signature, facts: Facts, kind: GraphKind) -> list[str]:
    notes = []
    if facts.stateful:
        notes.append("The model keeps state between calls, in one instance that all callers share.")
    if facts.random:
        notes.append("Its answers are random: the same input gives another output each time.")
    notes += facts.notes
    if signature.mergeable:
        notes.append("Rows are independent, so concurrent requests are batched.")
    else:
        notes.append("Rows are not shown to be independent, so each request runs alone.")
        is_lite = kind is GraphKind.TFLITE
        if why := "a .tflite file's graph is not analysed" if is_lite else facts.unmergeable:
            notes.append(f"The reason: {why}.")
    return notes
