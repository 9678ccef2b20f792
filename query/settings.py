"""The config file's tables for rollups and retention."""

from spystats.sdk import ConfigError, Duration, Settings


class RollupSettings(Settings):
    enabled: bool = True
    """Whether this agent builds rollups and applies retention. `spystats rollup` does so regardless."""
    interval: Duration = Duration("1m")
    """How often it looks for work."""
    settle: Duration = Duration("30m")
    """How long after its end an hour is rolled up. Another writer's rows may be this late."""


class RetentionRule(Settings):
    keys: list[str]
    """Full names or globs. A key follows the first rule that it matches."""
    raw: Duration | None = None
    """Older raw rows are folded into the hourly archive. Default: kept for good."""
    rollups: Duration | None = None
    """Older days go from the archive and the rollups too. Default: kept for good."""

    def validate(self) -> None:
        if self.rollups and not (self.raw and self.raw <= self.rollups):
            raise ConfigError(
                '"rollups" deletes what is left once raw rows are gone, so give a "raw" that is no longer'
            )
