"""Numbers as spreadsheets write them. What could mean two numbers is never guessed."""

import json
import re
from collections.abc import Iterable
from typing import Any

from hornbill.errors import InputError

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_TRUTHS = {"true": True, "false": False}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(_bare(cell)) is not None


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_value(cell: str) -> bool:
    """Whether a numeric input could take it: a number, a truth value or a list."""
    return is_number(cell) or cell.strip().lower() in _TRUTHS or cell.lstrip().startswith("[")


def decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """The mark that `cells` use. Raises InputError if it may as well be a thousands separator."""
    numbers = [_bare(cell) for cell in cells if is_number(cell)]
    certain = "".join(cell for cell in numbers if not _MAYBE_THOUSANDS.fullmatch(cell))
    if "," in certain or "." in certain:
        return max(".,", key=certain.count)
    # Semicolons are what a spreadsheet puts between cells where the comma is the decimal mark.
    usual, other = (",", ".") if delimiter == ";" else (".", ",")
    if doubtful := next((cell for cell in numbers if other in cell), None):
        raise InputError(
            f"{doubtful!r} may have a decimal mark or a thousands separator. If it is a decimal "
            f"mark, pass --decimal={other}; if not, save the numbers without separators."
        )
    return usual


def read_cell(cell: str, mark: str) -> Any:
    """The number, truth value or JSON list in `cell`. Raises InputError."""
    text = _bare(cell)
    if _NUMBER.fullmatch(text):
        if ("," if mark == "." else ".") in text:
            raise InputError(
                f"expected a number with the decimal mark {mark!r} and no separators; got "
                f"{cell!r:.60}. Correct it, or pass --decimal."
            )
        whole = len(text) <= 20 and text.lstrip("+-").isdigit()
        return int(text) if whole else float(text.replace(",", "."))
    if text.lower() in _TRUTHS:
        return _TRUTHS[text.lower()]
    try:
        if text.startswith("["):
            return json.loads(text)
    except (ValueError, RecursionError):
        pass
    if is_missing(text):
        raise InputError(f"expected a number; got {repr(cell) if text else 'nothing'}. Fill it in.")
    raise InputError(f"expected a plain number, with no unit or separators; got {cell!r:.60}.")


def _bare(cell: str) -> str:
    return cell.strip().replace("\N{MINUS SIGN}", "-")
