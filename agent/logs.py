"""Logging: readable on a terminal, JSON otherwise, always on standard error."""

import logging
import sys
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger


class _ToStderr:
    """A closed pipe or a full disk costs the log line, not the events."""

    def _write(self, line: str) -> None:
        with suppress(OSError, ValueError):
            sys.stderr.write(line + "\n")
            sys.stderr.flush()

    debug = info = warning = error = critical = exception = _write


class _FromStdlib(logging.Handler):
    """Carries what aiohttp, asyncio and plugins log by the standard library."""

    def emit(self, record: logging.LogRecord) -> None:
        level = min(max(record.levelno // 10 * 10, logging.DEBUG), logging.CRITICAL)
        structlog.get_logger().log(level, record.getMessage(), logger=record.name, exc_info=record.exc_info)


def configure_logging(level: str = "info", format: str = "auto") -> None:
    on_terminal = sys.stderr.isatty()
    render: list[Processor]
    if format == "console" or (format == "auto" and on_terminal):
        render = [
            structlog.processors.TimeStamper("%H:%M:%S", utc=False),
            _traceback_on_its_own_lines,
            structlog.dev.ConsoleRenderer(
                colors=on_terminal, sort_keys=False, exception_formatter=structlog.dev.plain_traceback
            ),
        ]
    else:
        render = [structlog.processors.TimeStamper("iso"), structlog.processors.JSONRenderer(default=str)]
    structlog.configure(
        # Tracebacks are plain text, without the local variables that may hold secrets.
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.format_exc_info,
            *render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(getattr(logging, level.upper())),
        logger_factory=lambda *_: _ToStderr(),
    )
    logging.basicConfig(handlers=[_FromStdlib()], level=logging.WARNING, force=True)


def _traceback_on_its_own_lines(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    if "traceback" in event:
        event["exception"] = event.pop("traceback")
    return event
