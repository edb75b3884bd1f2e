"""Writing answers as they come: to CSV, JSON Lines or `.npy`, whole or not at all."""

import base64
import csv
import json
import math
import os
import pickle
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
from numpy.lib import format as npy

from hornbill.batch.items import Item, Source, listed
from hornbill.batch.numerals import is_number
from hornbill.errors import InputError, OptionError
from hornbill.signature import Signature

_MOST_COLUMNS = 16_000  # a spreadsheet opens no more
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


@dataclass(frozen=True)
class Heading:
    ids: list[str]
    fixed: frozenset[str]
    """The outputs that have one shape in every row."""

    @classmethod
    def of(cls, sources: Iterable[Source], signature: Signature) -> Self:
        return cls(
            list(dict.fromkeys(name for source in sources for name in source.ids)),
            frozenset(n for n, s in signature.outputs.items() if None not in (s.shape or ())[1:]),
        )

    def titles(self, outputs: Iterable[str]) -> list[str]:
        """The ids' names in the output. One that an answer's column has taken is renamed."""
        taken = {*outputs, "error"}
        return [f"input_{name}" if name in taken else name for name in self.ids]


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, an OUT that cannot or must not be written."""
    if path.suffix.lower() not in _WRITERS:
        raise OptionError(f"OUT must end in {', '.join(_WRITERS)}; got {str(path)!r}.")
    if path.is_dir() or not path.parent.is_dir():
        raise OptionError(f"OUT must be a file in a folder that exists; got {str(path)!r}.")
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise OptionError(f"OUT must not be one of the inputs; got {str(path)!r}. Name another.")


def write(path: Path, heading: Heading, items: Iterable[Item]) -> None:
    target = path.resolve()
    partial = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        _WRITERS[path.suffix.lower()](partial, heading, items)
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def plain(value: Any) -> Any:
    """`value` in JSON's types. A float32 gets its shortest digits; NaN and infinity are named."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind == "f" and value.dtype.itemsize < 8:
            value = np.asarray(value).astype(str).astype(float)
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"b64": base64.b64encode(value).decode()}
    return value if value is None or isinstance(value, str | int) else str(value)


def first_answer(items: Iterable[Item]) -> tuple[dict[str, Any], Iterator[Item]]:
    """The first answer, which shapes the output, and all the items. Earlier ones wait on disk."""
    rest, waiting, count, found = iter(items), tempfile.TemporaryFile(), 0, []  # noqa: SIM115
    for item in rest:
        if item.answer is not None:
            found.append(item)
            break
        pickle.dump(Item(item.place, item.ids, problem=item.problem), waiting)
        count += 1

    def again() -> Iterator[Item]:
        with waiting:
            waiting.seek(0)
            yield from (pickle.load(waiting) for _ in range(count))
        yield from found
        yield from rest

    return (found[0].answer or {}) if found else {}, again()


def _json_lines(path: Path, heading: Heading, items: Iterable[Item]) -> None:
    with _text_file(path) as file:
        for item in items:
            answer = {"error": item.problem} if item.answer is None else item.answer
            ids = zip(heading.titles(answer), map(item.ids.get, heading.ids), strict=True)
            file.write(json.dumps(plain({**dict(ids), **answer}), ensure_ascii=False) + "\n")


def _csv(path: Path, heading: Heading, items: Iterable[Item]) -> None:
    first, items = first_answer(items)
    spread = {
        name: value.shape
        for name, value in first.items()
        if isinstance(value, np.ndarray)
        and name in heading.fixed
        and 0 < value.size <= _MOST_COLUMNS
    }
    columns = [column for name in first for column in _column_names(name, spread.get(name))]
    with _text_file(path) as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, [*heading.titles(columns), *columns, "error"]))
        for item in items:
            cells = [plain(item.ids.get(name)) for name in heading.ids]
            if item.answer is None:
                cells += [None] * len(columns)
            else:
                cells += _spread_out(item.place, item.answer, first, spread)
            writer.writerow(map(_cell, [*cells, item.problem]))


def _column_names(name: str, shape: tuple[int, ...] | None) -> list[str]:
    if shape is None or math.prod(shape) == 1:
        return [name]
    return ["_".join(map(str, (name, *index))) for index in np.ndindex(shape)]


def _spread_out(
    place: str, answer: dict[str, Any], first: dict[str, Any], spread: dict[str, tuple[int, ...]]
) -> list[Any]:
    if answer.keys() - first.keys() or any(np.shape(answer[n]) != s for n, s in spread.items()):
        raise InputError(
            f"CSV needs the same columns in every row; the answer for {place} has other names or "
            "shapes than the first. Write .jsonl."
        )
    cells: list[Any] = []
    for name in first:
        cells += plain(np.ravel(answer[name])) if name in spread else [plain(answer.get(name))]
    return cells


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and not is_number(value):
        risky = value.startswith(_FORMULA_STARTS) or value.lstrip().startswith(_FORMULA_STARTS)
        return "'" + value if risky else value
    return value


def _npy(path: Path, _: Heading, items: Iterable[Item]) -> None:
    """A failed row is NaN. Integers have none, so the type is known only once all rows are in."""
    first, items = first_answer(items)
    like = _only_array(first)
    stored = np.dtype([("failed", bool), ("value", like.dtype, like.shape)])
    count, any_failed = 0, False
    with tempfile.TemporaryFile(dir=path.parent) as rows, path.open("xb") as file:
        for item in items:
            value = like if item.answer is None else _only_array(item.answer)
            if (value.shape, value.dtype) != (like.shape, like.dtype):
                raise InputError(
                    f".npy needs {like.dtype} {like.shape} in every row; the answer for "
                    f"{item.place} is {value.dtype} {value.shape}. Write .jsonl."
                )
            rows.write(bytes([item.answer is None]) + value.tobytes())
            count, any_failed = count + 1, any_failed or item.answer is None
        dtype = np.dtype(float) if any_failed and like.dtype.kind in "biu" else like.dtype
        header = {"descr": dtype.str, "fortran_order": False, "shape": (count, *like.shape)}
        npy.write_array_header_1_0(file, header)
        rows.seek(0)
        while data := rows.read(stored.itemsize * (1 + 2**20 // stored.itemsize)):
            block = np.frombuffer(data, stored)
            values = block["value"].astype(dtype)
            if any_failed:
                values[block["failed"]] = np.nan
            file.write(values.tobytes())


def _only_array(answer: dict[str, Any]) -> np.ndarray[Any, Any]:
    arrays = [np.asarray(value) for value in answer.values()] or [np.array(np.nan, "f4")]
    if len(arrays) > 1 or arrays[0].dtype.kind not in "biufc":
        raise InputError(
            f".npy holds one array of numbers; the answers are {listed(list(answer))}. Write .csv "
            "or .jsonl, or choose one output with --outputs and give no --labels."
        )
    return arrays[0]


def _text_file(path: Path) -> IO[str]:
    return path.open("x", encoding="utf-8", errors="backslashreplace", newline="")


_WRITERS: dict[str, Callable[[Path, Heading, Iterable[Item]], None]] = {
    ".csv": _csv,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".npy": _npy,
}
