"""A configured plugin: one `[[collectors]]` or `[[sinks]]` table, and what it became."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

from spystats.agent.discovery import Plugin, Registry
from spystats.sdk import ConfigError
from spystats.sdk.lifecycle import exit_as_error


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
    failure: Exception | None = None
    """The plugin's own error, from importing or constructing it. The agent runs without it meanwhile."""
    _settings: object = None

    def build(self, registry: Registry[Plugin] | None = None) -> None:
        """Raises `ConfigError` if the table is at fault."""
        try:
            with exit_as_error():
                found = (registry or Registry(self.contract, self.plugin_dirs)).load(self.type)
                self.plugin = found.from_table({**self.table, "name": self.name}, self.folder)
        except ConfigError:
            raise
        except Exception as error:
            self.failure = error
        else:
            self.failure = None
            self._settings = (found, self.plugin._given)

    def require(self) -> Plugin:
        """The plugin, after another try if it was broken."""
        if self.plugin is None:
            self.build()
        if self.plugin is None:
            assert self.failure is not None
            raise self.failure
        return self.plugin

    def same_as(self, other: "Spec[Plugin]") -> bool:
        """Whether code and settings are unchanged, including the content of `*_file` secrets."""
        return self.plugin is not None and self._settings == other._settings
