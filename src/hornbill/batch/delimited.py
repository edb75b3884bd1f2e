"""CSV as spreadsheets save it. PyArrow cuts the text into cells; this finds the table in them.

Rows are numbered as a spreadsheet shows them, with title, header and empty rows counted.
"""

import io
import logging
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow import csv

from hornbill.batch.items import HEAD_ROWS, Reading, Record, Table, count_lines, listed
from hornbill.batch.numerals import decimal_mark, is_missing, is_number, is_value, read_cell
from hornbill.errors import InputError

_log = logging.getLogger("hornbill")
_DELIMITERS = "\t;|,"  # a tie goes to the first: commas also stand inside numbers

_Row = tuple[int, list[str]]


def read_csv(path: Path, reading: Reading) -> Table:
    with _explained(), path.open(encoding=reading.encoding) as file:
        text = "".join(islice(file, HEAD_ROWS))
    if "\0" in text:
        raise InputError(f"Expected text; got zero bytes in it. {_ENCODING_ADVICE}")
    if not text.strip():
        raise InputError("Expected rows; the file is empty.")
    sample = text.encode() + b"\n"
    with _explained():
        widths = {mark: _usual_width(sample, mark) for mark in reading.delimiter or _DELIMITERS}
        delimiter = max(widths, key=lambda mark: widths[mark][1])
        width = widths[delimiter][0]
        rows = [row for row in _rows(io.BytesIO(sample), delimiter, width) if _filled(row[1])]
    rows = _without_titles(path, rows, width)
    first = rows[0][1]
    full = [cells for _, cells in rows[1:] if len(cells) == width]
    header = _is_header(rows[0], full) if reading.header is None else reading.header
    used = sorted({index for cells in [first, *full] for index in _filled(cells)})
    names = _names(first if header else [], used)
    start = rows[0][0] + header
    record = partial(_record, names, used)
    head = [r.cells for row in rows[header:] if not (r := record(row)).problem]

    def records() -> Iterator[Record]:
        last = start - 1
        with _explained():
            for number, cells in _rows(str(path), delimiter, width, reading.encoding):
                if number >= start and any(map(str.strip, cells)):
                    if width == 1 and last >= start:  # here an empty row is a missing value
                        yield from (record((gap, [""])) for gap in range(last + 1, number))
                    last = number
                    yield record((number, cells))

    def numbers(columns: list[str]) -> Callable[[str], Any]:
        cells = (row[name] for row in head for name in columns)
        return partial(read_cell, mark=reading.decimal or decimal_mark(cells, delimiter))

    return Table(path, names, head, count_lines(path) - start + 1, records, numbers)


_ENCODING_ADVICE = (
    "Save it as CSV UTF-8, or name its encoding: --encoding=utf-16 for a spreadsheet's "
    '"Unicode text", --encoding=cp1252 for Western Windows.'
)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"It is not in the expected encoding ({error}). {_ENCODING_ADVICE}"
        ) from None
    except pyarrow.ArrowException as error:
        raise InputError(
            f"Expected rows of under 1 MB, with every quote closed; got: {error!s:.200}"
        ) from None


def _rows(source: Any, delimiter: str, width: int, encoding: str = "utf8") -> Iterator[_Row]:
    """Every row in order, of any width. PyArrow sets aside those that have not `width` cells."""
    odd: deque[Any] = deque()

    def set_aside(row: Any) -> str:
        odd.append(row)
        return "skip"

    def odd_row() -> _Row:
        row = odd.popleft()
        options = _options(delimiter, row.actual_columns, lambda _: "skip")
        alone = csv.read_csv(io.BytesIO(row.text.encode() + b"\n"), **options)
        return row.number, next(_cells(alone), [row.text])

    number = 1
    with csv.open_csv(source, **_options(delimiter, width, set_aside, encoding)) as batches:
        for batch in batches:
            for cells in _cells(batch):
                while odd and odd[0].number == number:
                    yield odd_row()
                    number += 1
                yield number, cells
                number += 1
    while odd:
        yield odd_row()


