"""Rain and haze removal and ship detection for unmanned surface vessels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from usv_derain.core import offline  # noqa: F401  (must be imported before Ultralytics and OpenVINO)
from usv_derain.core.errors import ConfigurationError, FrameError, InputError, RecordingError, WeightsError

if TYPE_CHECKING:
    from usv_derain.core.settings import Settings
    from usv_derain.geometry.detections import Detection
    from usv_derain.pipeline.models import Models
    from usv_derain.pipeline.pipeline import Pipeline
    from usv_derain.pipeline.result import Result, Weather

__version__ = "0.1.0"
__all__ = [
    "ConfigurationError",
    "Detection",
    "FrameError",
    "InputError",
    "Models",
    "Pipeline",
    "RecordingError",
    "Result",
    "Settings",
    "Weather",
    "WeightsError",
]

# Imported on first use, so that `--help` does not import torch.
_LAZY_EXPORTS = {
    "Detection": "geometry.detections",
    "Models": "pipeline.models",
    "Pipeline": "pipeline.pipeline",
    "Result": "pipeline.result",
    "Settings": "core.settings",
    "Weather": "pipeline.result",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"usv_derain.{_LAZY_EXPORTS[name]}"), name)
