"""Working out what rotation did while nobody looked: where logs went, and which generations came after them."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from spystats.collectors.tail import content
from spystats.collectors.tail.ledger import FINISHED_PER_LOG, Ledger
from spystats.collectors.tail.listing import Found
from spystats.collectors.tail.log_file import Place
from spystats.collectors.tail.names import origins, plain_name
from spystats.collectors.tail.surroundings import Surroundings


class Lead(NamedTuple):
    """A file to follow, and where to go on in it."""

    found: Found
    place: Place


class Tracer:
    """For one scan. A file answers for one log at most, since generations may have the very same lines."""

    def __init__(self, around: Surroundings, ledger: Ledger, known: Iterable[Place]) -> None:
        """`known` are the places of all logs at the last scan."""
        self._known = [place for place in known if place.last_bytes is not None]
        self._around = around
        self._ledger = ledger
        self._names = ledger.names
        self._unsettled: dict[bytes, list[Place]] = {}

    def was_refilled(self, place: Place, found: Found) -> bool:
        """Whether a file that has a log's inode and what was read of it is a later generation all the same."""
        if found.modified == place.modified or not (read := content.held(found, place)) or read.is_dated:
            return False
        self._settle(place.path)
        return any(
            older.identity != found.identity
            and place.modified <= older.written <= found.written
            and not self._ledger.is_backup(older)
            and content.held(older, place)
            and not content.is_backup(older, found, live=found.path == place.path)
            for older in self._around.free(self._around.family(place.path))
        )

    def successors(self, displaced: Mapping[str, Place], moved: Sequence[Place]) -> tuple[dict[str, Lead], list[Lead]]:
        """Where each displaced log goes on, if anywhere; and the files that changed after they were let go."""
        leads: dict[str, Lead] = {}
        in_order = sorted(displaced.items(), key=lambda item: item[1].modified)

        def find(way: Callable[[Place], Lead | None], *, was_read: bool) -> None:
            for name, place in in_order:
                if name not in leads and was_read == (place.last_bytes is not None) and (lead := way(place)):
                    leads[name] = lead
                    self._around.take(lead.found)
                    self._around.learn(place.path, lead.found)

        for place in (*displaced.values(), *moved):
            self._settle(place.path)
        # The surest evidence goes first. An inode says little of an unread log, as it may have been reused.
        find(self._by_inode, was_read=True)
        reopened = self._reopen()
        find(self._by_content, was_read=True)
        find(self._by_time, was_read=False)
        find(self._by_inode, was_read=False)
        return leads, reopened

    def logs_after(self, place: Place) -> list[Place]:
        """The later generations of which something was read."""
        return [log for log in self._by_family[self._names.family(place.path)] if log.modified > place.modified]

    def note_rename(self, place: Place) -> None:
        """Of a log that is still open."""
        for found in self._around.with_inode(place.path, place.identity[1]):
            if found.identity == place.identity:
                self._around.learn(place.path, found)

    def generations(self, log: Place, glob: bytes, since: int) -> list[Lead]:
        """The log's rotations that were filled after a time, and that nothing else accounts for."""
        family = [found for found in self._around.family(log.path) if not self._ledger.is_backup(found)]
        history = [found for found in self._around.free(family) if found.written <= since and found.path != log.path]
        family = [found for found in family if found not in history]
        leads: list[Lead] = []
        for found in reversed(self._around.free(family)):
            is_match = found.packed and fnmatchcase(plain_name(found.path), glob)
            if not (is_match or log.path in self._names.logs_of(found.path)) or found.head == b"":
                continue
            if any(self._is_backup(found, other, log.path) for other in family if other != found):
                self._ledger.note_backup(found)
                family.remove(found)
            else:
                self._around.take(found)
                leads.insert(0, Lead(found, found.start(log.glob)))
        return leads

    def pass_over_history(self, log: Place) -> None:
        """Rotations from before a glob was first used stay unread, also when they are compressed later."""
        for found in self._around.free(self._around.family(log.path))[-FINISHED_PER_LOG:]:
            if found.glob is None and log.path in self._names.logs_of(found.path) and found.head != b"":
                self._around.take(found)
                end = None if found.packed else content.end_of(found, log.glob)
                self._ledger.finish(end or found.start(log.glob))

    @cached_property
    def _by_family(self) -> dict[bytes, list[Place]]:
        by_family = defaultdict(list)
        for place in self._known:
            by_family[self._names.family(place.path)].append(place)
        return by_family

    def _settle(self, path: bytes) -> None:
        """Take the files that have not changed since they were let go."""
        if (family := self._names.family(path)) in self._unsettled:
            return
        self._unsettled[family] = []
        for old in self._ledger.finished_of(path):
            for found in self._around.free(self._around.family(path)):
                unchanged = found.modified == old.modified and found.path != path
                if unchanged and (old.last_bytes is None or content.starts_like(found, old)):
                    self._around.take(found)
                    break
            else:
                if old.last_bytes is not None:
                    self._unsettled[family].append(replace(old, path=path))

    def _is_backup(self, copy: Found, original: Found, log: bytes) -> bool:
        live = original.path == log
        was_read = live and any(
            place.identity == original.identity for place in self._by_family[self._names.family(log)]
        )
        return content.is_backup(copy, original, live=live, unbroken=was_read and not self._around.free([original]))

    def _reopen(self) -> list[Lead]:
        """Files that were let go, and then written to or compressed under a new time."""
        leads = []
        for old in itertools.chain(*self._unsettled.values()):
            for found in self._recent(self._around.family(old.path), old):
                if found.glob is None and _became(old, found, self.logs_after(old)):
                    self._around.take(found)
                    self._ledger.forget(old)
                    leads.append(_at(found, old))
                    break
        return leads

    def _by_inode(self, place: Place) -> Lead | None:
        for found in self._around.free(self._around.with_inode(place.path, place.identity[1])):
            if found.packed != place.packed:
                continue
            if place.last_bytes is None:  # nothing was read that could vouch for it
                related = found in self._around.family(place.path) or place.path in {found.path, *origins(found.path)}
                fits = related and found.status.st_size >= place.offset
            elif place.packed:
                fits = content.starts_like(found, place)
            else:
                fits = bool(content.held(found, place)) and not self.was_refilled(place, found)
            if fits:
                return _at(found, place)
        return None

    def _by_time(self, place: Place) -> Lead | None:
        family = self._around.free(self._around.family(place.path))
        of_its_time = (found for found in family if found.modified == place.modified)
        return next((_at(found, place) for found in of_its_time if found.head != b""), None)

    def _by_content(self, place: Place) -> Lead | None:
        # A plain file of the family under another number may be another log, such as worker-2 for worker-1.
        named = [
            found for found in self._around.named_after(place.path) if found.packed or self._may_copy(found, place)
        ]
        recent = self._recent(named, place)
        if later := self.logs_after(place):
            surely_before = min(log.modified for log in later)
            recent = [found for found in recent if found.written < surely_before or _became(place, found, later)]
        if copies := [found for found in recent if _continues(found, place)]:
            return _at(self._longest(copies, place), place)
        for found in self._recent(self._around.strangers(place.path), place):
            if _is_unnamed_copy(found, place):
                return _at(found, place)
        return _early_copy(self._around.free(named), place) or _half_written(recent, place)

    def _may_copy(self, found: Found, place: Place) -> bool:
        return place.path in {found.path, *origins(found.path), *self._names.logs_of(found.path)}

    def _longest(self, copies: Sequence[Found], place: Place) -> Found:
        """The oldest copy, unless that is only a backup of a later one."""
        best = copies[0]
        for later in copies[1:]:
            if self._ledger.is_backup(best) or content.is_backup(best, later, live=later.path == place.path):
                self._ledger.note_backup(best)
                best = later
        return best

    def _recent(self, files: Iterable[Found], place: Place) -> list[Found]:
        return [found for found in self._around.free(files) if found.written >= place.modified]


