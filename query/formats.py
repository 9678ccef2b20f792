"""Rows as CSV and JSON."""

import csv
import io
from collections.abc import Iterable, Sequence
from itertools import chain

import msgspec

# A spreadsheet would run these as formulas.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def to_csv(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Text that looks like a formula gets a leading apostrophe. NULL is an empty field."""
    out = io.StringIO()
    csv.writer(out).writerows(map(_inert, row) for row in chain([columns], rows))
    return out.getvalue()


def to_json(content: object) -> str:
    return msgspec.json.encode(content).decode()


def _inert(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value
