"""The agent's status in Prometheus' text format."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import Metric

Sample = tuple[dict[str, str], float]


def exposition(status: dict[str, Any]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Snapshot(status))  # type: ignore[arg-type,unused-ignore]
    ProcessCollector(registry=registry)
    return generate_latest(registry)


@dataclass(eq=False)
class _Snapshot:
    status: dict[str, Any]

    def collect(self) -> Iterator[Metric]:
        for name, meaning, samples in _families(self.status):
            kind = "counter" if name.endswith("_total") else "gauge"
            family = Metric(f"spystats_{name.removesuffix('_total')}", meaning, kind)
            for labels, value in samples:
                family.add_sample(f"spystats_{name}", labels, value)
            yield family


def _families(status: dict[str, Any]) -> Iterator[tuple[str, str, list[Sample]]]:
    events, window, spool = status["events"], status["window"], status["spool"]

    def one(value: float) -> list[Sample]:
        return [({}, value)]

    def by(label: str, counts: dict[str, float]) -> list[Sample]:
        return [({label: name}, value) for name, value in counts.items()]

    def each(label: str, field: str) -> list[Sample]:
        return by(label, {part["name"]: part[field] or 0 for part in status[f"{label}s"]})

    def up(label: str) -> list[Sample]:
        return by(label, {part["name"]: part["state"] == "ok" for part in status[f"{label}s"]})

    yield "events_received_total", "Events offered, with those found in the spool at start.", one(events["received"])
    yield "events_stored_total", "Events that every sink is done with.", one(events["stored"])
    yield "events_pending", "Events in an open window or in the spool.", one(events["pending"])
    yield "events_rejected_total", "Events that could not be understood or stored.", one(events["rejected"])
    yield (
        "events_dropped_total",
        "Events given up at a limit.",
        by("cause", {"buffer_full": 0, **events["dropped_by_cause"]}),
    )
    yield "events_filtered_total", "Events left out by a filter; not counted as received.", one(events["filtered"])
    yield "kernel_udp_drops_total", "Datagrams that the kernel dropped unread.", one(events["kernel_udp_drops"])
    yield "open_series", "Series in the open windows.", one(window["series"])
    yield "early_seals_total", "Windows sealed early at a limit.", one(window["early_seals"])
    yield "spool_bytes", "The spool's size.", one(spool["bytes"])
    yield "spool_max_bytes", "The spool's limit.", one(spool["max_bytes"])
    yield "spool_up", "1 while the spool takes events.", one(spool["error"] is None)
    yield "http_turned_away_total", "Requests refused at a limit.", by("cause", status["http"]["figures"])
    yield "collector_up", "1 if the collector's last run or start worked.", up("collector")
    yield "collector_failures_total", "Failed runs or starts.", each("collector", "failures")
    yield "collector_events_total", "Events accepted from the collector.", each("collector", "accepted")
    yield "collector_duration_seconds", "How long the last run took.", each("collector", "last_duration")
    yield "sink_up", "1 if the sink's last write worked.", up("sink")
    yield "sink_failures_total", "Failed tries.", each("sink", "failures")
    yield "sink_backlog_rows", "Rows waiting for the sink.", each("sink", "backlog_rows")
    yield "sink_set_aside_rows", "Rows that the sink refused.", each("sink", "set_aside_rows")
    yield "sink_stored_rows_total", "Rows that the sink stored.", each("sink", "stored_rows")
    yield "sink_dropped_rows_total", "Rows dropped from the sink's backlog.", each("sink", "dropped_rows")
