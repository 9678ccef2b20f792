"""Why a question gets no answer."""

from spystats.sdk.errors import SpystatsError


class QueryError(SpystatsError):
    """The question is malformed or too large."""


class UnknownKey(QueryError):
    """Nothing was ever stored under this key."""


class Unanswerable(QueryError):
    """What is stored can't give the right answer."""
