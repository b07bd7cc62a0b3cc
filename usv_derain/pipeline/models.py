"""The loaded networks. They hold no per-camera state, so several pipelines can share one `Models`."""

import logging
import os
import threading
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

import cv2

from usv_derain.core.errors import InputError
from usv_derain.core.settings import Settings
from usv_derain.inference.backends.selection import create_backend, is_jetson
from usv_derain.networks.weights_file import read_weights
from usv_derain.pipeline.dehazers import Dehazer, load_dehazer
from usv_derain.pipeline.derainer import Derainer
from usv_derain.pipeline.detectors import Detector, load_detector
from usv_derain.pipeline.view_gauge import ViewGauge
from usv_derain.pipeline.weather_gauge import WeatherGauge

log = logging.getLogger(__name__)
T = TypeVar("T")

RAIN_GAUGE_MODEL = "streak-small"


@cache
def _import_ultralytics() -> None:
    """Undo the import's side effects: it disables OpenCV's threads, and OpenMP's in child processes."""
    thread_count, had_omp_limit = cv2.getNumThreads(), "OMP_NUM_THREADS" in os.environ
    import_module("ultralytics")
    cv2.setNumThreads(thread_count)
    if not had_omp_limit:
        os.environ.pop("OMP_NUM_THREADS", None)


class Models:
    """Loads each model on first use. `preload_fallbacks` also compiles its shape-independent fallback then."""

    def __init__(self, settings: Settings, preload_fallbacks: bool = False) -> None:
        self.settings = settings
        self.backend = create_backend(settings.backend, settings.device, settings.full_precision, preload_fallbacks)
        self.derain_model = settings.derain_model
        if self.derain_model == "auto":
            self.derain_model = "streak-small" if self.backend.device == "cpu" or is_jetson() else "streak-base"
        self._cache: dict[tuple[str, str], Any] = {}
        self._lock = threading.RLock()
        log.info("running with %s", self.backend.description)

    def load_stages(self, stages: Iterable[str]) -> None:
        loaders = {"derain": self.get_derainer, "dehaze": self.get_dehazer, "detect": self.get_detector}
        for stage in stages:
            loaders[stage]()  # type: ignore[operator]

    def get_derainer(self, name: str | None = None) -> Derainer:
        name = name or self.derain_model
        return self._get_or_load("derain_model", name, lambda: Derainer(self.backend, read_weights(name, "derain")))

    def get_dehazer(self) -> Dehazer:
        name = self.settings.dehaze_model
        return self._get_or_load("dehaze_model", name, lambda: load_dehazer(self.backend, read_weights(name, "dehaze")))

    def get_detector(self) -> Detector:
        _import_ultralytics()
        name, classes = self.settings.detector_model, self.settings.classes
        return self._get_or_load("detector_model", name, lambda: load_detector(self.backend, name, classes))

    def get_gauge(self) -> WeatherGauge:
        name, derainer = self.settings.gate_model, self.get_derainer(RAIN_GAUGE_MODEL)
        return self._get_or_load(
            "gate_model", name, lambda: WeatherGauge(self.backend, derainer, read_weights(name, "gate"))
        )

    def get_view_gauge(self) -> ViewGauge:
        name = self.settings.view_model
        return self._get_or_load("view_model", name, lambda: ViewGauge(self.backend, read_weights(name, "view")))

    def _get_or_load(self, setting: str, name: str, load: Callable[[], T]) -> T:
        with self._lock:
            if (setting, name) not in self._cache:
                try:
                    self._cache[setting, name] = load()
                except InputError as error:
                    raise type(error)(f"{setting}: {error}") from None
            return self._cache[setting, name]
