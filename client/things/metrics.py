"""The metrics that a class of things can declare. On an instance each is that thing's; on the class, all things'."""

from typing import TYPE_CHECKING, ClassVar, Generic, Never, TypeVar, overload

from spystats.client.things.scope import Kind
from spystats.client.things.series import CountSeries, LevelSeries, Series, SeriesAcross, Shape
from spystats.client.things.values import SingleValue, ValuesAcross
from spystats.query import Calendar, QueryError
from spystats.sdk import ConfigError, keys

if TYPE_CHECKING:
    from spystats.client.things.thing import Thing

OfOne = TypeVar("OfOne", bound=Series)

_MOST_REMEMBERED = 20_000


class Metric:
    name: str

    def __set_name__(self, owner: type, name: str) -> None:
        if getattr(self, "name", name) != name:
            raise ConfigError(f'"{self.name}" and "{name}" need a declaration each')
        self.name = name

    def __set__(self, thing: "Thing", value: Never) -> None:
        raise AttributeError(f"a metric is not assigned to; call a method of `{self.name}`, such as set or incr")


class Value(Metric):
    """One number, with no history."""

    @overload
    def __get__(self, thing: None, owner: type["Thing"]) -> ValuesAcross: ...
    @overload
    def __get__(self, thing: "Thing", owner: type["Thing"]) -> SingleValue: ...
    def __get__(self, thing: "Thing | None", owner: type["Thing"]) -> SingleValue | ValuesAcross:
        if thing is None:
            return ValuesAcross(owner._kind, self.name, {})
        return SingleValue(owner._kind, self.name, thing.id)


class SeriesMetric(Metric, Generic[OfOne]):
    _stored_as: ClassVar[keys.Kind]
    _agg: ClassVar[str]
    _of_one: type[OfOne]

    def __init__(self, step: str = "hour") -> None:
        """`step` is "minute", "hour", "day", "week", "month", "quarter", "year", or whole minutes such as "15m"."""
        try:
            start, stop = Calendar(step).bounds(0)
        except QueryError as error:
            raise ConfigError(str(error).replace("every", "step", 1)) from None
        if (stop - start) % 60:
            raise ConfigError(f"step: expected whole minutes, since rows are kept by the minute, not {step!r}")
        self.step = str(step)

    @overload
    def __get__(self, thing: None, owner: type["Thing"]) -> SeriesAcross: ...
    @overload
    def __get__(self, thing: "Thing", owner: type["Thing"]) -> OfOne: ...
    def __get__(self, thing: "Thing | None", owner: type["Thing"]) -> OfOne | SeriesAcross:
        shape = owner._shapes[self.name]
        if thing is None:
            return SeriesAcross(shape, None)
        series: OfOne | None = shape.by_id.get(thing.id)
        if series is None:
            if len(shape.by_id) >= _MOST_REMEMBERED:
                shape.by_id.clear()
            series = shape.by_id[thing.id] = self._of_one(shape, thing.id)
        return series

    def shape(self, kind: Kind) -> Shape:
        calendar = Calendar(self.step, kind.zone, kind.week_start)
        return Shape(kind, f"{kind.name}.{self.name}", self._stored_as, self._agg, self.step, calendar, {})


class Count(SeriesMetric[CountSeries]):
    """The sum of each step's increments, which may be negative."""

    _stored_as, _agg, _of_one = "count", "sum", CountSeries


class Average(SeriesMetric[LevelSeries]):
    """The mean of the values set in each step."""

    _stored_as, _agg, _of_one = "observe", "avg", LevelSeries


class Last(SeriesMetric[LevelSeries]):
    """The latest value set in each step."""

    _stored_as, _agg, _of_one = "gauge", "last", LevelSeries
