"""The data that passes between reading, answering and writing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HEAD_ROWS = 200
"""How many of a table's first rows are studied to learn its layout."""


@dataclass(frozen=True)
class Reading:
    """What the user said about how to read tables. None leaves it to the table."""

    keep: Sequence[str] = ()
    columns: Sequence[str] = ()
    """Each is `a,b,c`, or `input=a,b,c`."""
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"


@dataclass(slots=True)
class Item:
    """One row or picture, on its way to an answer or to a problem."""

    place: str
    ids: dict[str, Any]
    row: Any = None
    """A value for each input by name, or what a `preprocess` hook is given."""
    answer: dict[str, Any] | None = None
    problem: str | None = None


@dataclass(frozen=True)
class Source:
    """An input whose layout is understood, and whose rows are still unread."""

    path: Path
    signature: str
    ids: list[str]
    count: int
    """About how many items there are."""
    items: Callable[[], Iterator[Item]]
    fed: Sequence[str] = ()
    """A table's columns, in the order in which the model gets them."""


@dataclass(slots=True)
class Record:
    place: str
    cells: dict[str, Any]
    problem: str | None = None


@dataclass(frozen=True)
class Table:
    """Named columns, from any format."""

    path: Path
    columns: list[str]
    head: list[dict[str, Any]]
    count: int
    records: Callable[[], Iterator[Record]] = field(repr=False)
    numbers: Callable[[list[str]], Callable[[str], Any]] | None = None
    """Where all cells are text: given the columns of numbers, makes the reader of their cells."""


def count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b""))


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = [f"{name!r:.60}" for name in names]
    return ", ".join(shown if len(shown) <= most else [*shown[: most - 2], "...", shown[-1]])
