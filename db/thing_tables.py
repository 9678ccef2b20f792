"""The tables of tracked things and distributions."""

from spystats.db.tables import Table
from spystats.sdk.operations import ID_WIDTH, NAME_WIDTH

_NAME = f"VARCHAR({NAME_WIDTH}) NOT NULL"
_ID = f"VARCHAR({ID_WIDTH}) NOT NULL"

VALUES = Table(
    "spy_thing_values",
    {"kind": _NAME, "thing": _ID, "name": _NAME, "value": "DOUBLE NOT NULL"},
    primary_key="kind, thing, name",
)

TAGS = Table(
    "spy_thing_tags",
    {"kind": _NAME, "thing": _ID, "name": _NAME, "value": _ID},
    primary_key="kind, thing, name",
    indexes={"idx_spy_thing_tags_value": "kind, name, value"},
)

DISTRIBUTIONS = Table(
    "spy_distributions",
    {"distribution": _ID, "expires": "BIGINT"},
    primary_key="distribution",
    indexes={"idx_spy_distributions_expires": "expires"},
)

MEMBERS = Table(
    "spy_distribution_members",
    {"distribution": _ID, "name": _ID, "value": "DOUBLE NOT NULL"},
    primary_key="distribution, name",
)

CHANGES = Table(
    "spy_changes",
    {
        "subject": "CHAR(32) NOT NULL",
        "stamp": "BIGINT NOT NULL",
        "batch": "BIGINT NOT NULL",
        "changes": "MEDIUMBLOB NOT NULL",
    },
    primary_key="subject, stamp, batch",
    indexes={"idx_spy_changes_stamp": "stamp"},
)
"""What each batch did to a thing or distribution, as zlib around MessagePack, under the latest of its stamps."""

TABLES: list[Table] = [VALUES, TAGS, DISTRIBUTIONS, MEMBERS]
