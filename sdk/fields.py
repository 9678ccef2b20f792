"""Types for settings that TOML has no spelling of its own for."""

import math
import re
from datetime import timedelta
from typing import Self

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|[smhdw])\s*")
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


class Duration(float):
    """Seconds, written as a number or like "90s" and "1h30m"."""

    def __new__(cls, value: object) -> Self:
        seconds = math.nan
        if isinstance(value, str) and re.fullmatch(f"(?:{_DURATION_PART.pattern})+", value):
            seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in _DURATION_PART.findall(value))
        elif type(value) is not bool and re.fullmatch(r"\d+(\.\d+)?", str(value)):
            seconds = float(str(value))
        elif isinstance(value, float):
            seconds = value
        elif isinstance(value, timedelta):
            seconds = value.total_seconds()
        if not 0 < seconds < math.inf:
            raise ValueError(f'expected a duration above zero, such as "90s", "1h30m" or 15, got {value!r}')
        return super().__new__(cls, seconds)

    def __str__(self) -> str:
        for unit in ("d", "h", "m"):
            if self % _SECONDS[unit] == 0:
                return f"{self / _SECONDS[unit]:g}{unit}"
        return f"{self:g}s"


class ByteSize(int):
    """Bytes, written as a number or like "512MB" and "2GiB"."""

    def __new__(cls, value: object) -> Self:
        match = _SIZE.fullmatch(str(value))
        size = (
            float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index((match[2] or " ").lower()) if match else 0
        )
        if not 1 <= size < 2**63:
            raise ValueError(f'expected a size above zero, such as "512MB" or "2GiB", got {value!r}')
        return super().__new__(cls, round(size))

    def __str__(self) -> str:
        for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
            if self % 2**power == 0:
                return f"{self >> power}{unit}"
        return f"{self:d}"


class Secret:
    """Text that stays out of logs, errors and status."""

    def __init__(self, value: object = "") -> None:
        if not isinstance(value, str):
            raise ValueError(f"expected text, got {type(value).__name__}")
        self._value = str(value)

    def reveal(self) -> str:
        return self._value

    def __bool__(self) -> bool:
        return bool(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and other._value == self._value

    def __hash__(self) -> int:
        return hash(self._value)

    def __repr__(self) -> str:
        return "***" if self._value else ""


class Address:
    """Where to listen or connect: "127.0.0.1:8125", "[::1]:8125", or a port alone for loopback."""

    def __init__(self, value: object) -> None:
        match = re.fullmatch(r"(?:(?:\[(.+)\]|([^:/\s]*)):)?(\d{1,5})", str(value))
        if match is None or int(match[3]) > 65_535:
            raise ValueError(f'expected an address such as "127.0.0.1:8125", got {value!r}')
        self.host: str = match[1] or match[2] or "127.0.0.1"
        self.port = int(match[3])

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __repr__(self) -> str:
        return f"Address({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Address) and str(other) == str(self)

    def __hash__(self) -> int:
        return hash(str(self))
