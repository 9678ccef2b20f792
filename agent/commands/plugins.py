import argparse
import textwrap
from collections.abc import Iterator
from typing import Any

from spystats.agent.commands import add_config_option
from spystats.agent.commands._plugins import surroundings
from spystats.agent.discovery import Registry
from spystats.agent.reference import Setting, own_settings, role, settings_of, summary
from spystats.agent.tracebacks import from_the_plugin
from spystats.sdk import Collector, ConfigError, Sink, SpystatsError
from spystats.sdk.errors import explain, trace
from spystats.sdk.settings import suggestion

_WIDTH = 110
_SECTIONS: dict[str, Any] = {"collectors": Collector, "sinks": Sink}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("type", nargs="?", help="print this one's table, with what each setting means")
    parser.add_argument("--all", action="store_true", help="print every one's table")
    add_config_option(parser)


def run(arguments: argparse.Namespace) -> int:
    folders = surroundings(arguments.config).config.agent.plugin_dirs
    registries = {section: Registry(contract, folders) for section, contract in _SECTIONS.items()}
    if arguments.type:
        print("\n".join(_one(arguments.type, registries)))
    else:
        print("\n".join(_all(registries, in_full=arguments.all)))
    return 0


def _one(name: str, registries: dict[str, Registry[Any]]) -> Iterator[str]:
    tables = []
    for section, registry in registries.items():
        try:
            tables += [*_table(section, name, registry.load(name)), *_shared(section, registry.load(name))]
        except ConfigError:
            if name in registry.types:
                raise
        except Exception as error:
            traceback = trace(from_the_plugin(error)).get("traceback", explain(error))
            raise SpystatsError(f'"{name}" fails to load:\n{traceback}') from None
    if not tables:
        types = [known for registry in registries.values() for known in registry.types]
        raise ConfigError(f'unknown type "{name}"{suggestion(name, types)}')
    yield from tables


def _all(registries: dict[str, Registry[Any]], *, in_full: bool) -> Iterator[str]:
    mark = "# " if in_full else ""
    for section, registry in registries.items():
        yield mark + section.capitalize()
        for name in registry.types:
            try:
                plugin = registry.load(name)
                yield from list(_table(section, name, plugin) if in_full else _entry(name, plugin, registry))
            except Exception as error:
                yield from _wrapped(f"fails to load: {explain(error)}", f"{mark}  {name:14} ")
        yield ""
    for path, error_ in registries["collectors"].broken_files.items():
        yield from _wrapped(f"{path} fails to import: {explain(error_)}", mark)
    yield f"{mark}`spystats plugins TYPE` prints a table to paste, with what each setting means."


def _entry(name: str, plugin: type, registry: Registry[Any]) -> Iterator[str]:
    indent = " " * 27
    yield from _wrapped(summary(plugin), f"  {name:14} {role(plugin):9} ", indent)
    if keys := [setting.name for setting in own_settings(plugin) if "." not in setting.name]:
        yield from _wrapped(f"Settings: {', '.join(keys)}", indent)
    if name in registry.in_files:
        yield f"{indent}From {registry.in_files[name]}"
    elif (package := registry.installed[name].dist) and package.name != "spystats":
        yield f"{indent}From the package {package.name} {package.version}"


def _table(section: str, name: str, plugin: type) -> Iterator[str]:
    yield from _wrapped(f"A {role(plugin)}. {summary(plugin)}", "# ")
    yield f'[[{section}]]\ntype = "{name}"\n'
    for setting in own_settings(plugin):
        yield from _key(setting)


def _shared(section: str, plugin: type) -> Iterator[str]:
    yield f"# The settings that all {section} have:\n"
    own = own_settings(plugin)
    for setting in settings_of(plugin):
        if setting not in own:
            yield from _key(setting)


def _key(setting: Setting) -> Iterator[str]:
    facts = f"{setting.type}, required" if setting.required else setting.type
    yield from _wrapped(f"{setting.meaning} ({facts})".lstrip(), "# ")
    yield f"# {setting.name} = {setting.default or '...'}\n"


def _wrapped(text: str, first: str, later: str | None = None) -> list[str]:
    later = later if later is not None else first if first.startswith("#") else " " * len(first)
    lines = textwrap.wrap(
        text, _WIDTH, initial_indent=first, subsequent_indent=later, break_long_words=False, break_on_hyphens=False
    )
    return lines or [first.rstrip()]
