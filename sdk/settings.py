"""Classes whose typed fields are a TOML table."""

from abc import ABCMeta
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, dataclass_transform

from spystats.sdk.blanking import secrets_blanked, without_secrets
from spystats.sdk.conversion import FromEnvironment, convert, own_annotations, suggestion
from spystats.sdk.errors import ConfigError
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
    "suggestion",
    "without_secrets",
]

_MAX_SECRET_BYTES = 2**20
_GIVEN = "_settings_given"
_FOLDER = "_settings_folder"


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

    def assign(self, name: str, value: object) -> None:
        """Set one field as if the table had given it."""
        _assign(self, name, value, getattr(self, _FOLDER))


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
            path = _converted(key, value, Path, folder)
            given[name] = text = _read_text(key, path)
            if fields[name].type in (Secret, Secret | None):
                _check_secret(key, path, text)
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
    object.__setattr__(settings, _FOLDER, folder)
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


def _check_secret(key: str, path: Path, text: str) -> None:
    if not text:  # a token that failed to be written must not mean "no token"
        raise ConfigError(f'key "{key}": {path} is empty')
    if text != text.rstrip():
        raise ConfigError(f'key "{key}": {path} ends in a space; remove it, or if it belongs there, use a variable')


def _read_text(key: str, path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_SECRET_BYTES + 1)
        if len(content) > _MAX_SECRET_BYTES:
            raise ConfigError(f'key "{key}": {path} is over {_MAX_SECRET_BYTES} bytes')
        if b"\0" in content:
            raise ConfigError(f'key "{key}": {path} holds null bytes; save the file as UTF-8')
        return FromEnvironment(content.decode("utf-8-sig").rstrip("\r\n"))
    except OSError as error:
        raise ConfigError(f'key "{key}": can\'t read {path}: {error.strerror}') from None
    except UnicodeDecodeError:
        raise ConfigError(f'key "{key}": {path} is not UTF-8 text') from None
