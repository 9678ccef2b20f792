"""Finding plugins by type: in plugin folders first, then among installed packages."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from importlib import invalidate_caches
from importlib.metadata import entry_points
from pathlib import Path
from typing import Generic, TypeVar

from spystats.agent.plugin_files import Loading, import_file
from spystats.sdk import Collector, ConfigError, Listener, Sampler, Sink
from spystats.sdk.settings import suggestion

Plugin = TypeVar("Plugin", Collector, Sink)

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_SUBCLASS = re.compile(r"\bclass[ \t]+([^\W_]\w*)[ \t]*[(\[]")
_NO_PLUGIN_FILE = re.compile(r"[_.].*|test_.*|conftest")
_METHODS = {Sampler: "sample", Listener: "listen", Sink: "open"}


class Registry(Generic[Plugin]):
    """The plugins of one contract, `Collector` or `Sink`, as they are at this moment.

    A file is imported only when its text has a class of the wanted name, so others in its folder cost nothing.
    """

    def __init__(self, contract: type[Plugin], places: Sequence[Path]) -> None:
        """Each place is a folder or a file."""
        self._contract: type[Plugin] = contract
        self._places = places
        self._loaded: dict[str, type[Plugin] | Exception] = {}
        self.installed = {entry.name: entry for entry in entry_points(group=entry_point_group(contract))}
        self.broken_files: dict[Path, Exception] = {}
        """Those met so far."""

    @property
    def types(self) -> list[str]:
        return sorted({*self.installed, *self.in_files})

    @cached_property
    def in_files(self) -> dict[str, Path]:
        """Each type's file. This imports every file that has a subclass in it."""
        return {
            name: path
            for path, names in self._class_names.items()
            if names
            for name, found in self._classes_in(path).items()
            if _is_complete(found)
        }

    def defined_in(self, path: Path) -> list[str]:
        """One file's types; if none is complete, those that were meant to be. Raises the file's own error."""
        classes = self._classes_in(path := path.absolute())
        if path in self.broken_files:
            raise self.broken_files[path]
        return [name for name, found in classes.items() if _is_complete(found)] or list(classes)

    def load(self, name: str) -> type[Plugin]:
        """Raises `ConfigError` for an unknown type, and the plugin's own error if it fails to import."""
        if name not in self._loaded:
            try:
                self._loaded[name] = self._from_file(name) or self._from_package(name)
            except Exception as error:
                self._loaded[name] = error
        if isinstance(loaded := self._loaded[name], Exception):
            raise loaded
        return loaded

    def _from_file(self, name: str) -> type[Plugin] | None:
        paths = [path for path, names in self._class_names.items() if name in names]
        # A file in an encoding that Python can't read shows no classes, but its import says why.
        paths = paths or [path for path in self._class_names if path.stem == name and name not in self.installed]
        found = {path: classes[name] for path in paths if name in (classes := self._classes_in(path))}
        if len(found) > 1:
            raise ConfigError(f'the type "{name}" is defined in both {" and ".join(map(str, found))}')
        for plugin in found.values():
            return self._checked(plugin)
        for path in paths:
            if path in self.broken_files:
                raise self.broken_files[path]
        return None

    def _from_package(self, name: str) -> type[Plugin]:
        if name not in self.installed:
            raise ConfigError(f'unknown type "{name}"{suggestion(name, self.types)}{self._where_we_looked()}')
        entry = self.installed[name]
        invalidate_caches()  # it may have been installed since the agent started
        return self._checked(Loading(entry.load, f"importing {entry.module}").result())

    def _where_we_looked(self) -> str:
        if not self._places:
            return " (a plugin file needs its folder in plugin_dirs, under [agent])"
        missing = [f" ({place} does not exist)" for place in self._places if not place.exists()]
        return "".join(missing + [f" ({path} fails to import)" for path in self.broken_files])

    def _checked(self, plugin: object) -> type[Plugin]:
        if not isinstance(plugin, type) or not issubclass(plugin, self._contract):
            raise TypeError(f"{plugin!r} is not a subclass of {self._contract.__name__}")
        for base, method in _METHODS.items():
            if issubclass(plugin, base) and not _is_complete(plugin):
                raise TypeError(f"{plugin.__name__} is a {base.__name__}, so it needs a method called `{method}`")
        if not _is_complete(plugin):
            raise TypeError(f"{plugin.__name__} must be a subclass of Sampler or Listener")
        return plugin

    @cached_property
    def _class_names(self) -> dict[Path, set[str]]:
        names: dict[Path, set[str]] = {}
        for path in dict.fromkeys(path.absolute() for place in self._places for path in _plugin_files(place)):
            names[path] = set()
            with suppress(OSError):
                names[path] = set(map(type_name, _SUBCLASS.findall(path.read_text("utf-8", errors="replace"))))
        return names

    def _classes_in(self, path: Path) -> dict[str, type[Plugin]]:
        if path not in self.broken_files:
            try:
                module = import_file(path)
            except Exception as error:
                self.broken_files[path] = error
            else:
                return {
                    type_name(name): value
                    for name, value in vars(module).items()
                    if isinstance(value, type) and issubclass(value, self._contract)
                    if value.__module__ == module.__name__ and not name.startswith("_")
                }
        return {}


def type_name(class_name: str) -> str:
    return _WORD_START.sub("_", class_name).lower()


def entry_point_group(contract: type) -> str:
    return "spystats.sinks" if issubclass(contract, Sink) else "spystats.collectors"


def _is_complete(plugin: type) -> bool:
    return any(
        issubclass(plugin, base) and callable(own := getattr(plugin, method)) and own is not getattr(base, method)
        for base, method in _METHODS.items()
    )


def _plugin_files(place: Path) -> list[Path]:
    if place.is_file():
        return [place]
    return [path for path in sorted(place.glob("*.py")) if not _NO_PLUGIN_FILE.fullmatch(path.stem)]
