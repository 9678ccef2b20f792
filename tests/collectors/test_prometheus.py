import gzip
import math
import random

import pytest
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Summary, generate_latest
from prometheus_client.openmetrics.exposition import generate_latest as generate_openmetrics
from prometheus_client.parser import text_string_to_metric_families

from spystats.collectors.prometheus import Prometheus
from spystats.collectors.prometheus.exposition import parse_sample
from spystats.sdk import SpystatsError
from support.collecting import tags, undocumented, values
from support.ports import free_port
from support.web_servers import node_exporter

UP = {"prometheus.up": 1}


def test_a_real_node_exporter_is_scraped(running, tmp_path):
    with node_exporter(tmp_path) as url:
        scraper = running(Prometheus(url=url, counters=["node_netstat_Tcp_*Opens"]))
        (tmp_path / "jobs.prom").write_text('# TYPE jobs_total counter\njobs_total{queue="café"} 10\n')
        first = scraper.sample()
        (tmp_path / "jobs.prom").write_text('# TYPE jobs_total counter\njobs_total{queue="café"} 17\n')
        second = scraper.sample()
    assert {row.kind for row in first} == {"gauge"}
    kinds, found = {row.stat_key: row.kind for row in second}, values(second)
    assert found["jobs_total", tags(queue="café")] == 7
    assert 0 <= found["node_cpu_seconds_total", tags(cpu="0", mode="idle")] < 120
    assert found["node_memory_MemTotal_bytes"] > 2**20
    assert (kinds["go_gc_duration_seconds"], kinds["go_gc_duration_seconds_count"]) == ("gauge", "count")
    assert (kinds["node_netstat_Tcp_PassiveOpens"], kinds["node_netstat_Tcp_CurrEstab"]) == ("count", "gauge")


@pytest.mark.parametrize("generate", [generate_latest, generate_openmetrics])
def test_counters_histograms_and_summaries_are_stored_as_increases(running, site, generate):
    registry = CollectorRegistry()
    hits = Counter("hits", "Pages served.", ["world", "path"], registry=registry).labels("eu", 'a "b"\\\n} 1')
    took = Histogram("took_seconds", "", buckets=[0.5], registry=registry)
    size = Summary("size", "", registry=registry)
    Gauge("depth", "", registry=registry).set(-2.5)
    scraper = running(Prometheus(url=site.url))
    for _ in range(2):
        hits.inc(3, {"trace": "a b"})
        took.observe(0.25, {"trace": "c"})
        took.observe(2)
        size.observe(10)
        site.body = generate(registry)
        rows = scraper.sample()
    assert values(rows) == {
        ("hits_total", tags(path='a "b"\\\n} 1')): 3,
        ("took_seconds_bucket", tags(le="0.5")): 1,
        ("took_seconds_bucket", tags(le="+Inf")): 2,
        "took_seconds_count": 2,
        "took_seconds_sum": 2.25,
        "size_count": 1,
        "size_sum": 10,
        "depth": -2.5,
        **UP,
    }
    assert [row.world for row in rows if row.stat_key == "hits_total"] == ["eu"]
    assert not undocumented("prometheus", UP)


def test_help_and_unit_reach_the_catalogue(running, site):
    site.body = (
        "# HELP took_seconds Two\\nlines.\n# TYPE took_seconds summary\ntook_seconds_sum 1\ntook_seconds_count 1\n"
    )
    scraper = running(Prometheus(url=site.url))
    scraper.run(scraper.collector.sample(scraper.bench.out))
    described = scraper.bench.out.drain().descriptions
    assert (described["took_seconds_sum"].unit, described["took_seconds_count"].unit) == ("s", None)
    assert described["took_seconds_sum"].description == "Two\nlines."


def test_a_restart_makes_no_spike_and_a_vanished_gauge_no_row(running, site):
    scraper, seen = running(Prometheus(url=site.url)), []
    for site.body in ("a_total 100\ng 1\n", "a_total 105\ng 1\n", "a_total 2\n", "a_total 6\n"):
        seen.append(values(scraper.sample()))
    assert seen == [{"g": 1, **UP}, {"a_total": 5, "g": 1, **UP}, UP, {"a_total": 4, **UP}]


def test_a_metric_may_change_its_type(running, site):
    scraper = running(Prometheus(url=site.url))
    for site.body in ("# TYPE a gauge\na 1\n", "# TYPE a counter\na 10\n", "# TYPE a counter\na 12\n"):
        rows = scraper.sample()
    assert values(rows) == {"a": 2, **UP}


def test_series_may_come_go_and_change_places(running, site):
    dice, scraper = random.Random(1), running(Prometheus(url=site.url, prefix="p", exclude=["c"], name="web"))
    every = [(name, number) for name in "abc" for number in range(30)]
    for scrape in range(30):
        page = sorted(dice.sample(every, dice.choice([5, 80, 90])), reverse=scrape % 7 == 0)
        site.body = "".join(f'{name}{{n="{number}",world="eu"}} {scrape + number}\n' for name, number in page)
        rows = scraper.sample()
        assert {row.world for row in rows if row.stat_key != "p.prometheus.up"} <= {"eu"}
        assert values(rows) == {
            ("p.prometheus.up", tags(instance="web")): 1,
            **{(f"p.{name}", tags(instance="web", n=str(n))): scrape + n for name, n in page if name != "c"},
        }


