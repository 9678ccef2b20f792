"""A configured plugin: one `[[collectors]]` or `[[sinks]]` table, and what it became."""

import asyncio
import builtins
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic

from spystats.agent.discovery import Plugin, Registry
from spystats.agent.plugin_files import Loading
from spystats.agent.tracebacks import from_the_plugin
from spystats.sdk import ConfigError, Sink
from spystats.sdk.declarations import declared_fields
from spystats.sdk.settings import configured, given_values, has_own_init, initialise
from spystats.sdk.threads import PluginThread, in_daemon_thread


@dataclass(eq=False)
class Spec(Generic[Plugin]):
    contract: type[Plugin]
    type: str
    name: str
    table: Mapping[str, object]
    where: str
    folder: Path
    plugin_dirs: Sequence[Path]
    plugin: Plugin | None = None
    """A collector's own `__init__` has yet to run: checking or reloading a config must not start it."""
    failure: Exception | None = None
    """The plugin's own error, from importing or constructing it. The agent runs without it meanwhile."""

    def build(self, registry: Registry[Plugin] | None = None) -> None:
        """Raises `ConfigError` if the table is at fault."""
        try:
            found = (registry or Registry(self.contract, self.plugin_dirs)).load(self.type)
            self.plugin = Loading(partial(self._construct, found), f"setting up {found.__name__}").result()
        except ConfigError:
            raise
        except Exception as error:
            self.failure = from_the_plugin(error)
        else:
            self.failure = None

    def require(self) -> Plugin:
        """The plugin, after another try if it was broken."""
        if self.plugin is None:
            self.build()
        if self.plugin is None:
            assert self.failure is not None
            raise self.failure
        return self.plugin

    async def loaded(self) -> Plugin:
        """Like `require`, while the event loop goes on."""
        if self.plugin is not None:
            return self.plugin
        return await asyncio.wrap_future(in_daemon_thread(self.require, f"load {self.name}"))

    def same_as(self, other: "Spec[Plugin]") -> bool:
        """Whether name, code and settings are unchanged, including the content of `*_file` secrets."""
        mine, theirs = self.plugin, other.plugin
        if mine is None or theirs is None or self.name != other.name:
            return False
        return (type(mine), given_values(mine)) == (type(theirs), given_values(theirs))

    def _construct(self, found: builtins.type[Plugin]) -> Plugin:
        # A plugin may declare a `name` of its own, with another default or with none.
        has_own_name = declared_fields(found)["name"].default != ""
        name = {} if has_own_name and self.name == self.type else {"name": self.name}
        plugin: Plugin = configured(found, {**self.table, **name}, self.folder)
        if isinstance(plugin, Sink):
            if has_own_init(plugin):
                PluginThread.of(plugin).submit(partial(initialise, plugin)).result()
            hash((plugin.destination, plugin.concurrency))  # better that they fail here than in the agent
        return plugin
