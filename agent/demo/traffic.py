"""A game, a web site and a host that don't exist. Each function records some seconds of one, all at one time."""

import math
from collections.abc import Callable
from random import Random

from spystats.sdk import Recorder

_DAY = 86_400

_COLOURS = ("amber", "jade", "slate", "coral", "ivory", "indigo", "teal")
_ANIMALS = ("otter", "heron", "lynx", "newt", "moth", "yak", "wren", "ibex")
_BOTS = [f"bot-{_COLOURS[number % 7]}-{_ANIMALS[number % 8]}" for number in range(7 * 8)]
_BOT_ZEAL = [1 / (rank + 3) for rank in range(len(_BOTS))]
_SHARDS = {"survival": 1.0, "creative": 0.45, "lobby": 0.2}
# Each is a world, the chunk at its centre, and its radius.
_TOWNS = [
    ("overworld", 0, 0, 5.0),
    ("overworld", 31, -12, 3.5),
    ("overworld", -34, 9, 4.0),
    ("overworld", 19, 15, 2.5),
    ("nether", -17, -14, 2.5),
]
_BLOCKS: dict[str, dict[str, float]] = {
    "overworld": {"stone": 9, "dirt": 5, "oak_log": 3, "sand": 2, "coal_ore": 1.2, "iron_ore": 0.6, "diamond_ore": 0.1},
    "nether": {"netherrack": 8, "quartz_ore": 1},
}
# Each has its requests a second and its usual milliseconds.
_ROUTES = {"/": (9.0, 18), "/api/items": (6.0, 42), "/api/search": (3.0, 95), "/checkout": (0.8, 210)}
_MOST_ROWS = 24


def game(out: Recorder, at: float, seconds: float, random: Random) -> None:
    _describe(out, "demo.game.players", None, "players online, by server")
    _describe(out, "demo.game.blocks_broken", None, "blocks broken, by block, player and chunk")
    _describe(out, "demo.game.session", "s", "the length of each session, recorded at logout")
    busy = _busyness(at, peak_hour=20)
    for shard, size in _SHARDS.items():
        out.gauge("demo.game.players", round(44 * size * busy * random.gauss(1, 0.03)), server=shard, time=at)
    for bot in random.choices(_BOTS, _BOT_ZEAL, k=_MOST_ROWS):
        world, x, z, radius = random.choice(_TOWNS)
        [block] = random.choices(list(_BLOCKS[world]), list(_BLOCKS[world].values()))
        if broken := _whole(seconds * busy * 0.2 * random.uniform(0.5, 1.5), random):
            chunk_x, chunk_z = round(random.gauss(x, radius)), round(random.gauss(z, radius))
            series = out.bind("demo.game.blocks_broken", block, "survival", world, chunk_x, chunk_z, bot)
            series.count(broken, at)
    for bot in random.choices(_BOTS, _BOT_ZEAL, k=_whole(seconds * busy / 240, random)):
        out.record("demo.game.session", round(random.lognormvariate(7.3, 0.7)), uuid=bot, server="survival", time=at)


def web(out: Recorder, at: float, seconds: float, random: Random) -> None:
    _describe(out, "demo.web.requests", None, "requests, by route and status")
    _describe(out, "demo.web.latency", "ms", "the time to answer a request, by route")
    _describe(out, "demo.web.visitors", None, "different visitors")
    busy = _busyness(at, peak_hour=14)
    # Something to find: every third day, the site has a bad hour.
    trouble = 4 if at // 3600 % 72 == 11 else 1
    for route, (rate, usual) in _ROUTES.items():
        requests = rate * seconds * busy * random.gauss(1, 0.06)
        for status, share in (("200", 0.95), ("404", 0.04), ("500", 0.004 * trouble**2)):
            if count := _whole(requests * share, random):
                out.count("demo.web.requests", count, tags={"route": route, "status": status}, time=at)
        latency = out.bind("demo.web.latency", tags={"route": route})
        samples = min(_MOST_ROWS, math.ceil(requests))
        for _ in range(samples):
            took = usual * trouble * (0.7 + busy / 2) * random.lognormvariate(0, 0.35)
            latency.observe(round(took, 1), at, weight=max(1, round(requests / samples)))
    visitors = out.bind("demo.web.visitors")
    # Each stays a quarter of an hour, so short periods share visitors as real ones do.
    for visitor in range(_arrivals(at - 900), _arrivals(at + seconds)):
        visitors.distinct(visitor, at)


def host(out: Recorder, at: float, seconds: float, random: Random) -> None:
    busy = (_busyness(at, peak_hour=20) + _busyness(at, peak_hour=14)) / 2
    levels = {
        "system.cpu.percent": ("%", None, 6 + 40 * busy * random.gauss(1, 0.08)),
        "system.memory.percent": ("%", None, 46 + 16 * busy + random.gauss(0, 0.4)),
        "system.disk.percent": ("%", "/", 38 + at % (7 * _DAY) / _DAY),
    }
    for key, (unit, label, level) in levels.items():
        _describe(out, key, unit, "a figure of a host that doesn't exist")
        out.gauge(key, round(level, 1), label=label, time=at)
    for key, rate in (("system.network.received_bytes", 3e5), ("system.network.sent_bytes", 1.4e6)):
        _describe(out, key, "bytes", "a figure of a host that doesn't exist")
        out.count(key, round(rate * seconds * busy * random.gauss(1, 0.1)), label="eth0", time=at)


SOURCES: dict[str, Callable[[Recorder, float, float, Random], None]] = {"game": game, "web": web, "host": host}


def _describe(out: Recorder, key: str, unit: str | None, meaning: str) -> None:
    out.describe(key, unit=unit, description=f"Synthetic: {meaning}.")


def _busyness(at: float, peak_hour: int) -> float:
    """Around 1 at the day's peak, with a weekly swell and shorter ripples."""

    def wave(period: float, peak: float = 0) -> float:
        return math.cos(math.tau * (at - peak) / period)

    ripples = 0.07 * wave(9_700, peak_hour * 500) + 0.06 * wave(2_300, peak_hour * 90)
    return (0.65 + 0.35 * wave(_DAY, peak_hour * 3600)) * (1 + 0.15 * wave(7 * _DAY, 3 * _DAY) + ripples)


def _arrivals(until: float) -> int:
    """How many visitors there have ever been: one a minute, and more in the afternoon."""
    return int((until + 0.6 * _DAY / math.tau * math.sin(math.tau * (until / _DAY - 14 / 24))) / 60)


def _whole(mean: float, random: Random) -> int:
    """Rounds up or down by chance, so that small rates still add up."""
    return int(mean + random.random())
