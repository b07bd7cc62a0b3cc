"""The age of one camera's frames: the node's clock minus their stamps. Tells a backlog from a clock offset."""

import math

from usv_derain.messages.cdr import OK, WARN

MAX_BACKLOG_SEC = 1.0
# A constant age within these limits may be a delay in the camera or its link. Beyond them it is another clock.
MIN_OFFSET_SEC, MAX_DELAY_SEC = 1.0, 30.0
# The baseline rises this fast, so that the drift between two clocks does not add up to a backlog.
MAX_CLOCK_DRIFT = 1e-3
# After a longer silence, such as a paused bag, the baseline is measured again.
MAX_SILENCE_SEC = 2.0


class FrameAgeMonitor:
    def __init__(self) -> None:
        self.age_sec = math.nan
        self._baseline_sec = math.inf  # the lowest age since the stamps or the clock last jumped
        self._stamp_sec = self._clock_sec = math.nan

    def add_frame(self, stamp_sec: float, clock_sec: float) -> None:
        """`clock_sec` is the node's time at arrival. A zero stamp or clock is unset."""
        self.age_sec = clock_sec - stamp_sec if stamp_sec and clock_sec else math.nan
        interval_sec, stamp_step_sec = clock_sec - self._clock_sec, stamp_sec - self._stamp_sec
        # A long interval is no silence for a camera that is merely slow, whose stamps advance as well.
        is_paused = interval_sec > MAX_SILENCE_SEC and stamp_step_sec < interval_sec / 4
        is_continuous = stamp_step_sec >= 0 and interval_sec >= 0 and not is_paused
        baseline_sec = self._baseline_sec + MAX_CLOCK_DRIFT * interval_sec if is_continuous else math.inf
        self._baseline_sec = math.inf if math.isnan(self.age_sec) else min(baseline_sec, self.age_sec)
        self._stamp_sec, self._clock_sec = stamp_sec, clock_sec

    def get_problem(self) -> tuple[int, str] | None:
        """Return the level and description of a backlog or an offset."""
        offset_sec = self._baseline_sec
        if math.isnan(self.age_sec):
            return None
        if (backlog_sec := self.age_sec - offset_sec) > MAX_BACKLOG_SEC:
            return WARN, f"growing backlog: the age of frames has risen by {backlog_sec:.1f} s, to {self.age_sec:.1f} s"
        if abs(offset_sec) <= MIN_OFFSET_SEC:
            return None
        direction = "behind" if offset_sec > 0 else "ahead of"
        description = f"constant clock offset: stamps are {abs(offset_sec):.1f} s {direction} this node's clock"
        if 0 < offset_sec <= MAX_DELAY_SEC:
            return WARN, f"{description}; if the clocks are synchronised, every frame is that old"
        return OK, description
