"""Reading the TOML file into plain tables, with `${VAR}` filled in."""

import os
import re
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from spystats.sdk import ConfigError
from spystats.sdk.settings import FromEnvironment

_MAX_FILE_BYTES = 4 * 2**20
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


class ConfigFile(NamedTuple):
    """As it was when it was read."""

    path: Path
    text: str
    tables: dict[str, Any]


NO_FILE = ConfigFile(Path(), "", {})


def read_tables(path: Path) -> dict[str, Any]:
    return read_file(path).tables


def read_file(path: Path) -> ConfigFile:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise ConfigError(f"the file is over {_MAX_FILE_BYTES} bytes")
        text = content.decode("utf-8-sig")
        return ConfigFile(path, text, tomli.loads(text))
    except OSError as error:
        raise ConfigError(f"can't read it: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"line {line} is not UTF-8; save the file as UTF-8") from None
    except tomli.TOMLDecodeError as error:
        raise ConfigError(f"not valid TOML: {error}{_look_alike(error.doc[error.pos : error.pos + 1])}") from None
    except RecursionError as error:
        raise ConfigError(f"not valid TOML: {error}") from None


def _look_alike(character: str) -> str:
    """Text pasted from a web page has spaces and quotes that can't be told from plain ones by eye."""
    if character.isascii() or character.isalnum():
        return ""
    return f"; that is a {unicodedata.name(character, 'control character').lower()}"


def with_variables(value: Any, key: str = "") -> Any:
    """Fill in variables after parsing, so that no value can change the file's structure."""
    if isinstance(value, dict):
        return {name: with_variables(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [with_variables(item, key) for item in value]
    if type(value) is not str or not _VARIABLE.search(value):
        return value

    def fill(found: re.Match[str]) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            raise ConfigError(f'key "{key}": the environment variable {name} is not set')
        return os.environ[name]

    return FromEnvironment(_VARIABLE.sub(fill, value))
