"""What a sample's name and labels stand for, going by the comments of its page."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

import msgspec

from spystats.collectors.prometheus.exposition import Sample
from spystats.sdk import Recorder
from spystats.sdk.series import Series, series_fields

_CUMULATIVE_SUFFIXES = {
    "counter": ("", "_total"),
    "histogram": ("_bucket", "_sum", "_count"),
    "summary": ("_sum", "_count"),
}
_UNITS = {"_seconds": "s", "_bytes": "bytes"}
_MOST_LABEL_SETS = 20_000

_pack = msgspec.msgpack.Encoder().encode


class Families:
    """For one page. Its answers are a series, unless that is left out, and whether it is cumulative."""

    def __init__(self, out: Recorder, types: Mapping[str, str], counters: Sequence[str], instance: str | None) -> None:
        self.helps: dict[str, str] = {}
        self._out = out
        self._types = types
        self._counters = counters
        self._instance = instance
        self._cumulative: dict[str, bool | None] = {}
        self._keys: dict[str, tuple[str | None, bool]] = {}
        self._label_sets: dict[str, Series] = {}

    def interpret(self, sample: Sample) -> tuple[Series | None, bool]:
        head, name, labels, _ = sample
        if name not in self._cumulative:
            self._cumulative[name] = self._classify(name)
        if (cumulative := self._cumulative[name]) is None:
            return None, False
        if self._instance:
            if "instance" in labels:
                labels["exported_instance"] = labels["instance"]
            labels["instance"] = self._instance
        series = self._out.rules.series(name, tags=labels or None)
        written_name, _, written_labels = head.partition("{")
        if written_name == name and written_labels:
            if name not in self._keys:
                self._keys[name] = self._out.rules.name(name), cumulative
            if series:
                if len(self._label_sets) >= _MOST_LABEL_SETS:
                    self._label_sets.clear()
                self._label_sets[written_labels] = series
        return series, cumulative

    def recombine(self, head: str) -> tuple[Series | None, bool]:
        """Families share their sets of labels. Raises KeyError unless both parts were interpreted before."""
        name, _, labels = head.partition("{")
        alike, (key, cumulative) = self._label_sets[labels], self._keys[name]
        return None if key is None else _pack((key, *series_fields(alike)[1:])), cumulative

    def _classify(self, name: str) -> bool | None:
        """Whether a name is cumulative; None for the birth times that some clients add to their counters."""
        stem, _, ending = name.rpartition("_")
        family, suffix = (name, "") if name in self._types or stem not in self._types else (stem, f"_{ending}")
        if ending == "created" and any(
            self._types.get(f"{stem}{end}") in _CUMULATIVE_SUFFIXES for end in ("", "_total")
        ):
            return None
        type_ = self._types.get(family, "untyped")
        measured = name.removesuffix("_total").removesuffix("_sum")
        unit = next((unit for end, unit in _UNITS.items() if measured.endswith(end)), None)
        self._out.describe(name, unit=unit, description=self.helps.get(family))
        if any(fnmatchcase(name, glob) for glob in self._counters):
            return True
        if ending == "total" and (type_ in ("untyped", "unknown") or family != name):
            return True
        return suffix in _CUMULATIVE_SUFFIXES.get(type_, ())
