"""One source's health: the figures that status shows, and the log events that go with them."""

import time

import msgspec
import structlog

from spystats.delivery.backoff import Backoff
from spystats.sdk.errors import explain, trace
from spystats.sdk.recorder import Intake

log = structlog.get_logger()

_LOSS_LOG_SECONDS = 10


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

    def failed(self, error: BaseException, stack: str | None = None) -> float:
        """Returns how long to wait before the next try."""
        self.state, self.error, self.traceback = "failing", explain(error), stack or trace(error).get("traceback")
        self.failures += 1
        delay = self._backoff.next_delay()
        if self._backoff.worth_logging(self.error):
            shown = {"traceback": self.traceback} if self.traceback else {}
            log.error("collector failed", collector=self.name, error=self.error, retry_in=round(delay, 1), **shown)
        return delay

    def blocked_the_loop(self, seconds: float, stack: str) -> None:
        self.blocked_seconds += round(seconds, 2)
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
