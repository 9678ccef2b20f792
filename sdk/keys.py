"""How a user's key becomes a `stat_key`."""

import re
from hashlib import blake2b
from typing import Literal, get_args

Kind = Literal["count", "gauge", "observe", "distinct", "record"]
KINDS: tuple[Kind, ...] = get_args(Kind)

PERCENTILES = {"p50": 0.5, "p95": 0.95, "p99": 0.99}
PARTS = ("count", "sum", "min", "max", *PERCENTILES)
"""The rows of an observation, as suffixes of its key."""

KEY_WIDTH = 64

_RESERVED_ENDING = re.compile(rf":(?:{'|'.join((*PARTS, *KINDS, 'counter'))})_*\Z")


def shorten(text: str, width: int) -> str:
    """Fit text into a column, ending it with a hash of the whole so that two never merge."""
    if len(text) <= width:
        return text
    digest = blake2b(text.encode(), digest_size=8).hexdigest()
    return f"{text[: width - len(digest) - 1]}~{digest}"


def stat_key(name: str) -> str:
    """The key under which a name is stored by the first kind to use it."""
    if ":" in name and _RESERVED_ENDING.search(name):
        name += "_"
    return shorten(name, KEY_WIDTH)


def other_kind_key(name: str, kind: Kind, first_kind: Kind) -> str:
    """The key for `kind` when the name already belongs to `first_kind`."""
    # An observation's own rows already take `name:count`.
    suffix = ":counter" if (kind, first_kind) == ("count", "observe") else f":{kind}"
    return shorten(stat_key(name), KEY_WIDTH - len(suffix)) + suffix


def part_keys(key: str) -> list[str]:
    """The keys of the rows, one for each of `PARTS`, of the observation that is catalogued as `key`."""
    stem = shorten(key, KEY_WIDTH - len(":count"))
    return [f"{stem}:{part}" for part in PARTS]


def part_key(key: str, part: str) -> str:
    return part_keys(key)[PARTS.index(part)]
