"""A series: a key with its dimensions, exactly as they are stored."""

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from spystats.sdk.errors import Rejected, excerpt
from spystats.sdk.keys import shorten
from spystats.sdk.values import text

Series = bytes
"""`SeriesFields` in MessagePack: one small object that hashes once and is journalled by copying."""

DIMENSIONS = ("server", "world", "chunk_x", "chunk_z", "uuid")
TEXT_WIDTHS = {"server": 64, "world": 100, "uuid": 36}
MAX_NAME_LENGTH = 1024
MAX_STRING_BYTES = 65_535

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,9}")


class SeriesFields(NamedTuple):
    name: str
    server: str | None
    world: str | None
    chunk_x: int | None
    chunk_z: int | None
    uuid: str | None
    string_value: str | None


series_fields = msgspec.msgpack.Decoder(SeriesFields).decode
_pack = msgspec.msgpack.Encoder().encode
_to_json = msgspec.json.Encoder(order="sorted").encode
_from_json = msgspec.json.Decoder(dict[str, str]).decode


def series_columns(series: Sequence[Series]) -> list[Sequence[Any]]:
    """A column for each of `SeriesFields`, from one call of the decoder."""
    # Without its own one-byte header, each is just seven more items of one long array.
    width = len(SeriesFields._fields)
    header = b"\xdd" + (width * len(series)).to_bytes(4, "big")
    fields = msgspec.msgpack.decode(b"".join([header, *[one[1:] for one in series]]))
    return [fields[column::width] for column in range(width)]


def storage_order(series: Series) -> bytes:
    """A sort key that puts the dimensions before the name, so that a batch touches few index pages."""
    # After the array's header comes the name, with its length in a header of one, two or three bytes.
    header = series[1]
    end = 2 + (header & 31) if header < 0xD9 else 3 + series[2] if header == 0xD9 else 4 + series[2] * 256 + series[3]
    return series[end:] + series[:end]


def string_value(label: str | None, tags: Mapping[str, str]) -> str | None:
    """A label as it is; a JSON object once there are tags, or the label could pass for one."""
    if not tags and not (label and label.startswith("{")):
        return label
    members = dict(tags)
    if label:
        name, value = "label", label
        while name in members:  # a tag called "label" moves over to "label_"
            members[name], value = value, members[name]
            name += "_"
        members[name] = value
    return _to_json(members).decode()


class SeriesRules:
    """One source's way to turn a verb's arguments into a series: its defaults, aliases and filters."""

    def __init__(
        self,
        *,
        server: str | None = None,
        world: str | None = None,
        prefix: str = "",
        tags: Mapping[str, object] | None = None,
        aliases: Mapping[str, Sequence[str]] | None = None,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
    ) -> None:
        self._server = _column("server", server)
        self._world = _column("world", world)
        self._prefix = prefix + "." if prefix[-1:].isalnum() else prefix
        self._tags = dict(tags or {})
        aliases = aliases or {}
        self._tags_for = {column: (column, *aliases.get(column, ())) for column in DIMENSIONS}
        self._tags_for["label"] = tuple(aliases.get("label", ()))
        self._column_tags = {tag for names in self._tags_for.values() for tag in names}
        self._include = _any_glob(include)
        self._exclude = _any_glob(exclude)

    def name(self, key: object) -> str | None:
        """The key's full name, or None if it is filtered out."""
        if not isinstance(key, str):
            raise Rejected(f"the key must be text, not {excerpt(key)}")
        bare = key.strip()
        if not bare:
            raise Rejected("the key is empty")
        if len(bare) > MAX_NAME_LENGTH:
            raise Rejected(f"the key {excerpt(bare)} is longer than {MAX_NAME_LENGTH} characters")
        if _CONTROL_CHARACTER.search(bare):
            raise Rejected(f"the key {excerpt(bare)} holds a control character")
        name = self._prefix + bare
        if self._include and not (self._include.match(bare) or self._include.match(name)):
            return None
        if self._exclude and (self._exclude.match(bare) or self._exclude.match(name)):
            return None
        return name

    def series(
        self,
        key: object,
        label: object = None,
        server: object = None,
        world: object = None,
        chunk_x: object = None,
        chunk_z: object = None,
        uuid: object = None,
        tags: object = None,
    ) -> Series | None:
        """The series for these arguments, or None if the key is filtered out."""
        name = self.name(key)
        if name is None:
            return None
        given = zip(self._tags_for, (server, world, chunk_x, chunk_z, uuid, label), strict=True)
        try:
            columns = {column: _column(column, value) for column, value in given if value is not None}
            others = self._all_tags(tags) if tags is not None or self._tags else {}
            if not self._column_tags.isdisjoint(others):
                self._move_tags_to_columns(others, columns)
            found = columns.get
            label = found("label")
            string = string_value(None if label is None else str(label), others)
            if string and len(string.encode()) > MAX_STRING_BYTES:
                raise Rejected(f"the label and tags take more than {MAX_STRING_BYTES} bytes")
            server, world = found("server") or self._server, found("world") or self._world
            return _pack((name, server, world, found("chunk_x"), found("chunk_z"), found("uuid"), string))
        except UnicodeEncodeError:
            raise Rejected("the text is not valid Unicode: it holds a lone surrogate") from None

    def adopt(self, series: Series) -> Series | None:
        """Check a series that another process made, and apply these rules to it."""
        try:
            name, *dimensions, string = series_fields(series)
            tags = _from_json(string) if string and string.startswith("{") else None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise Rejected(f"malformed series: {error}") from None
        return self.series(name, string if tags is None else None, *dimensions, tags)  # type: ignore[call-arg]

    def _all_tags(self, tags: object) -> dict[str, str]:
        if tags is None:
            tags = {}
        if not isinstance(tags, (dict, Mapping)):
            raise Rejected(f"tags must map names to values, not {excerpt(tags)}")
        return {
            text(name, "a tag's name"): text(value, "a tag's value")
            for name, value in {**self._tags, **tags}.items()
            if value is not None
        }

    def _move_tags_to_columns(self, tags: dict[str, str], columns: dict[str, str | int | None]) -> None:
        for column, names in self._tags_for.items():
            for name in names:
                if name in tags and columns.get(column) is None:
                    try:
                        columns[column] = _column(column, tags[name])
                    except Rejected:
                        continue
                    if columns[column] is not None:
                        del tags[name]


def _column(column: str, value: object) -> str | int | None:
    content = "" if value is None else text(value, column)
    if not content:
        return None
    if column in TEXT_WIDTHS:
        return shorten(content, TEXT_WIDTHS[column])
    if column == "label":
        return content
    if not _INTEGER.fullmatch(content) or not -(2**31) <= int(content) < 2**31:
        raise Rejected(f"{column} must be a whole number of 32 bits, not {excerpt(value)}")
    return int(content)


def _any_glob(globs: Iterable[str]) -> re.Pattern[str] | None:
    pattern = "|".join(map(fnmatch.translate, globs))
    return re.compile(pattern) if pattern else None
