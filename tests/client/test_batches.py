"""`POST /v1/batches` and `/v1/reads` as any sender sees them."""

import math
from struct import pack

import msgspec
import pytest

from spystats.client import Client
from spystats.sdk.encoding import encode
from spystats.sdk.operations import Erase, Increment, SetTag, SetValue, Wrote
from spystats.sdk.pages import Page
from spystats.sdk.series import SeriesRules
from spystats.sdk.sketch import Sketch
from spystats.sdk.tally import Changes, Observations, Tally
from support.clients import unique

NOW = 1.7e9
BAD = SeriesRules().series("bad")


def post(agent, *tallies, key=None, body=None):
    headers = {"Idempotency-Key": key or f"{unique('p')}:1"}
    return agent.request("POST", "/v1/batches", body or encode(Changes(list(tallies))), headers)


def observed(**fields):
    return Tally(NOW, 1, observations={BAD: Observations(**fields)})


def sketched(**fields):
    return observed(
        folded=Sketch(**{"count": 1, "sum": 1, "min": 1, "max": 1, "buckets": {40_000: 1}, **fields}).encode()
    )


def operated(operation):
    return Tally(0, 1, operations=[operation])


UNSTORABLE = [
    *(Tally(NOW, 1, {BAD: value}) for value in (math.nan, math.inf, 1e300)),
    *(Tally(start, 1, {BAD: 1}) for start in (math.nan, 0, -5, 2**40)),
    *(Tally(NOW, events, {BAD: 1}) for events in (-1, 2**63)),
    *(Tally(NOW, 1, {series: 1}) for series in (b"", b"\xff", msgspec.msgpack.encode(["", *[None] * 6]))),
    Tally(NOW, 1, {msgspec.msgpack.encode(["k", None, None, 2**40, None, None, None]): 1}),
    Tally(NOW, 1, {msgspec.msgpack.encode(["k", *[None] * 5, "{not json"]): 1}),
    Tally(NOW, 1),
    Tally(NOW, 1, gauges={BAD: (math.nan, 1, False)}),
    Tally(NOW, 1, gauges={BAD: (NOW, math.inf, True)}),
    Tally(NOW, 1, records=[(BAD, 0, None)]),
    Tally(NOW, 1, totals=[(BAD, NOW, 1), (BAD, NOW, math.nan)]),
    Tally(NOW, 1, samples=[(BAD, NOW, 1)]),
    Tally(NOW, 1, pages={b"roster": Page(10, 1)}),
    Tally(NOW, 1, {BAD: 1}, stamps={BAD: (1, 1)}),
    Tally(NOW, 1, members={BAD: {-1}}),
    Tally(NOW, 1, members={BAD: set()}),
    observed(),
    observed(values=b"1234567"),
    observed(values=pack("<2d", 1, math.nan)),
    observed(weighted=pack("<2d", 1, 0)),
    observed(weighted=pack("<d", 1)),
    observed(folded=b"\x01"),
    sketched(buckets={}),
    sketched(buckets={10**9: 1}),
    sketched(buckets={40_000: -1}),
    sketched(count=2**63, buckets={40_000: 2**63}),
    sketched(count=2),
    sketched(min=math.nan),
    Tally(NOW, 1, operations=[Erase("kind", "1")]),
    operated(Erase("*", "1")),
    operated(Erase("kind", "")),
    *(operated(Erase("kind", "1", stamp)) for stamp in (-1, 2**63)),
    *(operated(Wrote(digests)) for digests in ([], [b"short"], [bytes(16)] * 26)),
    operated(SetValue("kind", "1", "n", math.inf, True)),
    operated(SetValue("kind", "1" * 500, "n", 1, True)),
    operated(SetTag("kind", "1", "n", "v" * 500)),
    operated(Increment("name", "member", 1, int(NOW), 2**64 - 1)),
]


def test_a_batch_with_anything_unstorable_counts_for_nothing_and_harms_nothing(shared_agent):
    key = unique("good")
    good = Tally(NOW, 1, {SeriesRules().series(key): 1})
    for tally in UNSTORABLE:
        reply = post(shared_agent, good, tally)
        assert (reply.status, bool(reply.json["error"])) == (422, True), tally
    assert post(shared_agent, good, sketched()).status == 200
    with Client(shared_agent.url, timeout=60) as stats:
        assert stats.query(key) == stats.query("bad") == [{"value": 1}]


def test_only_a_producers_highest_number_yet_counts(shared_agent):
    key, producer = unique("k"), unique("p")
    tally = Tally(NOW, 3, {SeriesRules().series(key): 1})
    replies = [post(shared_agent, tally, key=f"{producer}:{number}").json for number in (1, 1, 10, 9)]
    assert replies == [{"accepted": 3, "repeat": repeat} for repeat in (False, True, False, True)]
    assert shared_agent.get(f"/v1/query?key={key}&fresh=true").json == [{"value": 2}]


def test_series_that_the_agents_rules_make_one_are_added_up(shared_agent):
    key = unique("k")
    counts = {SeriesRules().series(key): 1, SeriesRules().series(key, server="test"): 2}
    assert post(shared_agent, Tally(NOW, 2, counts)).status == 200
    assert shared_agent.get(f"/v1/query?key={key}&fresh=true").json == [{"value": 3}]


@pytest.mark.parametrize(
    ("sent", "status", "message"),
    [
        ({"key": "no number"}, 400, "Idempotency-Key"),
        ({"body": b'{"key": "k"}'}, 400, "encoding"),
        ({"body": encode(Changes([Tally(NOW)]))[:-1]}, 400, "damaged"),
        ({"body": encode(["list"])}, 400, "malformed"),
        ({"body": encode(Changes(state=b"{}"))}, 422, "state"),
        ({"body": bytes(3 * 2**20)}, 413, "bytes"),
        ({"body": encode(Changes([Tally(NOW, records=[(BAD, NOW, 1)] * 20_001)]))}, 413, "entries"),
    ],
)
def test_a_request_that_is_no_batch_is_told_why(shared_agent, sent, status, message):
    reply = post(shared_agent, **sent)
    assert (reply.status, message in reply.json["error"]) == (status, True)


@pytest.mark.parametrize("body", [b"", b"\xff", b'{"read": "drop"}', b'{"read": "tags", "kind": 1}'])
def test_a_request_that_is_no_read_is_told_why(shared_agent, body):
    reply = shared_agent.request("POST", "/v1/reads", body)
    assert (reply.status, "not a read" in reply.json["error"]) == (400, True)
