"""The temporal filter that turns a weather level into a restoration stage's blend weight."""

import math
from dataclasses import dataclass

SMOOTHING_TIME_CONSTANT_SEC = 0.4
FADE_SEC = 0.4
# An open gate closes below this fraction of its threshold.
HYSTERESIS_RATIO = 0.7


@dataclass
class HysteresisGate:
    """Smooths the level, thresholds it with hysteresis, and ramps `blend_weight`. The first update is unfiltered."""

    level: float | None = None
    is_open: bool = False
    blend_weight: float = 0

    def update_level(self, measured_level: float, threshold: float, elapsed_sec: float) -> None:
        if self.level is None:
            self.level, fade_step = measured_level, 1.0
        else:
            self.level += (measured_level - self.level) * (1 - math.exp(-elapsed_sec / SMOOTHING_TIME_CONSTANT_SEC))
            fade_step = elapsed_sec / FADE_SEC
        self.is_open = self.level >= threshold * (HYSTERESIS_RATIO if self.is_open else 1)
        self.blend_weight = min(max(self.blend_weight + (fade_step if self.is_open else -fade_step), 0), 1)