def _cells(batch: Any) -> Iterator[list[str]]:
    return map(list, zip(*(column.to_pylist() for column in batch.columns), strict=True))


def _options(
    delimiter: str, width: int, on_odd: Callable[[Any], str], encoding: str = "utf8"
) -> dict[str, Any]:
    """All cells stay text, so that an id such as 007 is kept as it is."""
    names = [str(index) for index in range(width)]
    return {
        "read_options": csv.ReadOptions(use_threads=False, column_names=names, encoding=encoding),
        "parse_options": csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_odd,
        ),
        "convert_options": csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
    }


def _usual_width(sample: bytes, delimiter: str) -> tuple[int, int]:
    """How many cells `delimiter` cuts most rows into, and how many rows it cuts so."""
    widths: list[int] = []

    def count(row: Any) -> str:
        widths.append(row.actual_columns)
        return "skip"

    options = _options(delimiter, 1, count)
    options["read_options"].block_size = len(sample) + 1
    whole = sum(
        bool(_filled(cells)) for cells in _cells(csv.read_csv(io.BytesIO(sample), **options))
    )
    if not widths or whole > len(widths) + 3:  # a few uncut rows may be titles
        return 1, 0
    return Counter(reversed(widths)).most_common(1)[0]


def _filled(cells: list[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if cell.strip()]


def _without_titles(path: Path, rows: list[_Row], width: int) -> list[_Row]:
    """A title has no number in it, and fills less of the table's width than a header does."""
    used = Counter(index for _, cells in rows if len(cells) == width for index in _filled(cells))
    for position, (number, cells) in enumerate(rows):
        filled = _filled(cells)
        wide = 2 * len(filled) > len(used) and len(cells) > max(used, default=0) - 1
        unnamed_index = filled == [1] and width == 2
        if (wide or unnamed_index or any(map(is_number, cells))) and not cells[0].startswith("#"):
            return rows[position:]
        if len(cells) == width and len(filled) == width:
            return rows[position:]
        _log.info("%s, row %d: passed over as a title.", path, number)
    raise InputError("Expected a table; got no row that fills its columns. Pass --delimiter.")


def _is_header(row: _Row, below: list[list[str]]) -> bool:
    number, cells = row
    values = [cell.strip() for cell in cells if is_value(cell) and not cell.startswith("[")]
    if not values:
        return not (below and any(map(is_value, cells)) and any(map(is_value, below[0])))
    # Names may be numbers: pandas counts its columns from 0, and people name them after years.
    counting = len(values) > 1 and all(value.isdecimal() and len(value) < 9 for value in values)
    counting = counting and all(int(b) == int(a) + 1 for a, b in pairwise(values))
    word_over_numbers = below and any(
        not (is_value(cell) or is_missing(cell)) and all(map(is_value, column))
        for cell, *column in zip(cells, *below[:5], strict=False)
    )
    if counting or word_over_numbers:
        raise InputError(
            f"Row {number} may be a header or data: {listed(cells)}. Pass --header or --no-header."
        )
    return False


def _names(header: list[str], used: list[int]) -> list[str]:
    """A column with no name goes by its number, from 1."""
    given = dict(enumerate(cell.strip() for cell in header))
    names = [
        given.get(index) or (f"Unnamed: {index}" if header else str(index + 1)) for index in used
    ]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"Expected each column to have a name of its own; got {listed(twice)} more than once. "
            "Rename them, or pass --no-header if that row is data."
        )
    return names


def _record(names: list[str], used: list[int], row: _Row) -> Record:
    number, cells = row
    place, width = f"row {number}", used[-1] + 1
    if len(cells) < width or any(map(str.strip, cells[width:])):
        problem = f"expected {width} cells; got {len(cells)}. Check its delimiters and quotes."
        # Cells may have moved, so only the first can still be trusted to name the row.
        return Record(place, {names[0]: cells[0]} if used[0] == 0 else {}, problem)
    return Record(place, {name: cells[index] for name, index in zip(names, used, strict=True)})
