"""The errors whose message is meant for a person, and is shown without a traceback."""

import re

_WRONG_KEYWORD = re.compile(r"Recorder\.(?:bind|count|observe)\(\) got an unexpected keyword argument ('\w+')")


class SpystatsError(Exception):
    """Something went wrong for a reason that the message names."""


class ConfigError(SpystatsError):
    """A setting is missing, unknown or unusable."""


class Rejected(SpystatsError):
    """An event could not be stored, so it was not accepted."""


class Refused(SpystatsError):
    """Raised by a sink that stored none of a batch because of something in its rows.

    The agent offers the batch again in ever smaller parts and sets aside the rows at fault.
    """


def explain(error: BaseException) -> str:
    """One line on what happened, for logs and status."""
    error = _first(error)
    if isinstance(error, SpystatsError):
        return str(error)
    if isinstance(error, TypeError) and (wrong := _WRONG_KEYWORD.match(str(error))):
        return f"TypeError: this verb has no keyword {wrong[1]}; a dimension of your own goes in tags={{{wrong[1]}: …}}"
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def trace(error: BaseException) -> dict[str, str]:
    """The `traceback` field for a log event, unless the error's message says it all."""
    import traceback

    error = _first(error)
    if isinstance(error, SpystatsError):
        return {}
    text = "".join(traceback.format_exception(error)).rstrip()
    return {} if text == explain(error) else {"traceback": text}


def _first(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def excerpt(value: object, width: int = 80) -> str:
    """A value as it may appear in a message: quoted, on one line, and short."""
    if isinstance(value, bytes):
        value = value[:width].decode(errors="replace")
    if isinstance(value, int) and value.bit_length() > 256:
        return "a huge integer"
    text = repr(value)
    return text if len(text) <= width else text[: width - 1] + "…"
