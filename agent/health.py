"""One source's health: the figures that status shows, and the log events that go with them."""

import time

import msgspec
import structlog

from spystats.agent.tracebacks import from_the_plugin
from spystats.delivery.backoff import Backoff
from spystats.sdk import Settings, SpystatsError
from spystats.sdk.blanking import without_secrets
from spystats.sdk.errors import explain, trace
from spystats.sdk.recorder import Intake

log = structlog.get_logger()

_LOSS_LOG_SECONDS = 10
_LONGEST_TEXT = 8_000


class TimedOut(SpystatsError):
    def __init__(self, message: str, stack: str) -> None:
        super().__init__(message)
        self.stack = stack
        """Where the plugin was at that moment."""


class Health(msgspec.Struct, dict=True):
    name: str
    type: str
    state: str = "starting"
    """starting, ok or failing."""
    runs: int = 0
    failures: int = 0
    last_run: float | None = None
    last_duration: float | None = None
    error: str | None = None
    traceback: str | None = None
    blocked_seconds: float = 0
    intake: Intake = msgspec.field(default_factory=Intake)

    def __post_init__(self) -> None:
        self.settings: Settings | None = None
        """The plugin, whose secrets must not show."""
        self._backoff = Backoff(first=1, longest=60)
        self._blocking = Backoff(first=0, longest=0)
        self._logged_losses = (0, 0)
        self._losses_logged_at = -float(_LOSS_LOG_SECONDS)

    def succeeded(self) -> None:
        if self.error is not None:
            log.info("collector recovered", collector=self.name)
        self.state, self.error, self.traceback = "ok", None, None

    def proved_stable(self) -> None:
        self._backoff.reset()

    def start_afresh(self) -> None:
        """New code or settings owe nothing to the failures of the old."""
        self.state, self.error, self.traceback = "starting", None, None
        self._backoff.reset()

    def failed(self, error: BaseException, *, will_retry: bool = True) -> float:
        """Returns how long to wait before the next try."""
        self.note(error)
        delay = self._backoff.next_delay()
        if self._backoff.worth_logging(str(self.error)):
            details = {"retry_in": will_retry and round(delay, 1), "traceback": self.traceback}
            shown = {name: detail for name, detail in details.items() if detail}
            log.error("collector failed", collector=self.name, error=self.error, **shown)
        return delay

    def note(self, error: BaseException) -> None:
        stack = error.stack if isinstance(error, TimedOut) else trace(from_the_plugin(error)).get("traceback")
        self.state, self.error = "failing", self.fit_to_show(explain(error))
        self.traceback = self.fit_to_show(stack) if stack else None
        self.failures += 1

    def fit_to_show(self, text: str) -> str:
        """A plugin's words without secrets, at a bounded length, and valid as UTF-8."""
        if self.settings is not None:
            text = without_secrets(text, self.settings)
        if len(text) > _LONGEST_TEXT:
            text = f"{text[: _LONGEST_TEXT // 2]} … {text[-_LONGEST_TEXT // 2 :]}"
        return text.encode(errors="backslashreplace").decode()

    def blocked_the_loop(self, seconds: float, stack: str) -> None:
        self.blocked_seconds = round(self.blocked_seconds + seconds, 2)
        if self._blocking.worth_logging("blocked"):
            log.warning(
                "collector blocked the event loop", collector=self.name, seconds=round(seconds, 1), traceback=stack
            )

    def log_losses(self, *, now_or_never: bool = False) -> None:
        intake = self.intake
        rejected, dropped = self._logged_losses
        if (intake.rejected, intake.dropped.total()) == (rejected, dropped):
            return
        if not now_or_never and time.monotonic() - self._losses_logged_at < _LOSS_LOG_SECONDS:
            return
        self._logged_losses, self._losses_logged_at = (intake.rejected, intake.dropped.total()), time.monotonic()
        if intake.rejected > rejected:
            log.warning(
                "input rejected", source=self.name, events=intake.rejected - rejected, latest=intake.last_rejection
            )
        if intake.dropped.total() > dropped:
            log.warning("input dropped", source=self.name, so_far=dict(intake.dropped))
