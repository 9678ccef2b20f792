"""Aggregating a second's values, which come as columns beside their shapes' numbers, into a tally."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spystats.sdk.pages import Page
from spystats.sdk.statsd.lines import Floats, Indexes, Words
from spystats.sdk.statsd.shapes import PAGE_SHAPES, Shapes, Use
from spystats.sdk.tally import Observations, Tally

_PLUS, _MINUS = b"+-"
_LEAST_COUNTERS_ON_A_PAGE = 96
_LEAST_TIMERS_ON_A_PAGE = 32
_MOST_PAGED_VALUES = 16
"""A busier timer is better off by itself, where its values are folded into a sketch."""


def is_change(sign: Any, minus_is_change: Any) -> Any:
    """For one gauge value's first byte, or a column of them."""
    return (sign == _PLUS) | ((sign == _MINUS) & minus_is_change)


def sum_counts(tally: Tally, known: Shapes, shapes: Indexes, values: Floats) -> None:
    """Summing every shape and then picking the counters is faster than picking their lines."""
    seen = np.flatnonzero(np.bincount(shapes) > 0)
    seen = seen[known.use.take(seen) == Use.COUNT.value]
    twins = known.twin.take(seen)
    sums = np.bincount(twins, np.bincount(shapes, values).take(seen) * known.weight.take(seen))
    twins = np.flatnonzero(np.bincount(twins) > 0)
    filled = _worth_pages(known, twins, _LEAST_COUNTERS_ON_A_PAGE)
    if filled.any():
        spread = np.full((len(filled), PAGE_SHAPES), np.nan, "<f8")
        spread.ravel()[twins] = sums.take(twins)
        for run, page in _pages(tally, known, filled):
            page.sums = bytearray(spread[run])
        twins = twins[filled.take(twins // PAGE_SHAPES) == 0]
    tally.counts = dict(zip(known.series.take(twins).tolist(), sums.take(twins).tolist(), strict=True))


def settle_gauges(tally: Tally, known: Shapes, shapes: Indexes, values: Floats, signs: NDArray[np.uint8]) -> None:
    """A gauge is its last plain value, if it has one, plus the changes after that."""
    twins = known.twin.take(shapes).astype(np.intp)
    order = np.arange(len(twins))
    is_plain = ~is_change(signs, known.minus_is_change.take(shapes))
    last_plain = np.full(twins.max() + 1, -1)
    np.maximum.at(last_plain, twins[is_plain], order[is_plain])
    counted = order >= last_plain[twins]
    seen = np.flatnonzero(np.bincount(twins) > 0)
    levels = np.bincount(twins[counted], values[counted])[seen]
    gauges = zip([tally.start] * len(seen), levels.tolist(), (last_plain[seen] < 0).tolist(), strict=True)
    tally.gauges = dict(zip(known.series[seen].tolist(), gauges, strict=True))


def group_observations(tally: Tally, known: Shapes, shapes: Indexes, values: Floats) -> None:
    shapes, values = _by_shape(shapes, values.astype("<f8", copy=False))
    if (paged := _page_observations(tally, known, shapes, values)) is not None:
        shapes, values = shapes[~paged], values[~paged]
    groups, edges = _groups(shapes)
    weights = known.weight[groups].tolist()
    plain = values.data
    for series, weight, start, stop in zip(known.series[groups], weights, edges, edges[1:], strict=False):
        observed = tally.observations.get(series) or tally.observations.setdefault(series, Observations())
        if stop - start > _MOST_PAGED_VALUES:
            values[start:stop].sort()  # which spares the sketch most of its work
        if weight == 1:
            observed.values += plain[start:stop]
        else:
            pairs = np.full((stop - start, 2), weight, "<f8")
            pairs[:, 0] = values[start:stop]
            observed.weighted += pairs.tobytes()


def group_members(tally: Tally, known: Shapes, shapes: Indexes, hashes: Words) -> None:
    shapes, hashes = _by_shape(known.twin.take(shapes).astype(np.intp), hashes)
    (groups, edges), members = _groups(shapes), hashes.tolist()
    spans = zip(known.series[groups], edges, edges[1:], strict=False)
    tally.members = {series: set(members[start:stop]) for series, start, stop in spans}


def _page_observations(tally: Tally, known: Shapes, shapes: Indexes, values: Floats) -> NDArray[np.bool_] | None:
    """Takes values ordered by shape, and says which of them went onto pages."""
    each = np.bincount(shapes)
    quiet = np.flatnonzero((each > 0) & (each <= _MOST_PAGED_VALUES))
    quiet = quiet[(known.weight.take(quiet) == 1) & (known.twin.take(quiet) == quiet)]
    filled = _worth_pages(known, quiet, _LEAST_TIMERS_ON_A_PAGE)
    if not filled.any():
        return None
    is_paged = np.zeros((len(each) // PAGE_SHAPES + 1, PAGE_SHAPES), np.bool_)
    is_paged.ravel()[quiet[filled.take(quiet // PAGE_SHAPES) > 0]] = True
    paged = is_paged.take(shapes)
    shapes, values = shapes[paged], values[paged]
    places = (shapes % PAGE_SHAPES).astype("<u2")
    edges = np.searchsorted(shapes, np.arange(len(filled) + 1) * PAGE_SHAPES).tolist()
    for run, page in _pages(tally, known, filled):
        span = slice(edges[run], edges[run + 1])
        page.values, page.places = bytearray(values[span]), bytearray(places[span])
        page.observed = np.packbits(is_paged[run]).tobytes()
    return paged


def _worth_pages(known: Shapes, numbers: Indexes, least: int) -> Indexes:
    """For each run of shapes, how many of these are in it; 0 if they are too few, or the run may yet grow."""
    filled = np.bincount(numbers // PAGE_SHAPES)
    filled[filled < least] = filled[known.full_runs :] = 0
    return filled


def _pages(tally: Tally, known: Shapes, filled: Indexes) -> Iterator[tuple[int, Page]]:
    for run in np.flatnonzero(filled).tolist():
        roster, series_bytes = known.roster(run)
        page = tally.pages.setdefault(roster, Page(series_bytes))
        page.filled += int(filled[run])
        yield run, page


def _by_shape(shapes: Indexes, values: NDArray[Any]) -> tuple[Indexes, NDArray[Any]]:
    # Sorting one word with the position in its low half is much faster than argsort.
    keyed = np.sort(shapes << 32 | np.arange(len(shapes)))
    return keyed >> 32, values[keyed & 0xFFFFFFFF]


def _groups(ordered: Indexes) -> tuple[Indexes, list[int]]:
    """The different shapes, and where each one's values begin and the last one's end."""
    starts = np.flatnonzero(np.diff(ordered, prepend=0))
    return ordered[starts], [*starts.tolist(), len(ordered)]