def test_two_spellings_of_a_series_on_one_page_count_once(running, site):
    site.body = 'a{x="1",y="2"} 1\nb{y="2",x="1"} 2\na{y="2",x="1"} 3\n'
    scraper, labels = running(Prometheus(url=site.url)), tags(x="1", y="2")
    for run in (1, 2):
        assert values(scraper.sample(allow_rejected=True)) == {("a", labels): 1, ("b", labels): 2, **UP}
        assert scraper.intake.rejected == run


def test_two_targets_keep_their_counters_apart(running, site):
    site.body = 'a{instance="x"} 1\n'
    assert values(running(Prometheus(url=site.url, name="web")).sample()) == {
        ("a", tags(exported_instance="x", instance="web")): 1,
        ("prometheus.up", tags(instance="web")): 1,
    }


def test_an_odd_line_costs_only_itself(running, site):
    odd = ["no_value", 'open{a="b 1', "a{b=c} 1", "word one", "endless +Inf", "first 9", "{} 1", "é 1"]
    site.body = "\n".join(["first 1", *odd, f'long{{a="{"x" * 200_000}"}} 1', "nothing NaN", "last 2\n"])
    scraper = running(Prometheus(url=site.url))
    for run in (1, 2):
        assert values(scraper.sample(allow_rejected=True)) == {"first": 1, "last": 2, **UP}
        assert (scraper.intake.rejected, scraper.intake.dropped) == (run * len(odd), {"line_too_long": run})


@pytest.mark.parametrize(
    "page",
    [
        b'a.b{c="\xc3\xa9"} 5',
        b'\xef\xbb\xbfa.b{c="\xc3\xa9"} 5\r\n\r\n',
        b'# caf\xe9\n  a.b { c = "\xc3\xa9" , d="", }\t5.0e0 1700000000000 \n',
        b'{"a.b","c"="\xc3\xa9"} 5\n',
    ],
)
def test_other_spellings_of_a_line_give_the_same_row(running, site, page):
    site.body = page
    scraper = running(Prometheus(url=site.url))
    for _ in range(2):
        assert values(scraper.sample()) == {("a.b", tags(c="é")): 5, **UP}


def test_lines_are_read_as_the_official_parser_reads_them():
    dice, registry = random.Random(1), CollectorRegistry()
    gauge = Gauge("g", "", ["a", "b"], registry=registry)
    for _ in range(500):
        labels = ["".join(dice.choices('ab \\"\n{},=#né', k=dice.randint(1, 6))) for _ in "ab"]
        gauge.labels(*labels).set(dice.choice([math.inf, dice.uniform(-1e30, 1e30), dice.random()]))
    page = generate_latest(registry).decode()
    [family] = text_string_to_metric_families(page)
    ours = [parse_sample(line)[1:] for line in page.split("\n")[2:-1]]
    assert ours == [(sample.name, sample.labels, sample.value) for sample in family.samples]


def test_a_page_larger_than_the_recorder_holds_loses_nothing(running, site):
    site.body = gzip.compress("".join(f'a{{n="{n}",pad="{"x" * 20_000}"}} 1\n' for n in range(4000)).encode(), 1)
    site.headers = {"Content-Encoding": "gzip"}
    scraper = running(Prometheus(url=site.url, max_body="100MB", timeout="2m"))
    assert (len(scraper.sample()), scraper.intake.dropped) == (4001, {})


@pytest.mark.parametrize("framing", [b"Content-Length: 99\r\n", b""])
def test_a_page_that_breaks_off_gives_no_half_number(running, site, framing):
    site.raw = b"HTTP/1.0 200 OK\r\n" + framing + b"\r\nhalf 12"
    scraper = running(Prometheus(url=site.url))
    with pytest.raises(SpystatsError, match="broke off"):
        scraper.sample()
    assert values(scraper.rows()) == {"prometheus.up": 0}


@pytest.mark.parametrize(
    ("answer", "settings", "message"),
    [
        ({"status": 403}, {}, "status 403"),
        ({"headers": {"Content-Type": "text/html"}}, {}, "lack its /metrics"),
        ({"hangs": True}, {"timeout": "100ms"}, "no whole answer within 0.1s"),
        ({"body": "#\n" * 1000}, {"max_body": 1000}, "raise max_body"),
        ({"body": "a 1\nb 1\nc 1\n"}, {"max_series": 2}, "raise max_series"),
        ({"raw": b"SSH-2.0\r\n\r\n"}, {}, "not HTTP"),
        ({"body": "# TYPE a gauge\ra 1\r"}, {}, "end in CR"),
        (None, {}, "connection refused"),
    ],
)
def test_a_failed_scrape_says_why_and_shows_no_secret(running, site, answer, settings, message):
    vars(site).update(answer or {})
    host = site.host if answer else f"127.0.0.1:{free_port()}"
    scraper = running(Prometheus(url=f"http://ann:hush@{host}/hush?key=hush", **settings))
    with pytest.raises(SpystatsError, match=message) as failure:
        scraper.sample()
    assert "hush" not in str(failure.value)
    assert values(scraper.rows())["prometheus.up"] == 0
