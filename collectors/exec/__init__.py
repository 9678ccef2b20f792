import codecs
import os
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from spystats.collectors.common.recording import breathe
from spystats.collectors.exec import child
from spystats.sdk import ByteSize, ConfigError, Recorder, Sampler, Secret, Settings, SpystatsError
from spystats.sdk.events import Document, record_documents, split_documents
from spystats.sdk.settings import without_secrets
from spystats.sdk.statsd import SignedGauges, StatsdReader

_EVENTS_AT_ONCE = 1000
_BYTES_AT_ONCE = 32 * 1024
_RECORDING_SECONDS = 30
# An array or an indented object, but not a warning such as "[WARN] slow".
_SPANS_LINES = re.compile(rb"\s*(?:\[\s*[{\]]|\{\s*\n)")
_JSON_LINE = re.compile(rb"^[ \t]*\{.*", re.MULTILINE)
_URL_LOGIN = re.compile(r"(?<=://)\S*@")
_SECRET_NAME = re.compile("PASS|_PWD|TOKEN|SECRET|KEY|CREDENTIAL", re.IGNORECASE)


class _Secrets(Settings):
    values: list[Secret]


class Exec(Sampler):
    """Runs a command that prints StatsD lines or JSON events."""

    command: str | list[str]
    """A program and its arguments, or one string for `/bin/sh`."""
    env: dict[str, Secret] = {}
    """Added to the agent's environment. Pass secrets here: these values are kept out of messages."""
    directory: Path = Path()
    """Where it runs. Default: the config file's folder."""
    signed_gauges: SignedGauges = "value"
    """What `-5|g` means: the value -5, or a change."""
    max_output: ByteSize = ByteSize("8MiB")
    """A command that prints more is killed."""

    def validate(self) -> None:
        if not self.command:
            raise ConfigError('key "command": it is empty')

    @property
    def time_limit(self) -> float:
        """`timeout` is the command's. What it printed by then is still to be recorded."""
        return super().time_limit + _RECORDING_SECONDS

    async def sample(self, out: Recorder) -> None:
        command = ["/bin/sh", "-c", self.command] if isinstance(self.command, str) else self.command
        env = {**os.environ, **{name: value.reveal() for name, value in self.env.items()}}
        try:
            ended = await child.run(
                command, env=env, directory=self.directory, timeout=super().time_limit, max_output=self.max_output
            )
        except OSError as error:
            raise SpystatsError(f"can't run the command: {error.filename}: {error.strerror}") from None
        output = ended.stdout.removeprefix(codecs.BOM_UTF8).replace(b"\r", b"\n")
        if ended.fault:
            output = output[: output.rfind(b"\n") + 1]  # the rest may be half a line
        if _SPANS_LINES.match(output):
            await _record_events(split_documents(output), out)
        else:
            await self._record_lines(output, out)
        if ended.fault:
            complaint = self._fit_to_show(ended.stderr.decode(errors="replace"))
            raise SpystatsError(f"the command {ended.fault}{': ' if complaint else ''}{complaint}")

    def _fit_to_show(self, complaint: str) -> str:
        """The command also has the agent's variables, and `${VAR}` may have put one among its arguments."""
        inherited = [Secret(value) for name, value in os.environ.items() if _SECRET_NAME.search(name)]
        complaint = without_secrets(complaint, _Secrets(values=[*inherited, *self.env.values()]))
        return " ".join(_URL_LOGIN.sub("***@", complaint).split())[-300:]

    async def _record_lines(self, output: bytes, out: Recorder) -> None:
        with closing(StatsdReader(out, signed_gauges=self.signed_gauges)) as reader:
            start = 0
            while start < len(output):
                stop = output.find(b"\n", start + _BYTES_AT_ONCE) + 1 or len(output)
                lines, start = output[start:stop], stop
                if b"{" in lines:
                    await _record_events(_JSON_LINE.findall(lines), out)
                    lines = _JSON_LINE.sub(b"", lines)
                if lines.strip():
                    reader.feed(lines)
                    reader.flush()
                await breathe(out)


async def _record_events(documents: Sequence[Document], out: Recorder) -> None:
    for first in range(0, len(documents), _EVENTS_AT_ONCE):
        record_documents(documents[first : first + _EVENTS_AT_ONCE], out)
        await breathe(out)
