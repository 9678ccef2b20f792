"""Classes whose typed fields are a TOML table."""

from abc import ABCMeta
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, dataclass_transform

from spystats.sdk.conversion import FromEnvironment, convert, own_annotations, suggestion
from spystats.sdk.errors import ConfigError, Refused, explain, trace
from spystats.sdk.fields import Duration, Secret

if TYPE_CHECKING:
    from spystats.sdk.declarations import Field

__all__ = [
    "FromEnvironment",
    "Settings",
    "configured",
    "given_values",
    "has_own_init",
    "initialise",
    "secrets_blanked",
    "suggestion",
    "without_secrets",
]

_MAX_SECRET_BYTES = 2**20
_SHORTEST_SECRET = 4  # anything shorter is found in any text
_GIVEN = "_settings_given"


class _NoDefault:
    """Hides an inherited default from a field that is declared again without one, so that it is required."""

    def __get__(self, *_: object) -> None:
        raise AttributeError("this setting has no default")


class _FilledBeforeInit(ABCMeta):
    """`Plugin(folder=…)` checks and sets the fields, whatever `__init__` the class has."""

    def __call__(cls, *values: object, **table: object) -> Any:
        from spystats.sdk.declarations import init_names

        if len(values) > len(names := init_names(cls)):
            raise TypeError(f"{cls.__name__} takes its settings by name")
        return cls.from_table(dict(zip(names, values, strict=False)) | table, Path.cwd())  # type: ignore[attr-defined]


@dataclass_transform(kw_only_default=True)
class Settings(metaclass=_FilledBeforeInit):
    """Annotate fields to declare them; a string under a field says what it means.

    A field may have any type that msgspec converts, a `Path` (relative to the config file),
    `Duration`, `ByteSize`, `Secret`, `Address`, `re.Pattern` or another `Settings`.
    The fields are set before `__init__` runs, so it needs no parameters and no call to `super()`.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name in own_annotations(cls):
            if name not in vars(cls) and isinstance(getattr(cls, name, cls), (str, float, list, dict, type(None))):
                setattr(cls, name, _NoDefault())

    def __init__(self, **table: object) -> None:
        for name, value in table.items():
            if value is not getattr(self, name):
                _assign(self, name, value, Path.cwd())

    def validate(self) -> None:
        """Override to check fields against each other. Raise `ConfigError` or `ValueError`."""

    @classmethod
    def from_table(cls, table: Mapping[str, object], folder: Path) -> Self:
        settings: Self = configured(cls, table, folder)
        initialise(settings)
        return settings

    def assign(self, name: str, value: object, folder: Path) -> None:
        """Set one field as if the table had given it."""
        _assign(self, name, value, folder)


def configured(kind: type[Settings], table: Mapping[str, object], folder: Path) -> Any:
    """An instance whose fields are set and valid, but whose `__init__` has yet to run."""
    from spystats.sdk.declarations import REQUIRED

    settings, fields = kind.__new__(kind), _fields(kind)
    given: dict[str, object] = {}
    for key, value in table.items():
        if key in fields:
            given.setdefault(key, value)
        elif key.endswith("_file") and (name := key.removesuffix("_file")) in fields:
            if table.get(name):
                raise ConfigError(f'give "{name}" or "{key}", not both')
            given[name] = _read_secret(key, _converted(key, value, Path, folder))
        elif isinstance(getattr(kind, key, None), (str, int, float, list, dict, Path)) and not hasattr(Settings, key):
            raise ConfigError(f'unknown key "{key}"; to make it a setting, give it a type in {kind.__name__}')
        else:
            raise ConfigError(f'unknown key "{key}"{suggestion(key, fields)}')
    for name, _, default in fields.values():
        if name not in given and default is REQUIRED:
            raise ConfigError(f'the key "{name}" is missing')
        if name in given or isinstance(default, Path) or type(default) in (str, int, float, list, dict):
            _assign(settings, name, given.get(name, default), folder)
        else:
            object.__setattr__(settings, name, _own_copy(default))
    object.__setattr__(settings, _GIVEN, given)
    try:
        with secrets_blanked(settings):
            settings.validate()
    except ValueError as error:
        raise ConfigError(str(error)) from None
    return settings


def initialise(settings: Settings) -> None:
    """Run the class's own `__init__`, with the fields that it asks for."""
    from spystats.sdk.declarations import init_names, takes_any_keyword

    kind = type(settings)
    if has_own_init(settings):
        names = {*init_names(kind), *(given_values(settings) if takes_any_keyword(kind) else ())}
        with secrets_blanked(settings):
            kind.__init__(settings, **{name: getattr(settings, name) for name in names})


def has_own_init(settings: Settings) -> bool:
    return type(settings).__init__ is not Settings.__init__


def given_values(settings: Settings) -> Mapping[str, object]:
    """The table as it was written, with each `*_file` read."""
    given: Mapping[str, object] = getattr(settings, _GIVEN)
    return given


def without_secrets(text: str, settings: Settings) -> str:
    """A plugin's error may quote what it revealed, such as a URL with a token."""
    for secret in sorted(set(_secrets_in(settings)), key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            for form in (secret, repr(secret)[1:-1]):
                *cut_short, rest = text.replace(form, "***").split("…")
                text = "…".join([*(_without_start_of(form, part) for part in cut_short), rest])
    return text


@contextmanager
def secrets_blanked(settings: Settings) -> Iterator[None]:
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


def _secrets_in(value: object) -> Iterator[str]:
    if isinstance(value, Secret):
        yield value.reveal()
    elif isinstance(value, Settings):
        yield from _secrets_in([getattr(value, name, None) for name in _fields(type(value))])
    elif isinstance(value, (list, tuple, dict)):
        for item in list(value.values() if isinstance(value, dict) else value):
            yield from _secrets_in(item)
    elif hasattr(value, "__dataclass_fields__"):
        yield from _secrets_in([getattr(value, name, None) for name in value.__dataclass_fields__])


def _fields(kind: type) -> Mapping[str, "Field"]:
    from spystats.sdk.declarations import declared_fields  # an application that only sends never needs it

    return declared_fields(kind)


def _assign(settings: Settings, name: str, value: object, folder: Path) -> None:
    hint = _fields(type(settings))[name].type
    if hint in (int, float, float | None) and isinstance(value, str) and name in ("interval", "timeout"):
        # These take "5s" in every collector's table, also where the plugin declares a plain number.
        seconds = float(_converted(name, value, Duration, folder))
        value = int(seconds) if seconds.is_integer() else seconds
    object.__setattr__(settings, name, _converted(name, value, hint, folder))


def _own_copy(default: object) -> object:
    try:
        return deepcopy(default)
    except TypeError:  # a lock, say
        return default


def _converted(key: str, value: object, hint: Any, folder: Path) -> Any:
    try:
        return convert(value, hint, folder)
    except ValueError as error:
        raise ConfigError(f'key "{key}": {error}') from None


def _read_secret(key: str, path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_SECRET_BYTES + 1)
        if len(content) > _MAX_SECRET_BYTES:
            raise ConfigError(f'key "{key}": {path} is over {_MAX_SECRET_BYTES} bytes')
        return FromEnvironment(content.decode("utf-8-sig").rstrip("\r\n"))
    except OSError as error:
        raise ConfigError(f'key "{key}": can\'t read {path}: {error.strerror}') from None
    except UnicodeDecodeError:
        raise ConfigError(f'key "{key}": {path} is not UTF-8 text') from None
