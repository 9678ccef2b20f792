"""The lines of Prometheus's text format, and of OpenMetrics as far as it is alike.

prometheus_client's parser gives up on a whole page at one odd line, and reads every line anew.
"""

import re
from typing import NamedTuple

from spystats.sdk import Rejected

_QUOTED = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_NAME = r"[a-zA-Z_:][\w:.]*+"
_LABEL = rf"[ \t]*+({_NAME}|{_QUOTED})(?:[ \t]*+=[ \t]*+({_QUOTED}))?+[ \t]*+(?:,|(?=\}}))"
_labels = re.compile(_LABEL, re.ASCII).findall
_sample = re.compile(
    rf"[ \t]*+(?P<name>{_NAME})?+(?:[ \t]*+\{{(?P<labels>(?:{_LABEL})*+[ \t]*+\}})[ \t]*+|[ \t]++)"
    r"(?P<value>[^\s_]++)(?:[ \t]++[-+.\deE]++)?+(?:[ \t]++#.*+)?+\s*+",
    re.ASCII,
).fullmatch
_comment = re.compile(rf"\s*#\s*(HELP|TYPE)\s+({_NAME}|{_QUOTED})(?:\s+(.*))?", re.ASCII).fullmatch
_ESCAPE = re.compile(r'\\([\\"n])')


class Sample(NamedTuple):
    head: str
    """The line up to its value."""
    name: str
    labels: dict[str, str]
    value: float


def parse_sample(line: str) -> Sample:
    """A timestamp or exemplar is left out, and so is an empty label, which stands for none."""
    found = _sample(line)
    try:
        if found is None:
            raise ValueError
        name, value = found["name"], float(found["value"])
        labels = {}
        for label, quoted in _labels(found["labels"] or ""):
            if not quoted:  # a name that needs quotes stands among the labels
                if name or label[0] != '"':
                    raise ValueError
                name = _unquote(label)
            elif quoted != '""':
                labels[_unquote(label) if label[0] == '"' else label] = _unescape(quoted[1:-1])
        if not name:
            raise ValueError
    except ValueError:
        raise Rejected('expected name{label="text"} number') from None
    return Sample(line[: found.start("value") - 1], name, labels, value)


def parse_comment(line: str) -> tuple[str, str, str] | None:
    """HELP or TYPE, the family's name, and the text."""
    found = _comment(line.rstrip())
    return found and (found[1], _unquote(found[2]), _unescape(found[3] or ""))


def _unquote(text: str) -> str:
    return _unescape(text[1:-1]) if text[0] == '"' else text


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda found: "\n" if found[1] == "n" else found[1], text) if "\\" in text else text
