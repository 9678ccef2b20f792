"""`/v1/status` for a person."""

import time
from collections.abc import Iterator
from typing import Any


def report(status: dict[str, Any]) -> Iterator[str]:
    events, window, spool = status["events"], status["window"], status["spool"]
    yield f"spystats {status['version']} on {status['server']}, up {status['uptime']:,.0f}s"
    parts = " + ".join(f"{events[part]:,} {part}" for part in ("stored", "pending", "rejected", "dropped"))
    yield f"Events: {events['received']:,} received = {parts}"
    yield from _details(
        ("dropped", ", ".join(f"{count:,} {cause}" for cause, count in events["dropped_by_cause"].items())),
        ("datagrams dropped by the kernel", events["kernel_udp_drops"]),
        ("last rejected over HTTP", status["http"]["last_rejection"]),
    )
    yield f"Window: {window['seconds']}s, {window['series']:,} of at most {window['max_series']:,} series"
    yield from _details(("sealed early", window["early_seals"]), ("exploding key", window["exploding_key"]))
    yield f"Spool:  {spool['bytes'] / 2**20:,.1f} of at most {spool['max_bytes'] / 2**20:,.0f} MiB"
    yield from _details(("error", spool["error"]), ("damaged", ", ".join(spool["damaged_files"])))
    width = max(len(part["name"]) for part in (*status["collectors"], *status["sinks"]))
    yield "\nCollectors"
    for collector in status["collectors"]:
        figures = f"{collector['accepted']:,} events, {collector['rejected']:,} rejected"
        # A listener's one run is still under way.
        when = "started" if collector["last_run"] and collector["last_duration"] is None else "last run"
        yield f"  {collector['name']:{width}}  {collector['state']:8} {figures}, {when} {_ago(collector['last_run'])}"
        yield from _details(
            ("error", collector["error"]),
            ("traceback", collector["traceback"] and "\n" + collector["traceback"]),
            ("last rejected", collector["last_rejection"]),
            ("seconds blocking the event loop", round(collector["blocked_seconds"], 1)),
        )
    yield "\nSinks"
    for sink in status["sinks"]:
        figures = f"{sink['stored_rows']:,} rows stored, {sink['backlog_rows']:,} waiting"
        yield f"  {sink['name']:{width}}  {sink['state']:8} {figures}, last delivery {_ago(sink['last_delivery'])}"
        yield from _details(
            ("error", sink["error"]),
            ("rows set aside (see `spystats refused`)", sink["set_aside_rows"]),
            ("rows dropped", sink["dropped_rows"]),
        )


def _details(*details: tuple[str, object]) -> Iterator[str]:
    for title, value in details:
        if value:
            yield f"    {title}: {value}".replace("\n", "\n      ")


def _ago(moment: float | None) -> str:
    return "never" if moment is None else f"{max(0, time.time() - moment):,.0f}s ago"
