"""`--start`, `--end` and `--stride`: the frames of a recording that a command reads."""

import math
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from usv_derain.core.errors import ConfigurationError
from usv_derain.core.options import Options

CLOCK_PATTERN = re.compile(r"(?:([0-9]{1,6}):(?=[0-9]{2}:))?([0-9]{1,6}):([0-5][0-9](?:\.[0-9]+)?)")
# Containers round their timestamps to as little as a millisecond.
TIME_TOLERANCE_SEC = 5e-4


def parse_clock(value: Any) -> Any:
    """Convert `MM:SS` or `HH:MM:SS` to seconds, and return any other value unchanged."""
    if isinstance(value, str) and (match := CLOCK_PATTERN.fullmatch(value.strip())):
        return 3600 * int(match[1] or 0) + 60 * int(match[2]) + float(match[3])
    return value


Seconds = Annotated[float, Field(ge=0), BeforeValidator(parse_clock)]


class FrameRange(Options):
    start: Seconds = Field(default=0, description="skip to this time from the recording's start: seconds, or [H:]MM:SS")
    end: Seconds | None = Field(default=None, description="stop before this time from the recording's start")
    stride: int = Field(default=1, ge=1, description="use one frame in this many")

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        if self.end is not None and self.end <= self.start:
            raise ConfigurationError(f"--end ({self.end:g} s) must be later than --start ({self.start:g} s)")

    @property
    def has_time_limits(self) -> bool:
        return bool(self.start or self.end)

    def is_before_start(self, elapsed_sec: float) -> bool:
        return bool(self.start) and elapsed_sec < self.start - TIME_TOLERANCE_SEC

    def is_after_end(self, elapsed_sec: float) -> bool:
        return self.end is not None and elapsed_sec >= self.end - TIME_TOLERANCE_SEC

    def estimate_count(self, frame_count: int | None, fps: float | None) -> int | None:
        """Return the number of selected frames at a constant `fps`, or None if it is unknown."""
        if frame_count is None or (self.has_time_limits and not fps):
            return None
        start_index, end_index = (
            math.ceil(min((time_sec - TIME_TOLERANCE_SEC) * (fps or 1), frame_count))
            for time_sec in (self.start, self.end or math.inf)
        )
        return len(range(start_index, end_index, self.stride))

    def describe_empty_selection(self) -> str:
        end = "its end" if self.end is None else f"--end ({self.end:g} s)"
        return f"it has none between --start ({self.start:g} s) and {end}" if self.has_time_limits else "it is empty"


ALL_FRAMES = FrameRange()
