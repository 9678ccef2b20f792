"""The files around some logs at one moment, and which of them are spoken for."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from spystats.collectors.tail import listing
from spystats.collectors.tail.listing import Found
from spystats.collectors.tail.log_file import Identity
from spystats.collectors.tail.names import Names, is_numbered, origins, plain_name

_TEMPORARY = re.compile(rb"\d*\.tmp\Z")


class Surroundings:
    """A folder is listed when it is first asked about. Lists of files come oldest first."""

    def __init__(self, names: Names, matches: Mapping[Identity, Found], taken: Iterable[Identity], since: int) -> None:
        """`since` is the earliest time at which a file that matters can have been moved."""
        self._names = names
        self._matches = matches
        self._taken = set(taken)
        self._since = since
        self._beside: dict[bytes, list[Found]] = {}
        self._below: dict[bytes, list[Found]] = {}
        self._listed: dict[bytes, list[Found]] = {}
        self._asked: set[bytes] = set()
        self._strangers: dict[bytes, list[Found]] = {}
        self._by_name: dict[bytes, dict[bytes, list[Found]]] = {}
        self._by_inode = defaultdict(list)
        for found in matches.values():
            self._by_inode[found.status.st_ino].append(found)

    def take(self, found: Found) -> None:
        self._taken.add(found.identity)

    def release(self, found: Found) -> None:
        self._taken.discard(found.identity)

    def free(self, files: Iterable[Found]) -> list[Found]:
        return [found for found in files if found.identity not in self._taken]

    def is_empty(self, path: bytes) -> bool:
        """Whether its folder has no plain file, as before a volume is mounted."""
        return all(found.packed for found in self._files_beside(path))

    def with_inode(self, path: bytes, inode: int) -> list[Found]:
        """A device's number may change at a reboot."""
        self._files_beside(path)
        if not self._by_inode[inode]:
            self._files_below(path)
        return self._by_inode[inode]

    def family(self, path: bytes) -> list[Found]:
        """The log and its rotations."""
        self._asked.add(family := self._names.family(path))
        return self._named(path, b"=" + family)

    def named_after(self, path: bytes) -> list[Found]:
        """Also files that only their content could tie to the log."""
        return _in_order([*self.family(path), *self._named(path, path)], path)

    def strangers(self, path: bytes) -> list[Found]:
        """Numbered files that are named after no file that is there."""
        folder = os.path.dirname(path)
        if folder not in self._strangers:
            files = [*self._files_beside(path), *self._files_below(path)]
            present = {found.path for found in files}
            numbered = (found for found in files if is_numbered(found.path) and found.glob is None)
            self._strangers[folder] = [found for found in numbered if present.isdisjoint(origins(found.path))]
            self._strangers[folder].sort(key=lambda found: found.written)
        return self._strangers[folder]

    def learn(self, path: bytes, rotated: Found) -> None:
        if rotated.glob is None and self._names.family(rotated.path) != self._names.family(path):
            self._names.learn(path, rotated.path)
            self._by_name.clear()

    def is_torn(self) -> bool:
        """Whether rotation went on meanwhile in a family that was asked about, so that the answers may not agree."""
        now = {(found.path, found.identity): found for folder in self._listed for found in listing.files_in(folder)}
        matches = [found for found in self._matches.values() if os.path.dirname(found.path) in self._listed]
        listed = list(itertools.chain(*self._listed.values()))
        changed = {path for path, _ in now.keys() - {(found.path, found.identity) for found in listed}}
        for found in (*matches, *listed):
            later = now.get((found.path, found.identity))
            if later is None or later.status.st_size < found.status.st_size:
                changed.add(found.path)
        return any(self._names.family(path) in self._asked for path in changed)

    def _named(self, path: bytes, name: bytes) -> list[Found]:
        folder = os.path.dirname(path)
        if folder not in self._by_name:
            goes_below = any(os.path.dirname(log) == folder for log in self._names.learned.values())
            index = self._by_name[folder] = defaultdict[bytes, list[Found]](list)
            for found in [*self._files_beside(path), *(self._files_below(path) if goes_below else ())]:
                for key in (b"=" + self._names.family(found.path), *origins(found.path)):
                    index[key].append(found)
        return _in_order(self._by_name[folder][name], path)

    def _files_beside(self, path: bytes) -> list[Found]:
        folder = os.path.dirname(path)
        if folder not in self._beside:
            self._listed[folder] = listing.files_in(folder)
            self._beside[folder] = self._admit(self._listed[folder])
        return self._beside[folder]

    def _files_below(self, path: bytes) -> list[Found]:
        folder = os.path.dirname(path)
        if folder not in self._below:
            self._below[folder] = self._admit(listing.files_below(folder, self._since))
        return self._below[folder]

    def _admit(self, files: list[Found]) -> list[Found]:
        """An archive whose rotated original is still there is being written, or adds nothing."""
        plain = (_TEMPORARY.sub(b"", found.path) for found in files if not found.packed)
        rotated = {path for path in plain if is_numbered(path)}
        admitted = []
        for found in files:
            if match := self._matches.get(found.identity):
                admitted.append(replace(found, glob=match.glob))
            elif not (found.packed and plain_name(found.path) in rotated):
                admitted.append(found)
                self._by_inode[found.status.st_ino].append(found)
        return admitted


def _in_order(files: Iterable[Found], log: bytes) -> list[Found]:
    once = {found.identity: found for found in files}
    return sorted(once.values(), key=lambda found: (found.written, found.path == log))
