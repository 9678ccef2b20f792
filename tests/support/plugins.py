"""Plugin files, and the tables that configure them."""

import json
from textwrap import dedent

PRELUDE = """\
import asyncio, os, socket, sys, threading, time
from pathlib import Path
from spystats.sdk import *
"""


def write_plugin(folder, name, source, prelude=PRELUDE):
    """Writes `plugins/NAME.py` under the folder."""
    path = folder / "plugins" / f"{name}.py"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(prelude + dedent(source))
    return path


def collector(type_, **settings):
    return _table("collectors", type=type_, **settings)


def sink(type_, **settings):
    return _table("sinks", type=type_, **settings)


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def _table(section, **settings):
    return f"[[{section}]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
