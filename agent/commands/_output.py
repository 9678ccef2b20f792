"""Rows on a terminal."""

import sys
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real

from spystats.query.formats import to_csv, to_json

_BAR_WIDTH = 30
_EIGHTHS = " ▏▎▍▌▋▊▉"


def print_rows(columns: Sequence[str], rows: Sequence[Sequence[object]], form: str, *, chart: bool = False) -> None:
    """With `chart`, a table shows its last column as bars too, if the terminal has their characters."""
    if form == "json":
        text = to_json([dict(zip(columns, row, strict=True)) for row in rows]) + "\n"
    elif form == "csv":
        text = to_csv(columns, rows)
    else:
        print(_table(columns, rows, chart), end="")
        return
    sys.stdout.buffer.write(text.encode())


def _table(columns: Sequence[str], rows: Sequence[Sequence[object]], chart: bool) -> str:
    padded = []
    for at, name in enumerate(columns):
        numeric = any(isinstance(row[at], (Real, Decimal)) for row in rows)
        texts = [_shown(name), *(_shown(row[at]) for row in rows)]
        widths = list(map(_width, texts))
        widest = max(widths)
        gaps = (" " * (widest - width) for width in widths)
        padded.append([gap + text if numeric else text + gap for text, gap in zip(texts, gaps, strict=True)])
    if chart and _shown(_EIGHTHS) == _EIGHTHS:
        padded.append(["", *_bars([row[-1] for row in rows])])
    lines = ["  ".join(line).rstrip() for line in zip(*padded, strict=True)]
    return "\n".join(lines if rows else [*lines, "(no rows)"]) + "\n"


def _bars(values: Sequence[object]) -> list[str]:
    numbers = [float(value) if isinstance(value, Real) else None for value in values]
    known = [0.0, *(number for number in numbers if number is not None)]
    low, high = min(known), max(known)
    eighths = (
        round((number - low) / (high - low) * _BAR_WIDTH * 8) if number is not None and high > low else 0
        for number in numbers
    )
    return ["█" * (length // 8) + _EIGHTHS[length % 8] for length in eighths]


def _shown(value: object) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, float):
        return f"{value:.15g}" if value.is_integer() else f"{value:.2f}" if 1e4 < abs(value) < 1e15 else f"{value:.6g}"
    text = str(value).encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)
    # A stored escape sequence must not reach the terminal.
    return text if text.isprintable() else "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(char) else 1 + (unicodedata.east_asian_width(char) in "WF") for char in text)
