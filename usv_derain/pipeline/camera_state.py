"""All state that a pipeline keeps between frames."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from usv_derain.core.frames import compute_mean_difference
from usv_derain.core.settings import Settings
from usv_derain.pipeline.camera_health import MEASUREMENT_PERIOD_SEC, HealthMonitor
from usv_derain.pipeline.deferred import WeatherMeasurement
from usv_derain.pipeline.dehazers import HazeFilterState
from usv_derain.pipeline.derainer import FrameHistory
from usv_derain.pipeline.frame_pair import FramePair
from usv_derain.pipeline.frame_sample import FrameSample
from usv_derain.pipeline.gate import HysteresisGate
from usv_derain.pipeline.horizon_band import HorizonBand
from usv_derain.pipeline.models import Models
from usv_derain.pipeline.result import Weather
from usv_derain.pipeline.scene_cut import CUT_MIN_DIFFERENCE, is_scene_cut
from usv_derain.pipeline.viewport import Viewport

if TYPE_CHECKING:
    from usv_derain.tracking.tracker import Tracker

MAX_GAP_SEC = 2.5
# The interval assumed when a stamp repeats, or steps back by less than this.
NOMINAL_INTERVAL_SEC = 1 / 30
# No camera is faster, so stamps that are closer are not in seconds.
MIN_INTERVAL_SEC = 1e-3
HAZE_TIME_CONSTANT_SEC = 2.0


class StreamState:
    """The state of one continuous run of frames."""

    def __init__(self, first_sample: FrameSample, stamp_sec: float) -> None:
        self.frames = FramePair(first_sample, None, NOMINAL_INTERVAL_SEC)
        self.tracker: Tracker | None = None
        self.haze_filter, self.history = HazeFilterState(), FrameHistory()
        self.horizon_band = HorizonBand(first_sample.frame_size)
        self._stamp_sec = stamp_sec
        self._difference_per_sec = math.inf
        self._measurement: WeatherMeasurement | None = None
        self._measurement_age_sec = 0.0
        self._rain_gate, self._haze_gate = HysteresisGate(), HysteresisGate()

    def is_continued_by(self, sample: FrameSample, stamp_sec: float) -> bool:
        previous = self.frames.sample
        return (
            -NOMINAL_INTERVAL_SEC < stamp_sec - self._stamp_sec <= MAX_GAP_SEC
            and sample.frame_size == previous.frame_size
            and not is_scene_cut(previous.gray, sample.gray, self._difference_per_sec * self._get_interval(stamp_sec))
        )

    def add_frame(self, sample: FrameSample, stamp_sec: float) -> None:
        previous = self.frames.sample
        elapsed_sec, difference = self._get_interval(stamp_sec), compute_mean_difference(previous.gray, sample.gray)
        if difference:  # a repeated frame says nothing about the motion
            self._difference_per_sec = difference / elapsed_sec
        self._measurement_age_sec += math.inf if difference > CUT_MIN_DIFFERENCE else elapsed_sec
        if self.frames.previous is None and not self._rain_gate.is_open:
            # Faint rain shows only in a frame difference, so the second frame decides again, without smoothing.
            self._measurement, self._rain_gate = None, HysteresisGate()
        self.haze_filter.decay = math.exp(-elapsed_sec / HAZE_TIME_CONSTANT_SEC)
        self.frames, self.history = FramePair(sample, previous, elapsed_sec), FrameHistory(self.history.gray)
        self._stamp_sec = stamp_sec

    def get_measurement(self, models: Models) -> WeatherMeasurement:
        """Weather changes slowly, so one measurement is reused for `MEASUREMENT_PERIOD_SEC`."""
        if self._measurement is None or self._measurement_age_sec >= MEASUREMENT_PERIOD_SEC:
            self._measurement, self._measurement_age_sec = WeatherMeasurement(models, self.frames), 0
        return self._measurement

    def update_gates(self, measured: Weather, settings: Settings) -> tuple[Weather, dict[str, float]]:
        """Return the smoothed weather and each restoration stage's blend weight."""
        self._rain_gate.update_level(measured.rain, settings.rain_threshold, self.frames.elapsed_sec)
        self._haze_gate.update_level(measured.haze, settings.haze_threshold, self.frames.elapsed_sec)
        weather = Weather(self._rain_gate.level or 0.0, self._haze_gate.level or 0.0)
        return weather, {"derain": self._rain_gate.blend_weight, "dehaze": self._haze_gate.blend_weight}

    def reset_gates(self) -> None:
        self._rain_gate, self._haze_gate = HysteresisGate(), HysteresisGate()

    def discard_measurement(self) -> None:
        self._measurement = None

    def _get_interval(self, stamp_sec: float) -> float:
        return stamp_sec - self._stamp_sec if stamp_sec > self._stamp_sec else NOMINAL_INTERVAL_SEC


@dataclass
class CameraState:
    # Continues across streams, so that a planner never sees an old id on a new ship.
    track_ids: Iterator[int]
    stream: StreamState | None = None
    viewport: Viewport | None = None
    health_monitor: HealthMonitor = field(default_factory=HealthMonitor)
    stamp_sec: float = math.nan
    has_changed_size: bool = False
    logged_stages: set[str] = field(default_factory=set)

    def advance_health_monitor(self, stamp_sec: float | None) -> tuple[HealthMonitor, float]:
        """Return the monitor for a frame, and the time since the last. Stamps that run backwards count as time too."""
        if stamp_sec is None:
            return HealthMonitor(), 0
        elapsed_sec, self.stamp_sec = abs(stamp_sec - self.stamp_sec), stamp_sec
        return self.health_monitor, elapsed_sec if elapsed_sec > MIN_INTERVAL_SEC else NOMINAL_INTERVAL_SEC

    def advance_stream(self, sample: FrameSample, stamp_sec: float | None) -> StreamState:
        """Add the frame to the current stream, or start a new one. A frame without a stamp gets a temporary stream."""
        if stamp_sec is None:
            return StreamState(sample, 0)
        if self.stream and self.stream.is_continued_by(sample, stamp_sec):
            self.stream.add_frame(sample, stamp_sec)
        else:
            self.has_changed_size |= bool(self.stream and self.stream.frames.sample.frame_size != sample.frame_size)
            self.stream = StreamState(sample, stamp_sec)
        return self.stream
