import codecs
import os
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal

import msgspec

from spystats.collectors.common import breathe
from spystats.collectors.exec import child
from spystats.sdk import ByteSize, ConfigError, Recorder, Sampler, Secret, SpystatsError
from spystats.sdk.events import record_documents, split_documents
from spystats.sdk.statsd import SignedGauges, StatsdReader

_EVENTS_AT_ONCE = 1000
_BYTES_AT_ONCE = 32 * 1024
_RECORDING_SECONDS = 30
# A warning such as "[WARN] slow" before the metrics is no array.
_ARRAY = re.compile(rb"\s*\[\s*[{\]]")
_URL_LOGIN = re.compile(r"(?<=://)\S*@")


class Exec(Sampler):
    """Runs a command that prints StatsD lines or JSON events."""

    command: str | list[str]
    """A program and its arguments, or one string for `/bin/sh`."""
    format: Literal["auto", "statsd", "json"] = "auto"
    """What it prints. "auto": JSON if a line starts with `{` or the output is an array."""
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
        output = ended.stdout.removeprefix(codecs.BOM_UTF8)
        if ended.fault:
            output = output[: output.rfind(b"\n") + 1]  # the rest may be half a line
        rejected = out.intake.rejected
        if self.format == "json" or (self.format == "auto" and _looks_like_json(output)):
            await _record_events(output, out)
        else:
            await self._record_statsd(output, out)
        if out.intake.rejected > rejected:
            out.intake.last_rejection = self._without_secrets(out.intake.last_rejection or "")
        if ended.fault:
            complaint = " ".join(self._without_secrets(ended.stderr.decode(errors="replace")).split())[-300:]
            raise SpystatsError(f"the command {ended.fault}{': ' if complaint else ''}{complaint}")

    async def _record_statsd(self, output: bytes, out: Recorder) -> None:
        with closing(StatsdReader(out, signed_gauges=self.signed_gauges)) as reader:
            start = 0
            while start < len(output):
                stop = output.find(b"\n", start + _BYTES_AT_ONCE) + 1 or len(output)
                reader.feed(output[start:stop])
                reader.flush()
                start = stop
                await breathe(out)

    def _without_secrets(self, text: str) -> str:
        for secret in sorted(filter(None, map(Secret.reveal, self.env.values())), key=len, reverse=True):
            if len(secret) >= 4:  # hiding each "1" would only garble the message
                text = text.replace(secret, "***")
        return _URL_LOGIN.sub("***@", text)


def _looks_like_json(output: bytes) -> bool:
    return bool(_ARRAY.match(output)) or output.lstrip().startswith(b"{") or b"\n{" in output


async def _record_events(output: bytes, out: Recorder) -> None:
    documents: Sequence[bytes | msgspec.Raw]
    if output.lstrip().startswith(b"[") and not _ARRAY.match(output):
        documents = [line for line in output.splitlines() if line.strip()]
    else:
        documents = split_documents(output)
    for first in range(0, len(documents), _EVENTS_AT_ONCE):
        record_documents(documents[first : first + _EVENTS_AT_ONCE], out)
        await breathe(out)
