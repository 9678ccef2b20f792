"""Plugins as newcomers write and save them."""

import asyncio
import sys
import threading

import pytest

from spystats.agent import plugin_files
from spystats.agent.config import load_config
from spystats.agent.trial import Trial
from spystats.sdk import ConfigError, Rejected, Sampler
from spystats.sdk.errors import explain
from spystats.sdk.testing import Bench, sample
from support.plugins import PRELUDE, write_plugin
from support.waiting import wait_for

PLAIN = """
class Depth(Sampler):
    '''Café orders.'''
    folder: Path
    def sample(self, out):
        out.gauge("café", len(os.listdir(self.folder)))
"""

# Each is the class `Depth` with its table, and must record 2.
FORMS = {
    "postponed annotations": (
        """
        from __future__ import annotations
        from typing import TYPE_CHECKING, ClassVar
        from pathlib import Path
        from spystats.sdk import Duration, Sampler
        if TYPE_CHECKING:
            from unavailable import Client
        class Depth(Sampler):
            LIMIT: ClassVar[int] = 5
            folder: Path
            wait: Duration | None = None
            _client: Client
            async def sample(self, out):
                out.gauge("key", len(list(self.folder.iterdir())) * self.wait / 60)
        """,
        'folder = "inbox"\nwait = "1m"',
    ),
    "own init without super": (
        """
        class Depth(Sampler):
            step: int
            def __init__(self):
                self.level = self.step * 2
            def sample(self, out):
                out.gauge("key", self.level)
        """,
        "step = 1",
    ),
    "own init with super": (
        """
        class Depth(Sampler):
            folder: Path
            def __init__(self, **settings):
                super().__init__(**settings)
                self.files = list(self.folder.iterdir())
            def sample(self, out):
                out.gauge("key", len(self.files))
        """,
        'folder = "inbox"',
    ),
    "settings as init parameters": (
        """
        class Depth(Sampler):
            def __init__(self, folder: Path, factor=1):
                self.level = len(list(folder.iterdir())) * factor
            def sample(self, out):
                out.gauge("key", self.level)
        """,
        'folder = "inbox"',
    ),
    "init opens what only its thread may use": (
        """
        import sqlite3
        class Depth(Sampler):
            def __init__(self):
                self.connection = sqlite3.connect(":memory:")
            def sample(self, out):
                out.gauge("key", self.connection.execute("SELECT 2").fetchone()[0])
            def close(self):
                self.connection.close()
        """,
        "",
    ),
    "init needs the event loop": (
        """
        class Depth(Sampler):
            def __init__(self):
                self.loop = asyncio.get_running_loop()
            async def sample(self, out):
                out.gauge("key", await self.loop.run_in_executor(None, lambda: 2))
        """,
        "",
    ),
    "dataclass": (
        """
        from dataclasses import dataclass, field
        @dataclass
        class Depth(Sampler):
            timeout: float
            folder: Path
            globs: list[str] = field(default_factory=lambda: ["*"])
            found: list[Path] = field(init=False)
            def __post_init__(self):
                self.found = [path for glob in self.globs for path in self.folder.glob(glob)]
            def sample(self, out):
                out.gauge("key", len(self.found))
        """,
        'folder = "inbox"\ntimeout = 30',
    ),
    "frozen dataclass with slots": (
        """
        from dataclasses import dataclass
        @dataclass(frozen=True, slots=True, kw_only=True)
        class Depth(Sampler):
            level: int = 2
            unit: str
            def sample(self, out):
                out.gauge("key", self.level)
        """,
        'unit = "files"',
    ),
    "nested settings": (
        """
        from dataclasses import dataclass
        @dataclass
        class Inner:
            folder: Path
        class Depth(Sampler):
            class Outer(Settings):
                inner: dict[str, Inner]
                wait: Duration = "2s"
            outer: list[Outer]
            def sample(self, out):
                assert self.outer[0].inner["a"].folder.is_dir()
                out.gauge("key", self.outer[0].wait)
        """,
        '[[collectors.outer]]\ninner.a.folder = "inbox"',
    ),
    "fields named like common ones": (
        """
        class Depth(Sampler):
            name: str
            timeout: float = 5
            interval: int = 60
            tags: list[str] = ["a"]
            server: Address
            def sample(self, out):
                assert (self.name, self.timeout, self.interval, self.server.port) == ("nginx", 90, 60, 80)
                out.gauge("key", len(self.tags))
        """,
        'name = "nginx"\ntimeout = "90s"\ntags = ["x", "y"]\nserver = "localhost:80"',
    ),
    "its own default name": (
        """
        class Depth(Sampler):
            name: str = "ab"
            def sample(self, out):
                out.gauge("key", len(self.name))
        """,
        "",
    ),
    "interval without annotation": (
        """
        class Depth(Sampler):
            interval = "2m"
            def sample(self, out):
                out.gauge("key", self.interval / 60)
        """,
        "",
    ),
    "helpers beside it": (
        """
        import helper, kit.deep
        from helper import ONE
        from . import helper as same
        class Depth(Sampler):
            def sample(self, out):
                from _private import ZERO
                assert same is helper
                out.gauge("key", ONE + kit.deep.ONE + ZERO)
        """,
        "",
    ),
    "a neighbour named like a library": (
        """
        import wave
        class Depth(Sampler):
            def sample(self, out):
                out.gauge("key", 2 * wave.WAVE_FORMAT_PCM)
        """,
        "",
    ),
    "a base class from a helper": (
        """
        from helper import Base
        class Depth(Base):
            def level(self):
                return 2
        """,
        "",
    ),
}
HELPER = """
from abc import ABC, abstractmethod
ONE = 1
class Base(Sampler, ABC):
    @abstractmethod
    def level(self): ...
    def sample(self, out):
        out.gauge("key", self.level())
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox" / "a").touch()
    (tmp_path / "inbox" / "b").touch()
    return tmp_path


def load(folder, table="", type_="depth"):
    path = folder / "config.toml"
    path.write_text(f'[agent]\nplugin_dirs = ["plugins"]\n[[collectors]]\ntype = "{type_}"\n{table}')
    return load_config(path)


def rows_of(config):
    [spec] = config.collectors
    trial = Trial(spec.require(), spec.name, config)
    asyncio.run(trial.run(runs=1, seconds=0))
    assert (trial.health.error, trial.reasons) == (None, {}), trial.health.traceback
    return [(row.stat_key, row.string_value, row.numeric_value) for row in trial.rows]


@pytest.mark.timeout(method="thread")  # the watchdog takes the alarm signal
class TestInAFolder:
    @pytest.mark.parametrize("form", FORMS)
    def test_it_works_as_written(self, folder, form):
        source, table = FORMS[form]
        write_plugin(folder, "my-plugin.v2", source, prelude="" if "__future__" in source else PRELUDE)
        write_plugin(folder, "helper", HELPER)
        write_plugin(folder, "_private", "ZERO = 0")
        write_plugin(folder, "kit/deep", "from helper import ONE")
        write_plugin(folder, "wave", "raise SystemExit('a script that must not run')")
        assert rows_of(load(folder, table)) == [("key", None, 2)]
        assert "helper" not in sys.modules

    @pytest.mark.parametrize(
        "save",
        [
            lambda text: text.replace("\n", "\r\n").encode(),
            lambda text: text.encode("utf-8-sig"),
            lambda text: text.replace("\n", "\r\n").replace("    ", "\t").rstrip().encode("utf-8-sig"),
            lambda text: ("# coding: latin-1\n" + text).encode("latin-1"),
        ],
        ids=["crlf", "byte-order mark", "both, with tabs", "declared latin-1"],
    )
    def test_it_works_as_saved(self, folder, save):
        write_plugin(folder, "depth", "").write_bytes(save(PRELUDE + PLAIN))
        assert rows_of(load(folder, 'folder = "inbox"')) == [("café", None, 2)]

    def test_the_common_settings_apply_to_any_collector(self, folder):
        source = """
            class Depth(Sampler):
                def sample(self, out):
                    for key in ("disk.used", "disk.free", "cpu"):
                        out.gauge(key, 1)
            """
        write_plugin(folder, "depth", source)
        table = 'prefix = "db"\ntags.env = "prod"\ninclude = ["disk.*"]\nexclude = ["db.*.free"]'
        assert rows_of(load(folder, table)) == [("db.disk.used", '{"env":"prod"}', 1)]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ((PRELUDE + PLAIN).encode("latin-1"), "xe9"),
        ((PRELUDE + PLAIN).encode("utf-16"), "save the file as UTF-8"),
        ((PRELUDE + PLAIN.replace("def sample", "def collect")).encode(), "needs a method called `sample`"),
        ((PRELUDE + PLAIN.replace("folder: Path", "close: bool")).encode(), 'a setting and a method called "close"'),
        ((PRELUDE + PLAIN.replace("folder: Path", "folder: 'Paht'")).encode(), "'Paht' is not defined"),
    ],
    ids=["latin-1", "utf-16", "wrong method", "field named like a method", "misspelt type"],
)
def test_a_plugin_that_cannot_work_is_told_why(folder, source, cause):
    write_plugin(folder, "depth", "").write_bytes(source)
    assert cause in explain(load(folder, 'folder = "inbox"').collectors[0].failure)


def test_a_required_name_of_its_own_is_not_made_up(folder):
    write_plugin(folder, "depth", PLAIN.replace("folder: Path", "name: str"))
    with pytest.raises(ConfigError, match='the key "name" is missing'):
        load(folder)


def test_a_type_in_two_files_is_refused_and_a_file_comes_before_a_built_in(folder):
    write_plugin(folder, "one", PLAIN), write_plugin(folder, "two", PLAIN)
    with pytest.raises(ConfigError, match=r"defined in both .*one\.py and .*two\.py"):
        load(folder)
    write_plugin(folder, "mine", PLAIN.replace("Depth", "System"))
    assert load(folder, 'folder = "inbox"', "system").collectors[0].plugin.folder == folder / "inbox"


def test_an_import_that_hangs_is_not_waited_for_and_is_used_once_it_ends(folder, monkeypatch):
    monkeypatch.setattr(plugin_files, "LOAD_SECONDS", 1)
    waits = "while not Path(__file__).with_name('go').exists(): time.sleep(0.01)\n"
    write_plugin(folder, "depth", waits + PLAIN)
    [spec] = load(folder, 'folder = "inbox"').collectors
    assert "depth.py takes more than 1s" in explain(spec.failure)
    (folder / "plugins" / "go").touch()
    wait_for(lambda: spec.build() or spec.plugin)


def test_instances_of_one_type_have_their_own_settings_and_defaults(make_agent, sqlite):
    source = """
        class Seen(Sampler):
            seen: list[str] = []
            def sample(self, out):
                self.seen.append(self.name)
                out.gauge("seen", len(set(self.seen)), label=self.name)
        """
    tables = [f'[[collectors]]\ntype = "seen"\n{table}' for table in ('world = "eu"', 'name = "other"\nserver = ""')]
    agent = make_agent(sqlite.sink, *tables, plugin_dirs=["plugins"])
    write_plugin(agent.folder, "seen", source)
    agent.start().stop()
    found = {(row["string_value"], row["server"], row["world"], row["numeric_value"]) for row in sqlite.rows()}
    assert found == {("seen", "test", "eu", 1), ("other", None, None, 1)}


def test_the_kit_constructs_any_form_and_raises_on_a_rejection():
    class Level(Sampler):
        def __init__(self, level: float, *, key: str = "level"):
            self.reading = (key, level)

        def sample(self, out):
            out.gauge(*self.reading)

    assert [(row.stat_key, row.numeric_value) for row in sample(Level(3, prefix="tank"))] == [("tank.level", 3)]
    with pytest.raises(Rejected, match="must be finite"):
        sample(Level(float("inf")))
    with pytest.raises(ConfigError, match='key "level": expected float, got str'):
        Level("high")


def test_the_kit_gives_up_on_a_thread_that_hangs():
    release = threading.Event()

    class Hangs(Sampler):
        def sample(self, out):
            release.wait()

    with pytest.raises(TimeoutError):
        asyncio.run(Bench(Hangs(timeout=0.05)).sample())
    release.set()
