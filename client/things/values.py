"""Single values."""

from typing import Self

from spystats.client.asynchronous import in_thread
from spystats.client.distributions import plain
from spystats.client.things.scope import Kind, Wanted, narrowed
from spystats.query.things import ReadValues, Tags
from spystats.sdk import Rejected, values
from spystats.sdk.operations import SetValue


class SingleValue:
    """One number of one thing. Changes are applied in the database, so those of several writers add up."""

    __slots__ = ("_kind", "_name", "_thing")

    def __init__(self, kind: Kind, name: str, thing: str) -> None:
        self._kind = kind
        self._name = name
        self._thing = thing

    def set(self, value: float) -> None:
        self._write(value, 1, False)

    def incr(self, by: float = 1) -> None:
        self._write(by, 1, True)

    def decr(self, by: float = 1) -> None:
        self._write(by, -1, True)

    def get(self, *, fresh: bool = True) -> float | None:
        """None if it was never written."""
        found = self._kind.client.read(ReadValues(self._kind.name, self._name, self._thing), fresh=fresh)
        return next(map(plain, found.values()), None)

    aget = in_thread(get)

    def _write(self, value: float, sign: int, is_change: bool) -> None:
        client, which = self._kind.client, (self._kind.name, self._thing, self._name)
        try:
            client.operate(SetValue(*which, sign * values.number(value), is_change), which)
        except Rejected as error:
            client.reject(f"{self._kind.name}.{self._name}: {error}")


class ValuesAcross:
    """A single value across all things of a class, or those with some tags."""

    def __init__(self, kind: Kind, name: str, tags: Tags) -> None:
        self._kind = kind
        self._name = name
        self._tags = tags

    def tagged(self, /, *names: str, **valued: Wanted) -> Self:
        """Only the things that have all these tags now. A list allows any of its values."""
        return type(self)(self._kind, self._name, narrowed(self._tags, names, valued))

    def all(self, *, fresh: bool = True) -> dict[str, float]:
        """By id."""
        found = self._kind.client.read(ReadValues(self._kind.name, self._name, None, self._tags), fresh=fresh)
        return {thing: plain(value) for thing, value in sorted(found.items())}

    def total(self, *, fresh: bool = True) -> float:
        return plain(sum(self.all(fresh=fresh).values()))

    def average(self, *, fresh: bool = True) -> float | None:
        """Over the things that have the value."""
        found = self.all(fresh=fresh)
        return sum(found.values()) / len(found) if found else None

    aall = in_thread(all)
    atotal = in_thread(total)
    aaverage = in_thread(average)
