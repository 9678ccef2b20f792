"""Database errors, sorted by what the caller should do about them."""

from enum import Enum, auto

from spystats.sdk.errors import SpystatsError


class Failure(Enum):
    CONFLICT = auto()
    """The transaction lost to another one. Run it again."""
    UNAVAILABLE = auto()
    """No answer, or a server that can't take writes now. A COMMIT may have happened all the same."""
    BAD_ROW = auto()
    DUPLICATE = auto()
    MISSING_TABLE = auto()
    DENIED = auto()
    OTHER = auto()


class DatabaseError(SpystatsError):
    def __init__(self, message: str, failure: Failure = Failure.OTHER, code: int | None = None) -> None:
        super().__init__(message)
        self.failure = failure
        self.code = code
