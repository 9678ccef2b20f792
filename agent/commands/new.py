import argparse
import json
import keyword
import re
import shlex
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

from spystats import sdk
from spystats.agent.commands._plugins import DEFAULT_FOLDER
from spystats.agent.discovery import Registry, entry_point_group, type_name
from spystats.sdk import Collector, ConfigError, Sink, SpystatsError

_NAMES_IN_TEMPLATES = {*sdk.__all__, "AsyncIterator", "Bench", "BlockingIOError", "Callable", "Iterator", "Path"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="its type in a config file, such as queue_depth")
    parser.add_argument("--kind", choices=["sampler", "listener", "sink"], default="sampler", help="default: sampler")
    parser.add_argument("--package", action="store_true", help="make an installable package")
    parser.add_argument("--dir", type=Path, help=f"where to write (default: {DEFAULT_FOLDER}, or spystats-NAME)")


def run(arguments: argparse.Namespace) -> int:
    kind, packaged = arguments.kind, arguments.package
    names = _names(arguments.name, kind, packaged)
    folder = arguments.dir or Path(names["distribution"] if packaged else DEFAULT_FOLDER)
    templates = {folder / f"{names['module']}.py": kind, folder / f"test_{names['module']}.py": f"{kind}_test"}
    if packaged:
        templates[folder / "pyproject.toml"] = "pyproject"
    try:
        for path in filter(Path.exists, templates):
            raise SpystatsError(f"{path} already exists; nothing was written")
        folder.mkdir(parents=True, exist_ok=True)
        for path, template in templates.items():
            text = files("spystats.agent").joinpath("templates", f"{template}.txt").read_text("utf-8")
            path.write_text(Template(text).substitute(names), "utf-8")
    except OSError as error:
        raise SpystatsError(f"can't write {error.filename}: {error.strerror}") from None
    print(_next_steps(list(templates), names, packaged))
    return 0


def _names(wanted: str, kind: str, packaged: bool) -> dict[str, str]:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", wanted):
        raise ConfigError(f"a plugin's name is a letter, then up to 63 letters, digits or underscores, not {wanted!r}")
    class_name = "".join(word.capitalize() for word in re.split("[-_]", type_name(wanted)))
    type_ = type_name(class_name)
    contract = Sink if kind == "sink" else Collector
    if type_ in Registry(contract, []).installed:  # type: ignore[type-var]
        raise ConfigError(f'the type "{type_}" is installed already; choose another name')
    if class_name in _NAMES_IN_TEMPLATES or keyword.iskeyword(class_name):
        raise ConfigError(f"the class name {class_name} is taken; choose another name")
    # A file named like a library would hide it from the test, and the agent passes over files named like tests.
    is_taken = keyword.iskeyword(type_) or find_spec(type_) or type_.startswith(("test_", "conftest"))
    return {
        "type": type_,
        "Class": class_name,
        "kind": kind,
        "module": f"spystats_{type_}" if packaged or is_taken else type_,
        "distribution": f"spystats-{type_.replace('_', '-')}",
        "group": entry_point_group(contract),
    }


def _next_steps(written: list[Path], names: dict[str, str], packaged: bool) -> str:
    plugin, folder = written[0], written[0].parent
    is_sink = names["kind"] == "sink"
    commands = [] if is_sink else [["spystats", "test", str(plugin)]]
    commands.append(["pytest", str(folder)])
    if packaged:
        commands.append(["pip", "install", str(folder) if folder.is_absolute() else f"./{folder}"])
    quoted = json.dumps(str(folder), ensure_ascii=False)
    config = [] if packaged else ["[agent]", f"plugin_dirs = [{quoted}]", ""]
    config += ["[[sinks]]" if is_sink else "[[collectors]]", f'type = "{names["type"]}"']
    return "\n".join(
        [
            f"Wrote {', '.join(map(str, written))}.\n\nTry it:\n",
            *(f"    {shlex.join(command)}" for command in commands),
            "\nThen put this in config.toml, for `spystats run -c config.toml`:\n",
            *(f"    {line}".rstrip() for line in config),
        ]
    )
