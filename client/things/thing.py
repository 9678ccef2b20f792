"""The base class of tracked things."""

import re
import uuid as uuids
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import attrgetter
from types import EllipsisType
from typing import Any, ClassVar, Generic, Self, TypeVar, overload

from spystats.client.asynchronous import in_thread
from spystats.client.client import Client
from spystats.client.things.metrics import Metric, SeriesMetric
from spystats.client.things.periods import Available, Choice, Period, Periods
from spystats.client.things.scope import Kind, Wanted, narrowed, tag_name, tag_value
from spystats.client.things.series import Series, Shape, Vector
from spystats.query import Calendar, QueryError
from spystats.query.things import ReadIds, ReadTags
from spystats.sdk import ConfigError, Rejected
from spystats.sdk.errors import excerpt
from spystats.sdk.operations import ID_WIDTH, NAME_WIDTH, Erase, SetTag, check_kind, check_name
from spystats.sdk.settings import suggestion
from spystats.sdk.values import Text

AThing = TypeVar("AThing", bound="Thing")

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


@lru_cache(maxsize=10_000, typed=True)
def _checked_id(id: Text) -> str:
    return check_name(id, "an id", ID_WIDTH)


class Thing:
    """Subclass it and declare metrics. An instance holds only an id, so it is cheap to make.

    The class takes these keywords, and inherits all but the first:

    kind: its name in the database. Default: the class's, in snake case.
    client: default: one that is shared, and configured by the environment.
    uuid: also store the id in the `uuid` column.
    tz, week_start: the calendar of steps and vectors. Default: UTC, and Monday.
    """

    id: str
    _kind: ClassVar[Kind] = Kind("thing", None, False, "UTC", Calendar("day").zone, "monday")
    _shapes: ClassVar[dict[str, Shape]] = {}

    def __init_subclass__(
        cls,
        *,
        kind: str | None = None,
        client: Client | None = None,
        uuid: bool | None = None,
        tz: str | None = None,
        week_start: str | None = None,
    ) -> None:
        inherited = cls._kind
        tz, week_start = str(tz or inherited.tz), week_start or inherited.week_start
        declared = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
        metrics = {name: member for name, member in declared.items() if isinstance(member, Metric)}
        try:
            cls._kind = Kind(
                check_kind(_WORD_START.sub("_", cls.__name__).lower() if kind is None else kind),
                client or inherited.own_client,
                inherited.is_uuid if uuid is None else uuid,
                tz,
                Calendar("week", tz, week_start).zone,
                week_start,
            )
            for name in metrics:
                if check_name(name, "a metric's name", NAME_WIDTH) == "id" or hasattr(Thing, name):
                    raise Rejected(f'a metric can\'t be called "{name}", which every thing has already')
        except (Rejected, QueryError) as error:
            raise ConfigError(f"{cls.__name__}: {error}") from None
        cls._shapes = {name: one.shape(cls._kind) for name, one in metrics.items() if isinstance(one, SeriesMetric)}

    def __init__(self, id: Text | EllipsisType = ...) -> None:
        """Without an id it gets a new UUID. 7 and "7" are one thing."""
        self.id = str(uuids.uuid4()) if id is ... else _checked_id(id)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Thing) and (other._kind.name, other.id) == (self._kind.name, self.id)

    def __hash__(self) -> int:
        return hash((self._kind.name, self.id))

    @classmethod
    def attach(cls, id: str | Callable[[Any], Text] = "id") -> "Attached[Self]":
        """An attribute for a model class, which gives each object its thing. `id` names or computes the id."""
        return Attached(cls, attrgetter(id) if isinstance(id, str) else id)

    @classmethod
    def using(cls, client: Client) -> type[Self]:
        """The same class on another client."""
        return type(cls.__name__, (cls,), {"__module__": cls.__module__}, kind=cls._kind.name, client=client)

    @classmethod
    def find(cls, /, *names: str, **valued: Wanted) -> list[Self]:
        """The things that have all these tags; with none, all that have any data."""
        return list(map(cls, cls._kind.client.read(ReadIds(cls._kind.name, narrowed({}, names, valued)))))

    @classmethod
    async def afind(cls, /, *names: str, **valued: Wanted) -> list[Self]:
        return await in_thread(cls.find)(*names, **valued)

    def tag(self, /, *names: str, **valued: Text | None) -> None:
        """Add tags, bare or with a value. A new value replaces the old, and None removes the tag."""
        for name in names:
            self._set_tag(name, "")
        for name, value in valued.items():
            self._set_tag(name, value)

    def untag(self, *names: str) -> None:
        for name in names:
            self._set_tag(name, None)

    def tags(self, *, fresh: bool = True) -> dict[str, str]:
        """A bare tag has the value ""."""
        return dict(self._kind.client.read(ReadTags(self._kind.name, self.id), fresh=fresh))

    def delete(self) -> None:
        """Delete its values, tags and series. What is written afterwards starts anew."""
        self._kind.client.operate(Erase(self._kind.name, self.id))

    def totals(self, *, fresh: bool = True) -> dict[str, float | None]:
        """Each series' figure for all time."""
        return {name: series.total(fresh=fresh) for name, series in self._series(None).items()}

    def vectors(
        self,
        year: int,
        month: int | None = None,
        day: int | None = None,
        *,
        metrics: Iterable[str] | None = None,
        fresh: bool = True,
    ) -> dict[str, Vector]:
        """One period's vector for each of some series. Default: all."""
        return {name: series.vector(year, month, day, fresh=fresh) for name, series in self._series(metrics).items()}

    def days(
        self,
        year: Choice | None = None,
        month: Choice | None = None,
        *,
        grouped: bool = False,
        vectors: bool = False,
        fresh: bool = True,
    ) -> list[Available]:
        """The days that have data, oldest first: an entry for each series, or `grouped` in one."""
        return self._available(Periods("day", year, month), grouped, vectors, fresh)

    def months(
        self, year: Choice | None = None, *, grouped: bool = False, vectors: bool = False, fresh: bool = True
    ) -> list[Available]:
        return self._available(Periods("month", year), grouped, vectors, fresh)

    def years(self, *, grouped: bool = False, vectors: bool = False, fresh: bool = True) -> list[Available]:
        return self._available(Periods("year", None), grouped, vectors, fresh)

    atags = in_thread(tags)
    atotals = in_thread(totals)
    avectors = in_thread(vectors)
    adays = in_thread(days)
    amonths = in_thread(months)
    ayears = in_thread(years)

    def _set_tag(self, name: object, value: object) -> None:
        client, kind = self._kind.client, self._kind.name
        try:
            client.operate(SetTag(kind, self.id, tag_name(name), None if value is None else tag_value(value)))
        except Rejected as error:
            client.reject(f"{kind}: {error}")

    def _series(self, names: Iterable[str] | None) -> dict[str, Series]:
        chosen = list(self._shapes if names is None else [names] if isinstance(names, str) else names)
        for name in chosen:
            if name not in self._shapes:
                raise QueryError(f"{type(self).__name__} has no series {excerpt(name)}{suggestion(name, self._shapes)}")
        return {name: Series(self._shapes[name], self.id) for name in chosen}

    def _available(self, periods: Periods, grouped: bool, vectors: bool, fresh: bool) -> list[Available]:
        found: dict[Period, dict[str, Vector]] = defaultdict(dict)
        for name, series in self._series(None).items():
            own = series._vectors(periods, fresh) if vectors else {one: [] for one in series._periods(periods, fresh)}
            for period, vector in own.items():
                found[period][name] = vector
        return [
            Available(period, tuple(some), some if vectors else None)
            for period, named in sorted(found.items())
            for some in ([named] if grouped else [{name: vector} for name, vector in named.items()])
        ]


class Attached(Generic[AThing]):
    """Stores nothing on the model, so it suits frozen, slotted and mapped classes alike."""

    def __init__(self, things: type[AThing], id_of: Callable[[Any], Text]) -> None:
        self._things = things
        self._id_of = id_of

    @overload
    def __get__(self, model: None, owner: type) -> type[AThing]: ...
    @overload
    def __get__(self, model: object, owner: type) -> AThing: ...
    def __get__(self, model: object, owner: type) -> AThing | type[AThing]:
        if model is None:
            return self._things
        if (id := self._id_of(model)) is None:
            raise Rejected(f"this {owner.__name__} has no id yet; save it first")
        return self._things(id)
