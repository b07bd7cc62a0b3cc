"""A frame that may be picked, and how much it would teach."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from usv_derain.core.frames import Size
from usv_derain.geometry.boxes import Boxes
from usv_derain.geometry.detections import Detection, stack_boxes
from usv_derain.pipeline.result import Result, Weather
from usv_derain.tools.dataset.signature import Signature
from usv_derain.tools.dataset.source import Source

# A detection's uncertainty peaks at this score, and is 0 outside the range.
UNCERTAIN_SCORES = (0.08, 0.3, 0.7)
REASON_WEIGHTS = {"objects": 0.5, "uncertain": 1.0, "flicker": 1.0, "weather": 1.0}
MIN_REASON_LEVEL = 0.4


@dataclass(eq=False)
class Candidate:
    source: Source
    frame_index: int
    frame_name: str
    stamp_ns: int | None
    time_sec: float  # on the timeline that all sources of a run share
    size: Size
    signature: Signature
    weather: Weather
    # Each of `REASON_WEIGHTS`, from 0 to 1.
    reason_levels: dict[str, float]
    detections: list[Detection]
    weak_detections: list[Detection]
    image_path: Path
    # The objects that were missed in this frame, according to the tracks of the frames around it.
    filled: list[Detection] = field(default_factory=list)

    @property
    def value(self) -> float:
        return 1 + sum(REASON_WEIGHTS[name] * level for name, level in self.reason_levels.items())

    def list_reasons(self) -> list[str]:
        levels = self.reason_levels | {"objects": 0}
        return [name for name, level in levels.items() if level >= MIN_REASON_LEVEL] or ["variety"]


def measure_reasons(result: Result, flicker_count: int) -> dict[str, float]:
    """The levels saturate, so that one crowded harbour does not outweigh everything else."""
    scores = [detection.score for detection in (*result.detections, *result.candidates)]
    uncertainty = float(np.interp(scores, UNCERTAIN_SCORES, (0, 1, 0)).sum())
    return {
        "objects": float(bool(result.detections)),
        "uncertain": 1 - 0.4**uncertainty,
        "flicker": 1 - 0.4**flicker_count,
        "weather": max(result.weather.rain, result.weather.haze, 0.7 * bool(result.degraded)),
    }


def normalize_boxes(detections: Sequence[Detection], size: Size) -> Boxes:
    return (stack_boxes(detections) / (size[::-1] * 2)).clip(0, 1)
