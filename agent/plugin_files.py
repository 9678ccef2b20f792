"""Importing a plugin file, with the helper modules beside it, and again once any of them has changed.

Each import makes a package of its own, so `sys.path` stays as it is, a plugin called `redis.py` can
import the real `redis`, and code that is still running keeps the helpers that it started with.
"""

import builtins
import itertools
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, Generic, TypeVar

from spystats.sdk.threads import in_daemon_thread

T = TypeVar("T")

LOAD_SECONDS = 10

_numbers = itertools.count(1)
# Like `sys.modules`, these belong to the process.
_imports: dict[Path, "_Import"] = {}


class Loading(Generic[T]):
    """A plugin's code at work in a thread, for which nobody waits longer than `LOAD_SECONDS` in all."""

    def __init__(self, work: Callable[[], T], what: str) -> None:
        self._what = what
        self._deadline = time.monotonic() + LOAD_SECONDS
        self._future = in_daemon_thread(work, what)

    @property
    def failed(self) -> bool:
        return self._future.done() and self._future.exception() is not None

    def result(self) -> T:
        try:
            self._future.exception(max(self._deadline - time.monotonic(), 0))
        except TimeoutError:
            raise TimeoutError(f"{self._what} takes more than {LOAD_SECONDS}s") from None
        return self._future.result()


def import_file(path: Path) -> ModuleType:
    """Gives the same module as before while its sources are the same, so a reload can tell what changed."""
    earlier = _imports.get(path)
    if earlier is None or earlier.loading.failed or earlier.is_stale():
        if earlier is not None:
            earlier.forget()
        invalidate_caches()
        _imports[path] = _Import(path)
    return _imports[path].loading.result()


class _Import:
    """One import of one plugin file. It is the finder of its own package's modules."""

    def __init__(self, path: Path) -> None:
        self.sources: dict[Path, bytes] = {}
        self.builtins = {**vars(builtins), "__import__": self._import}
        self._path = path
        self._package = f"spystats_plugin_{next(_numbers)}"
        self.loading = Loading(self._load, f"importing {path}")

    def is_stale(self) -> bool:
        try:
            return any(path.read_bytes() != source for path, source in list(self.sources.items()))
        except OSError:
            return True

    def forget(self) -> None:
        """Only a failed import leaves nothing behind that may still be running."""
        if self.loading.failed:
            sys.meta_path.remove(self)
            for name in [name for name in list(sys.modules) if name.partition(".")[0] == self._package]:
                del sys.modules[name]

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self._package}.") else None
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self)
        return spec

    def _load(self) -> ModuleType:
        sys.meta_path.insert(0, self)
        package = sys.modules[self._package] = ModuleType(self._package)
        package.__path__ = [str(self._path.parent)]
        name = f"{self._package}.{self._path.stem.replace('.', '_')}"
        loader = _Loader(name, str(self._path), self)
        spec = spec_from_file_location(name, self._path, loader=loader)
        assert spec is not None
        module = sys.modules[name] = module_from_spec(spec)
        loader.exec_module(module)
        return module

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        if level == 0 and self._is_helper(name.partition(".")[0]):
            return __import__(name, {"__package__": self._package}, None, fromlist, 1)
        return __import__(name, globals, locals, fromlist, level)

    def _is_helper(self, name: str) -> bool:
        """What is installed comes first."""
        if name in sys.modules:
            return False
        beside = self._path.parent / name
        return (beside.with_suffix(".py").is_file() or beside.is_dir()) and find_spec(name) is None


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, owner: _Import) -> None:
        super().__init__(name, path)
        self._owner = owner

    def get_code(self, fullname: str | None) -> CodeType:
        """Never from cached bytecode, which misses an edit made within the same second."""
        source = self._owner.sources[Path(self.path)] = Path(self.path).read_bytes()
        if b"\0" in source:  # as in UTF-16, where Python names neither the file nor the cure
            raise ImportError(f"{self.path} holds null bytes; save the file as UTF-8")
        code: CodeType = compile(source, self.path, "exec", dont_inherit=True)
        return code

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._owner.builtins
        super().exec_module(module)
