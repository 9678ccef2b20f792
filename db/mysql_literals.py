"""Writing many rows' values as MySQL literals, a column at a time."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby, repeat

import msgspec

from spystats.db.dialect import MYSQL

_BETWEEN = "\x1f"
"""Quoting leaves it as it is, so many texts joined by it can be quoted at once."""


def row_literals(columns: Sequence[Sequence[object]]) -> list[str]:
    """Each row's literals, joined by commas."""
    rows = len(columns[0])
    written: list[Iterable[str]] = []
    for constant, run in groupby(columns, lambda values: values[0] == values[-1] and values.count(values[0]) == rows):
        if constant:
            written.append(repeat(",".join(MYSQL.literal(values[0]) for values in run), rows))
        else:
            written += map(_column_literals, run)
    return list(map(",".join, zip(*written, strict=True)))


def _column_literals(values: Sequence[object]) -> Iterable[str]:
    if type(values[0]) is float and set(map(type, values)) == {float} and math.isfinite(sum(values)):  # type: ignore[arg-type]
        return msgspec.json.encode(values).decode()[1:-1].split(",")  # ten times as fast as `repr`, and as exact
    distinct = dict.fromkeys(values)
    texts = [value for value in distinct if type(value) is str]
    quoted = MYSQL.quote(_BETWEEN.join(texts)).replace(_BETWEEN, f"'{_BETWEEN}'").split(_BETWEEN)
    if len(quoted) != len(texts):  # a text holds the separator, or there are none
        quoted = list(map(MYSQL.quote, texts))
    if len(texts) == len(values):
        return quoted
    literals: dict[object, str] = dict(zip(texts, quoted, strict=True))
    if len(texts) < len(distinct):
        literals |= {value: _literal(value) for value in distinct if type(value) is not str}
    return map(literals.__getitem__, values)


def _literal(value: object) -> str:
    # 5.0 shares its dictionary entry with 5, so it is written in the form that suits both.
    whole = type(value) is float and value.is_integer() and abs(value) < 2**53
    return MYSQL.literal(int(value) if whole else value)  # type: ignore[call-overload]
