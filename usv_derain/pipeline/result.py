"""The pipeline's output for one frame."""

from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeVar

import numpy as np

from usv_derain.core.frames import Bgr
from usv_derain.geometry.detections import Detection

BlindReason = Literal["dark", "washed out", "misted", "covered", "no signal", "frozen"]
DegradedReason = Literal["low light", "dense fog", "partly covered", "wet or dirty lens"]
T_co = TypeVar("T_co", covariant=True)


class Deferred(Protocol[T_co]):
    def compute_value(self) -> T_co: ...


@dataclass(frozen=True)
class Weather:
    rain: float
    haze: float


@dataclass(frozen=True)
class Health:
    blind: BlindReason | None = None
    degraded: DegradedReason | None = None
    lens_obscured: float = 0


@dataclass
class Result:
    _image: Bgr | Deferred[Bgr] = field(repr=False)
    # Deferred only while the gate is off, because the pipeline then does not need it.
    _weather: Weather | Deferred[Weather] = field(repr=False)
    detections: list[Detection]
    # False if the detect stage is off. An empty `detections` then does not mean that there are no ships.
    searched: bool
    blind: BlindReason | None = None
    # Why an empty `detections` proves little, although the camera is not blind.
    degraded: DegradedReason | None = None
    # The share of the view that drops or dirt on the lens obscure.
    lens_obscured: float = 0
    applied: tuple[str, ...] = ()
    # The error of each optional stage that raised or produced NaN. The frame was processed without that stage.
    failures: dict[str, str] = field(default_factory=dict)
    timings_ms: dict[str, float] = field(default_factory=dict)
    # True if the frame does not continue the previous one: it is the first, has no stamp, or follows a gap or a cut.
    is_new_stream: bool = True
    # The detections that are too weak to report, if the pipeline has a `candidate_score`.
    candidates: list[Detection] = field(default_factory=list)

    @property
    def image(self) -> Bgr:
        if not isinstance(self._image, np.ndarray):
            self._image = self._image.compute_value()
        return self._image

    @property
    def weather(self) -> Weather:
        if not isinstance(self._weather, Weather):
            self._weather = self._weather.compute_value()
        return self._weather
