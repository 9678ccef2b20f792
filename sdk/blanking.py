"""Keeping a plugin's secrets out of what it says."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, quote_plus

from spystats.sdk.errors import ConfigError, Refused, explain, trace
from spystats.sdk.fields import Secret

_SHORTEST_SECRET = 4  # anything shorter is found in any text


def without_secrets(text: str, settings: object) -> str:
    """A plugin's error may quote what it revealed, such as a URL with a token."""
    for secret in sorted(set(_secrets_in(settings)), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            for form in _forms(secret):
                *cut_short, rest = text.replace(form, "***").split("…")
                text = "…".join([*(_without_start_of(form, part) for part in cut_short), rest])
    return text


@contextmanager
def secrets_blanked(settings: object) -> Iterator[None]:
    """An error that would show a secret gives way to one that does not, with the same traceback."""
    try:
        yield
    except Exception as error:
        shown = explain(error) + trace(error).get("traceback", "")
        if without_secrets(shown, settings) == shown:
            raise
        kind = next((kind for kind in (Refused, ConfigError, ValueError) if isinstance(error, kind)), RuntimeError)
        reason = explain(error) if kind is RuntimeError else str(error)
        raise kind(without_secrets(reason, settings)).with_traceback(error.__traceback__) from None


def _without_start_of(secret: str, text: str) -> str:
    """An excerpt may end in the middle of a secret."""
    at = text.find(secret[:_SHORTEST_SECRET], max(0, len(text) - len(secret)))
    while at >= 0 and not secret.startswith(text[at:]):
        at = text.find(secret[:_SHORTEST_SECRET], at + 1)
    return text if at < 0 else f"{text[:at]}***"


def _forms(secret: str) -> list[str]:
    """As it is, as `repr` shows it, and as part of a URL."""
    raw = secret.encode(errors="surrogateescape")
    return list(dict.fromkeys([secret, repr(secret)[1:-1], quote(raw), quote(raw, safe=""), quote_plus(raw)]))


def _secrets_in(value: object) -> Iterator[str]:
    if isinstance(value, Secret):
        yield value.reveal()
    elif isinstance(value, (list, tuple, set, frozenset, dict)):
        for item in list(value.values() if isinstance(value, dict) else value):
            yield from _secrets_in(item)
    else:
        yield from _secrets_in_fields(value)


def _secrets_in_fields(value: object) -> Iterator[str]:
    from spystats.sdk.declarations import declared_fields  # an application that only sends never needs it

    kind: type = type(value)
    names = getattr(kind, "__dataclass_fields__", None) or getattr(kind, "__struct_fields__", ())
    for name in declared_fields(kind) if hasattr(kind, "from_table") else names:
        yield from _secrets_in(getattr(value, name, None))
