"""All that a plugin needs. Nothing here does I/O."""

from spystats.sdk.batch import Batch, Row
from spystats.sdk.bound import Bound
from spystats.sdk.errors import ConfigError, Refused, Rejected, SpystatsError
from spystats.sdk.fields import Address, ByteSize, Duration, Secret
from spystats.sdk.plugins import Collector, Listener, Sampler, Sink, Writer
from spystats.sdk.recorder import Dimensions, Recorder
from spystats.sdk.settings import Settings

__all__ = [
    "Address",
    "Batch",
    "Bound",
    "ByteSize",
    "Collector",
    "ConfigError",
    "Dimensions",
    "Duration",
    "Listener",
    "Recorder",
    "Refused",
    "Rejected",
    "Row",
    "Sampler",
    "Secret",
    "Settings",
    "Sink",
    "SpystatsError",
    "Writer",
]
