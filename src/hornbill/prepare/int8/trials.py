"""The trial of an engine in int8, where the user's samples take the place of the probes."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from hornbill.core.bundle import Bundle
from hornbill.core.probes.probe import load_probes, save_probes
from hornbill.core.rows import cut, join
from hornbill.core.signature import Arrays
from hornbill.core.tolerance import agree, magnitude
from hornbill.engines.base import Declined, Setup
from hornbill.errors import OptionError
from hornbill.prepare.int8.agreement import Yardstick
from hornbill.prepare.plan import OWN_PROBE, Trial
from hornbill.prepare.timing import timed
from hornbill.prepare.trials import Run, TrialRunner

_ROWS_TO_PICK_BY = 16
_BATCHES = (2, 7, 16)


class Int8TrialRunner(TrialRunner):
    """Runs graphs on the rows in `samples`. The first `calibrating` of them are not held aside."""

    def __init__(
        self, engine: str, bundle: Bundle, name: str, threads: int, samples: Path, calibrating: int
    ) -> None:
        super().__init__(engine)
        self._bundle, self._signature = bundle, bundle.manifest.signatures[name]
        self._threads, self._scratch = threads, samples.parent
        self._rows = [probe.feed for probe in load_probes(samples)]
        self._calibrating = calibrating

    def float_answers(self, variant: str) -> list[Arrays]:
        run = self._start(self._bundle.graph_path(self._signature.name), variant)
        try:
            return [run(row) for row in self._rows]
        except Declined as reason:
            raise OptionError(
                f"The model must take every sample, but failed on one: {str(reason)[:300]}"
            ) from None

    def closest(self, graphs: dict[int, Path], variant: str, want: list[Arrays]) -> int:
        """How many bits of weights give the least error here, on the calibration samples."""

        def error(bits: int) -> float:
            run = self._start(graphs[bits], variant)
            pairs = zip(map(run, self._rows[:_ROWS_TO_PICK_BY]), want, strict=False)
            return sum(
                float(np.square(got[name].astype(float) - right[name]).sum())
                for got, right in pairs
                for name in right
            )

        return min(graphs, key=error)

    def attempt(
        self,
        trial: Trial,
        graph: Path,
        entry: Path,
        yardsticks: dict[str, Yardstick],
        threshold: float,
    ) -> Trial:
        folder = entry / trial.folder(self._bundle.number(self._signature.name))
        run, rows = self._start(graph, trial.variant, folder), self._rows[self._calibrating :]
        answers = [run(row) for row in rows]
        agreements = tuple(
            yardstick.measure([answer[name] for answer in answers], threshold)
            for name, yardstick in yardsticks.items()
        )
        trial = replace(trial, agreements=agreements)
        if shortfall := next(filter(None, (item.shortfall for item in agreements)), None):
            return replace(trial, rejected=shortfall)
        if not (trial.static or _same_in_company(run, rows, answers)):
            return replace(trial, rejected="its answer to a row depends on the batch")
        [probe] = self._bundle.probes(self._signature.name, most=1)
        save_probes(folder / OWN_PROBE, [replace(probe, answer=run(probe.feed))])
        return timed(trial, run, self._signature, probe, self._threads)

    def _start(self, graph: Path, variant: str, folder: Path | None = None) -> Run:
        folder = folder or self._scratch / f"{self._engine.name}-{graph.stem}"
        shutil.rmtree(folder, ignore_errors=True)
        return self.start(Setup(graph, self._signature, variant, folder, self._threads))


def _same_in_company(run: Run, rows: list[Arrays], alone: list[Arrays]) -> bool:
    shapes = [[array.shape for array in row.values()] for row in rows]
    alike = [number for number, shape in enumerate(shapes) if shape == shapes[0]]
    for size in _BATCHES:
        together = run(join([rows[number] for number in alike[:size]]))
        for place, number in enumerate(alike[:size]):
            for name, got in cut(together, place, place + 1).items():
                want = alone[number][name]
                if not agree(got, want, slack=0.1, scale=10 * magnitude(want)):
                    return False
    return True
