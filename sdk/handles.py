"""A recorder's memory of which series a verb's arguments stand for."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from spystats.sdk.bound import NO_TAGS, Bound
from spystats.sdk.errors import Rejected, excerpt

if TYPE_CHECKING:
    from spystats.sdk.recorder import Recorder

_MAX_BYTES = 32 * 2**20
_NODE_BYTES = 500
_NO_DIMENSIONS = (None,) * 6
# True and 1 are one dictionary key but two texts, so such values are filed together with their type.
_AMBIGUOUS = frozenset((0, 1))
_UNRESOLVED = "only on the way to more tags"


class Handles:
    """A tree, since walking one costs less than hashing a mapping: a root for a key and its columns,
    and a step for each tag. A node that only leads on has no series.
    """

    def __init__(self, out: "Recorder") -> None:
        self.roots: dict[object, Bound] = {}
        self._out = out
        self._bytes = 0

    def find(
        self, key: str, label: Any, server: Any, world: Any, chunk_x: Any, chunk_z: Any, uuid: Any, tags: Any
    ) -> Bound:
        """For arguments that a plain walk does not find: new, odd or unusable ones."""
        try:
            handle = self._node(key, label, server, world, chunk_x, chunk_z, uuid, tags)
        except (TypeError, AttributeError):
            handle = Bound(self._out, b"", _UNRESOLVED)
        if handle._fault is _UNRESOLVED:
            try:
                series = self._out.rules.series(key, label, server, world, chunk_x, chunk_z, uuid, tags) or b""
            except Rejected as error:
                self._bytes += _size(key, label, server, world, uuid, tags)
                return Bound(self._out, b"", f"{excerpt(key)}: {error}")
            handle._series, handle._fault = series, None
            self._bytes += 2 * len(series) or _size(key, label, server, world, uuid, tags)
        return handle

    def _node(
        self, key: str, label: Any, server: Any, world: Any, chunk_x: Any, chunk_z: Any, uuid: Any, tags: Any
    ) -> Bound:
        if self._bytes > _MAX_BYTES:
            self.roots.clear()
            self._bytes = 0
        root: object = key
        if (label, server, world, chunk_x, chunk_z, uuid) != _NO_DIMENSIONS:
            root = (key, label, server, world, chunk_x, chunk_z, uuid)
            if not _AMBIGUOUS.isdisjoint(texts := (label, server, world, uuid)):
                root = (root, *map(type, texts))
        node = self.roots.get(root) or self.roots.setdefault(root, self._new_node())
        for name, value in () if tags is None else tags.items():
            if node._tagged is NO_TAGS:
                node._tagged = {}
            by_value = node._tagged.setdefault(_filed(name), {})  # type: ignore[attr-defined]
            node = by_value.get(value := _filed(value)) or by_value.setdefault(value, self._new_node())
        return node

    def _new_node(self) -> Bound:
        self._bytes += _NODE_BYTES
        return Bound(self._out, b"", _UNRESOLVED)


def _filed(value: object) -> object:
    return (value, type(value)) if value in _AMBIGUOUS else value


def _size(*arguments: object) -> int:
    """Of the text that the tree keeps alive."""
    return sum(
        _size(*some, *some.values()) if isinstance(some, Mapping) else len(some)
        for some in arguments
        if isinstance(some, (str, bytes, Mapping))
    )
