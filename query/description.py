"""A question and its answer, as plain data that is the same in Python, on the command line and in a URL."""

import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from typing import Annotated, Any, Self, TypeVar

import msgspec

from spystats.query.errors import QueryError
from spystats.sdk.errors import Rejected, excerpt
from spystats.sdk.keys import Kind
from spystats.sdk.settings import suggestion
from spystats.sdk.values import text

T = TypeVar("T")
Value = str | int | float | None

_CONDITION = re.compile(r"\s*(?P<name>[^=]*[^=<>!~\s])\s*(?P<negate>!?)=(?P<values>.*)", re.DOTALL)
_SWITCHES = ("overall", "fill", "missing_ok", "fresh", "explain")


class Filter(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Keeps the rows whose column, label or tag has one of the values or fits one of the patterns."""

    name: str
    values: tuple[str | None, ...] = ()
    """Taken exactly as they are. None stands for a row without one."""
    patterns: tuple[str, ...] = ()
    """Here `*` stands for any text."""
    negate: bool = False
    """Keep all the other rows."""

    @classmethod
    def of(cls, name: str, values: object) -> Self:
        """Equal to one value, or to any in a list, tuple or set."""
        many = values if isinstance(values, (list, tuple, set, frozenset)) else [values]
        try:
            return cls(name, tuple(None if value is None else text(value, name) for value in many))
        except Rejected as error:
            raise QueryError(str(error)) from None

    @classmethod
    def parse(cls, written: str) -> Self:
        """`world=nether`, `world!=a,b`, `label=stone*`, `server=null`, or this class in JSON."""
        if written.startswith("{"):
            return _from_json("where", written, cls)
        if not (match := _CONDITION.fullmatch(written)):
            raise QueryError(f"where: expected NAME=VALUE or NAME!=VALUE, not {excerpt(written)}")
        items = match["values"].split(",")
        values = [None if item in ("null", "NULL") else item for item in items if "*" not in item]
        if len(items) > 1:  # the comma may be part of one value
            values.append(match["values"])
        if match["negate"] and None not in values:  # as in SQL, a row without a value is not "different"
            values.append(None)
        return cls(match["name"], tuple(values), tuple(item for item in items if "*" in item), bool(match["negate"]))


class Query(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A question. A dimension is a column, `label`, `key`, a tag's name, or `tag:NAME` if those clash."""

    keys: tuple[str, ...]
    """Full names, or globs with `*` and `?`."""
    since: float | str | None = None
    """Unix seconds, RFC 3339, a date or time in `tz`, or an age such as "7d". Default: the beginning."""
    until: float | str | None = None
    """The first time that is left out. Default: no end."""
    by: tuple[str, ...] = ()
    every: str | None = None
    """A unit from "second" to "year", or a step such as "15m"."""
    agg: str | None = None
    """sum, avg, min, max, last, last_time, count, p0 to p100, distinct or distinct:DIMENSION. Default: by kind."""
    where: tuple[Filter, ...] = ()
    top: Annotated[int, msgspec.Meta(ge=1, le=10**9)] | None = None
    """Only the largest groups of each period."""
    overall: bool = False
    """Choose the top groups over the whole range, and give all their periods."""
    fill: bool = False
    """Give every period a row: 0 for sums and counts, otherwise None."""
    distribution: str | None = None
    """Count this dimension's members by their `total`; or, with "value", the values themselves."""
    bin: Annotated[float, msgspec.Meta(gt=0, le=1e100)] | None = None
    """Round a distribution's totals down to multiples of this."""
    tz: str = "UTC"
    week_start: str = "monday"
    kind: Kind | None = None
    """Only keys of this kind. It also finds a name that another kind took first."""
    missing_ok: bool = False
    """An unknown key has no rows, and is no error."""
    fresh: bool = False
    """Through an agent: first deliver what it holds for these keys."""
    explain: bool = False
    """Give the statements and no rows."""

    @classmethod
    def of(cls, key: str | Iterable[str], /, **options: Any) -> Self:
        """A checked query from what is handy in Python.

        Times may be dates and datetimes, `by` one name, and `where` a mapping of names to values or lists,
        or conditions as `Filter.parse` takes them.
        """
        options = {name: value for name, value in options.items() if value is not None}
        for name in options.keys() - cls.__struct_fields__[1:]:
            known = ("key", *cls.__struct_fields__[1:])
            raise QueryError(f"unknown option {excerpt(name)}{suggestion(name, known)}")
        for name in ("since", "until"):
            if isinstance(time := options.get(name), date):
                options[name] = time.isoformat()
        if isinstance(by := options.get("by"), str):
            options["by"] = _names(by)
        if isinstance(every := options.get("every"), int):
            options["every"] = f"{every}s"
        where = options.pop("where", ())
        if isinstance(where, Mapping):
            where = [Filter.of(name, values) for name, values in where.items()]
        where = [where] if isinstance(where, (str, Filter)) else where
        options["where"] = [Filter.parse(one) if isinstance(one, str) else one for one in where]
        keys = [key] if isinstance(key, str) else list(key)
        try:
            query = msgspec.convert({"keys": keys, **options}, cls, strict=False)
            msgspec.json.encode(query)
        except msgspec.ValidationError as error:
            reason, _, name = str(error).replace("`", "").replace(" | null", "").partition(" - at $.")
            raise QueryError(f"{name}: {reason[:1].lower()}{reason[1:]}") from None
        except UnicodeEncodeError:
            raise QueryError("the query's text is not valid Unicode") from None
        return query

    @classmethod
    def from_parameters(cls, parameters: Iterable[tuple[str, str]]) -> Self:
        """From a URL's parameters. `key`, `by` and `where` may be repeated."""
        lists: dict[str, list[str]] = {"key": [], "by": [], "where": []}
        options: dict[str, object] = {}
        for name, value in parameters:
            if name in options:
                raise QueryError(f"{excerpt(name)} is given twice")
            if name in lists:
                lists[name] += _names(value) if name == "by" else filter(None, [value])
            elif value or name in _SWITCHES:
                options[name] = value or True
        if not lists["key"]:
            raise QueryError('the parameter "key" is missing')
        return cls.of(lists.pop("key"), **lists, **options)

    def to_parameters(self) -> list[tuple[str, str]]:
        """What `from_parameters` turns back into the same question."""
        parameters = [("key", key) for key in self.keys]
        parameters += [("where", _to_json(condition)) for condition in self.where]
        for name, value in msgspec.to_builtins(self).items():
            if name in ("since", "until") and not isinstance(value, str):
                parameters.append((name, f"{min(max(value, 0), 1e13):f}"))
            elif name not in ("keys", "where"):
                parameters.append((name, value if isinstance(value, str) else _to_json(value)))
        return parameters

    @property
    def columns(self) -> list[str]:
        """The names in each row of the answer."""
        return [*(["time"] if self.every else []), *self.by, *(["total"] if self.distribution else []), "value"]


class Statement(msgspec.Struct, frozen=True):
    source: str
    """Which tables answer which part of the range."""
    sql: str


class Answer(msgspec.Struct):
    rows: list[dict[str, Value]]
    """By time, then largest value first; a distribution by total. `time` is RFC 3339 in the query's zone."""
    statements: list[Statement]


class KeyInfo(msgspec.Struct):
    key: str
    """What a query calls it."""
    stat_key: str
    kind: Kind | None = None
    """None for another writer's key."""
    unit: str | None = None
    description: str | None = None
    recent_rows: int = 0
    """Rows on the table's newest two days in UTC."""
    last_day: date | None = None
    """The latest day in UTC that has rows."""
    dimensions: list[str] | None = None
    """If asked for: the columns, and `label`, that its latest rows fill."""
    tags: list[str] | None = None
    """If asked for: the tags of those rows, named as `by` and `where` take them."""


def bucket_time(row: Mapping[str, Value]) -> datetime:
    """A row's `time`, parsed."""
    return datetime.fromisoformat(str(row["time"]))


def _names(written: str) -> list[str]:
    if written.startswith("["):
        return _from_json("by", written, list[str])
    return [name.strip() for name in written.split(",") if name.strip()]


def _to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _from_json(option: str, written: str, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(written, type=shape)
    except (msgspec.DecodeError, UnicodeEncodeError) as error:
        raise QueryError(f"{option}: {error}") from None
