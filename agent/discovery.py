"""Finding plugins by type: in plugin folders first, then among installed packages."""

import re
import sys
from collections.abc import Sequence
from hashlib import blake2b
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Generic, TypeVar

from spystats.sdk import Collector, ConfigError, Listener, Sampler, Sink
from spystats.sdk.lifecycle import in_daemon_thread
from spystats.sdk.settings import suggestion

Plugin = TypeVar("Plugin", Collector, Sink)

IMPORT_SECONDS = 10

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_METHODS = {Sampler: "sample", Listener: "listen", Sink: "open"}


class Registry(Generic[Plugin]):
    """The plugins of one contract, `Collector` or `Sink`, as they are at this moment."""

    def __init__(self, contract: type[Plugin], folders: Sequence[Path]) -> None:
        self._contract: type[Plugin] = contract
        group = "spystats.sinks" if contract is Sink else "spystats.collectors"
        self._installed = {entry.name: entry for entry in entry_points(group=group)}
        self._in_files: dict[str, list[tuple[Path, type[Plugin]]]] = {}
        self.broken_files: dict[Path, Exception] = {}
        for path in (path for folder in folders for path in _plugin_files(folder)):
            try:
                for name, plugin in plugins_in(path, contract).items():
                    self._in_files.setdefault(name, []).append((path, plugin))
            except Exception as error:
                self.broken_files[path] = error

    @property
    def types(self) -> list[str]:
        return sorted({*self._installed, *self._in_files})

    def load(self, name: str) -> type[Plugin]:
        """Raises `ConfigError` for an unknown type, and the plugin's own error if it fails to import."""
        if found := self._in_files.get(name):
            if len(found) > 1:
                raise ConfigError(f'the type "{name}" is defined in both {found[0][0]} and {found[1][0]}')
            return found[0][1]
        if name in self._installed:
            plugin = self._installed[name].load()
            if not _is_plugin(plugin, self._contract):
                raise TypeError(f"{self._installed[name].value} is not a complete {self._contract.__name__}")
            return plugin  # type: ignore[no-any-return]
        for path, error in self.broken_files.items():
            # A file that fails to import has no classes to ask, so its text must tell.
            if name in map(type_name, re.findall(r"class\s+(\w+)", path.read_text("latin1"))) or name == path.stem:
                raise error
        hint = "".join(f" ({path} fails to import)" for path in self.broken_files)
        raise ConfigError(f'unknown type "{name}"{suggestion(name, self.types)}{hint}')


def type_name(class_name: str) -> str:
    return _WORD_START.sub("_", class_name).lower()


def plugins_in(path: Path, contract: type[Plugin]) -> dict[str, type[Plugin]]:
    module = _import(path)
    return {
        type_name(name): value
        for name, value in vars(module).items()
        if _is_plugin(value, contract) and value.__module__ == module.__name__ and not name.startswith("_")
    }


def _is_plugin(value: object, contract: type) -> bool:
    return (
        isinstance(value, type)
        and issubclass(value, contract)
        and any(
            issubclass(value, base) and getattr(value, method) is not getattr(base, method)
            for base, method in _METHODS.items()
        )
    )


def _plugin_files(folder: Path) -> list[Path]:
    paths = sorted(folder.glob("*.py"))
    return [path for path in paths if not re.fullmatch(r"[_.].*|test_.*|.*_test|conftest", path.stem)]


def _import(path: Path) -> ModuleType:
    """The module's name follows its content, so an unchanged file keeps its classes through a reload."""
    source = path.read_bytes()
    name = f"spystats_plugin_{blake2b(bytes(path.absolute()) + source, digest_size=8).hexdigest()}"
    if name in sys.modules:
        return sys.modules[name]
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    running = in_daemon_thread(lambda: exec(compile(source, path, "exec"), vars(module)), f"import {path.name}")
    try:
        running.result(IMPORT_SECONDS)
    except BaseException:
        del sys.modules[name]
        if not running.done():
            raise ImportError(f"importing {path} took more than {IMPORT_SECONDS}s") from None
        raise
    return module
