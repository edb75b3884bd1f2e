"""Tables whose cells have types of their own: JSON Lines and Parquet."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import pyarrow
from pyarrow import parquet

from hornbill.batch.items import HEAD_ROWS, Reading, Record, Table, count_lines
from hornbill.errors import InputError

_BARE = "value"
"""The column of a line that is not an object."""


def read_json_lines(path: Path, reading: Reading) -> Table:
    def records() -> Iterator[Record]:
        try:
            with path.open(encoding=reading.encoding) as file:
                yield from (_line(n, text) for n, text in enumerate(file, 1) if text.strip())
        except UnicodeError as error:
            raise InputError(
                f"It is not in the expected encoding ({error}). Save it as UTF-8, or name its "
                "encoding, as in --encoding=utf-16."
            ) from None

    first = list(islice(records(), HEAD_ROWS))
    head = [record.cells for record in first if not record.problem]
    if not head:
        came = f"{first[0].place}: {first[0].problem}" if first else "the file is empty."
        raise InputError(f"Expected a JSON value on each line; {came}")
    # A key that few lines have is their own mistake, and must not spoil the others.
    keys = Counter(key for cells in head for key in cells)
    columns = [key for key, seen in keys.items() if 2 * seen >= len(head) or key in reading.keep]
    return Table(path, columns, head, count_lines(path), records)


def _line(number: int, text: str) -> Record:
    place = f"line {number}"
    try:
        value = json.loads(text, parse_constant=lambda _: None)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        return Record(place, {}, f"expected JSON; got {text.strip()!r:.60} ({cause}).")
    return Record(place, value if isinstance(value, dict) else {_BARE: value})


def read_parquet(path: Path, _: Reading) -> Table:
    def records() -> Iterator[Record]:
        numbers = count(1)
        try:
            with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
                for batch in file.iter_batches(HEAD_ROWS, use_threads=False):
                    yield from (Record(f"row {next(numbers)}", row) for row in batch.to_pylist())
        except pyarrow.ArrowException as error:
            raise InputError(f"Expected a whole Parquet file; got: {error!s:.200}") from None

    head = [record.cells for record in islice(records(), HEAD_ROWS)]
    columns = parquet.read_schema(path).names
    return Table(path, columns, head, parquet.read_metadata(path).num_rows, records)
