"""Counts per member, read back as how many members have each count."""

import math
from datetime import timedelta
from hashlib import blake2b
from typing import TYPE_CHECKING

from spystats.client.asynchronous import in_thread
from spystats.query.things import ReadDistribution
from spystats.sdk import Duration, Rejected, values
from spystats.sdk.errors import excerpt
from spystats.sdk.operations import ID_WIDTH, Clear, Increment, check_name
from spystats.sdk.values import Text

if TYPE_CHECKING:
    from spystats.client.client import Client

Keep = float | str | timedelta

_LONGEST_KEEP = 2**40


class Distribution:
    def __init__(self, client: "Client", name: str, keep: Keep | None = None) -> None:
        self._client = client
        self.name = _stored(name, "a distribution's name")
        self._keep = None if keep is None else _seconds(keep)

    def incr(self, member: Text, by: float = 1, *, keep: Keep | None = None) -> None:
        """The first `keep` that a name is given holds. Later increments don't extend it."""
        client = self._client
        try:
            member, by = _stored(member, "a member"), values.number(by)
            seconds = self._keep if keep is None else _seconds(keep)
        except Rejected as error:
            return client.reject(f"{excerpt(self.name)}: {error}")
        now = client.clock()
        second, expires = int(now), None if seconds is None else max(math.ceil(now + seconds), int(now) + 1)
        client.operate(Increment(self.name, member, by, second, expires), (self.name, member, second, expires))

    def get(self, *, fresh: bool = True) -> dict[float, int]:
        """How many members have each count, by ascending count. Empty for an unknown or expired name."""
        return self._read(None, fresh)

    def count(self, member: Text, *, fresh: bool = True) -> float:
        """One member's count."""
        return next(iter(self._read(_stored(member, "a member"), fresh)), 0)

    def delete(self) -> None:
        self._client.operate(Clear(self.name))

    aget = in_thread(get)
    acount = in_thread(count)

    def _read(self, member: str | None, fresh: bool) -> dict[float, int]:
        pairs = self._client.read(ReadDistribution(self.name, member), fresh=fresh)
        return {plain(count): members for count, members in pairs}


def plain(number: float) -> float:
    """A whole number as an int, as it was most likely given."""
    return int(number) if float(number).is_integer() and abs(number) < 2**53 else number


def _stored(name: object, what: str) -> str:
    """Any text will do: what its column could not tell apart gets a hash."""
    written = values.text(name, what)
    if len(written) > ID_WIDTH or written.endswith(" "):
        digest = blake2b(written.encode(errors="surrogatepass"), digest_size=16).hexdigest()
        written = f"{written[: ID_WIDTH - len(digest) - 1]}~{digest}"
    return check_name(written, what, ID_WIDTH)


def _seconds(keep: Keep) -> float:
    try:
        return min(Duration(keep.total_seconds() if isinstance(keep, timedelta) else keep), _LONGEST_KEEP)
    except (ValueError, TypeError) as error:
        raise Rejected(f"keep: {error}") from None
