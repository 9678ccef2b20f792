"""The versioned, checksummed encoding of what is spooled or sent between processes."""

from functools import cache
from typing import Any, TypeVar
from zlib import crc32

import msgspec

from spystats.sdk.errors import SpystatsError

T = TypeVar("T")

VERSION = 1
_HEADER_BYTES = 5
_pack_into = msgspec.msgpack.Encoder().encode_into


class Undecodable(SpystatsError):
    """Bytes are damaged, or come from a newer release."""


def encode(value: object) -> bytearray:
    """A version byte, the CRC-32 of the rest (big-endian), and MessagePack."""
    encoded = bytearray(_HEADER_BYTES)
    _pack_into(value, encoded, _HEADER_BYTES)
    encoded[:_HEADER_BYTES] = _header(memoryview(encoded)[_HEADER_BYTES:])
    return encoded


def decode(encoded: bytes | bytearray, into: type[T]) -> T:
    body = memoryview(encoded)[_HEADER_BYTES:]
    if encoded[:1] != bytes([VERSION]):
        raise Undecodable(f"the data is not in encoding {VERSION}, which this release reads")
    if encoded[:_HEADER_BYTES] != _header(body):
        raise Undecodable("the data is damaged: its checksum is wrong")
    try:
        value: T = _decoder(into).decode(body)  # type: ignore[arg-type]
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Undecodable(f"the data is malformed: {error}") from None
    return value


def _header(body: memoryview) -> bytes:
    return bytes([VERSION]) + crc32(body).to_bytes(4, "big")


@cache
def _decoder(into: Any) -> "msgspec.msgpack.Decoder[Any]":
    return msgspec.msgpack.Decoder(into)
