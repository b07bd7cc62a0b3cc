"""The parts of a `Result` that are computed only if they are read."""

from dataclasses import dataclass

from usv_derain.core.frames import Bgr
from usv_derain.inference.protocol import RunContext
from usv_derain.pipeline.frame_pair import FramePair
from usv_derain.pipeline.lazy_image import LazyImage
from usv_derain.pipeline.models import Models
from usv_derain.pipeline.result import Weather
from usv_derain.pipeline.stage_timer import StageTimer
from usv_derain.pipeline.viewport import Viewport

NO_WEATHER = Weather(0.0, 0.0)


@dataclass
class WeatherMeasurement:
    """The weather of one frame, measured at most once."""

    models: Models
    frames: FramePair
    _weather: Weather | None = None

    def get_weather(self, context: RunContext) -> Weather:
        if self._weather is None:
            gauge, frames = self.models.get_gauge(), self.frames
            self._weather = gauge.measure_weather(context, frames.sample, frames.align_previous_patches())
        return self._weather


@dataclass(frozen=True)
class DeferredWeather:
    measurement: WeatherMeasurement
    timer: StageTimer

    def compute_value(self) -> Weather:
        with self.timer.run_optional_stage("gauge"):
            return self.measurement.get_weather(self.timer.context)
        return NO_WEATHER


@dataclass(frozen=True)
class DeferredImage:
    """The restored image on the host. It is a copy of `raw` if nothing was restored or rendering fails."""

    raw: Bgr
    viewport: Viewport
    restored: LazyImage | None
    timer: StageTimer

    def compute_value(self) -> Bgr:
        with self.timer.run_optional_stage("render"):
            if self.restored is None:
                return self.raw.copy()
            (picture,) = self.restored.backend.download_buffers(self.restored.render_output(self.timer.context))
            if picture.shape == self.raw.shape:
                return picture
            image = self.raw.copy()
            image[self.viewport.get_slices()] = picture
            return image
        return self.raw.copy()