def _at(found: Found, place: Place) -> Lead:
    if not place.offset:
        return Lead(found, found.start(place.glob))
    return Lead(found, replace(place, path=found.path, identity=found.identity, packed=found.packed))


def _continues(found: Found, place: Place) -> bool:
    if content.surely_continues(found, place):
        return True
    read = content.held(found, place)
    if read is None or found.path != place.path:
        return read is not None
    # Under the log's own name it is a longer copy, as rsync makes, or a new log that says the same.
    rewritten = found.status.st_size == place.offset and found.modified > place.modified
    return read.is_dated or not (read.repeats_one_line or rewritten)


def _early_copy(files: Sequence[Found], place: Place) -> Lead | None:
    """Lines were written, and read, between the copying and the truncation: the copy has no others."""
    for found in reversed(files):
        made_since = not found.packed or found.status.st_ctime_ns >= place.modified
        if made_since and found.path != place.path and content.starts_like(found, place):
            end = content.end_of(found, place.glob)
            if end and end.offset < place.offset:
                return Lead(found, end)
    return None


def _half_written(files: Iterable[Found], place: Place) -> Lead | None:
    """Reading it, once it is whole, finds out whether it goes on from the place."""
    for found in files:
        if found.packed and (found.head is None or (content.starts_like(found, place) and not content.sample(found))):
            return _at(found, place)
    return None


def _is_unnamed_copy(found: Found, place: Place) -> bool:
    """With nothing in its name to go by. A plain file may be another log that says the same."""
    if found.packed:
        return _continues(found, place)
    read = content.held(found, place)
    return read is not None and read.is_distinctive


def _became(old: Place, found: Found, later_logs: Sequence[Place]) -> bool:
    """Whether an earlier generation is this file, and was not deleted to make room for a generation like it."""
    read = content.held(found, old)
    if read is None or (old.packed and not read.is_dated):
        return False
    alike = [log for log in later_logs if content.starts_like(found, log)]
    if not content.ends_at(found, old.offset):
        return not alike and (read.is_distinctive or (not found.packed and found.identity == old.identity))
    if read.is_dated:
        return True
    just_packed = found.packed and found.modified == found.status.st_ctime_ns
    touched = not found.packed and found.identity == old.identity
    return (just_packed or touched or read.is_distinctive) and not any(content.held(found, log) for log in alike)
