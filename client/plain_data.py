"""Plain Python values as JSON, so that reading them back runs no code."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from numbers import Integral
from typing import Any
from uuid import UUID


def to_data(value: object) -> str:
    """JSON in which each type that JSON lacks is an object with that type's name as its one member."""
    return json.dumps(_tagged(value), separators=(",", ":"))


def from_data(encoded: str) -> Any:
    return _decode(encoded)


def _tagged(value: object) -> object:
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, list):
        return list(map(_tagged, value))
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Mapping):
        pairs = [[_tagged(key), _tagged(member)] for key, member in value.items()]
        return {"counter" if isinstance(value, Counter) else "dict": pairs}
    if isinstance(value, (set, frozenset)):
        # In one order, since a key's arguments are written this way too.
        return {"set" if isinstance(value, set) else "frozenset": sorted(map(_tagged, value), key=repr)}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, Sequence):
        return {"tuple": list(map(_tagged, value))}
    if isinstance(value, timedelta):
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    for kind in (datetime, date, Decimal, UUID):
        if isinstance(value, kind):
            return {kind.__name__.lower(): str(value)}
    raise TypeError(f"a {type(value).__name__} is not plain data, such as numbers, text, times and collections of them")


_MAKERS: dict[str, Callable[[Any], object]] = {
    "dict": dict,
    "counter": lambda pairs: Counter(dict(pairs)),
    "set": set,
    "frozenset": frozenset,
    "bytes": bytes.fromhex,
    "tuple": tuple,
    "timedelta": lambda parts: timedelta(*parts),
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "decimal": Decimal,
    "uuid": UUID,
}

_decode = json.JSONDecoder(object_pairs_hook=lambda pairs: _MAKERS[pairs[0][0]](pairs[0][1])).decode
