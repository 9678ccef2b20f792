"""Which things a metric is read or written for."""

from collections.abc import Iterable, Mapping
from datetime import tzinfo
from functools import cache
from typing import NamedTuple

from spystats.client.client import Client
from spystats.query.things import Tags
from spystats.sdk import values
from spystats.sdk.operations import ID_WIDTH, NAME_WIDTH, check_name
from spystats.sdk.values import Text

Wanted = Text | Iterable[Text]


class Kind(NamedTuple):
    """What a class of things declares about itself."""

    name: str
    own_client: Client | None
    is_uuid: bool
    tz: str
    zone: tzinfo
    week_start: str

    @property
    def client(self) -> Client:
        return self.own_client or _client_from_environment()


@cache
def _client_from_environment() -> Client:
    return Client()


def tag_name(name: object) -> str:
    return check_name(name, "a tag's name", NAME_WIDTH)


def tag_value(value: object) -> str:
    return values.text(value, "a tag's value") and check_name(value, "a tag's value", ID_WIDTH)


def narrowed(tags: Tags, names: Iterable[str], valued: Mapping[str, Wanted]) -> Tags:
    """`tags` with further conditions, all of which must hold."""
    tags = {**dict.fromkeys(map(tag_name, names)), **tags}
    for name, wanted in valued.items():
        allowed = set(
            map(tag_value, wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted])
        )
        earlier = tags.get(tag_name(name))
        tags[name] = sorted(allowed if earlier is None else allowed.intersection(earlier))
    return tags
