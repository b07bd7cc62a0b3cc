"""The methods under comparison: each restores a frame, or not, and detects ships."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from usv_derain.core.frames import Bgr
from usv_derain.core.options import replace_options
from usv_derain.core.settings import MODEL_SETTINGS, Settings
from usv_derain.evaluation.classical import apply_clahe, dehaze_with_dark_channel
from usv_derain.networks.descriptors import DESCRIPTORS
from usv_derain.networks.weights_file import read_weights
from usv_derain.pipeline.detectors import is_ultralytics_model
from usv_derain.pipeline.models import Models
from usv_derain.pipeline.pipeline import Pipeline
from usv_derain.pipeline.result import Result

RAW, RESTORED = "raw", "restored"
# By the name in `--compare`: the method's name, and its function.
CLASSICAL_METHODS = {"dcp": ("dark channel prior", dehaze_with_dark_channel), "clahe": ("clahe", apply_clahe)}
# Average precision also needs the detections below the user's `confidence`.
MIN_CONFIDENCE = 0.01
# Takes a frame and its stamp in seconds. A `Method` and a `Pipeline` both have this signature.
MethodFunction = Callable[[Bgr, float | None], Result]


@dataclass(frozen=True)
class Method:
    pipeline: Pipeline
    # The name of the method that this one's verdict compares it with.
    baseline: str | None = RESTORED
    # Runs before the pipeline, and is reported as its dehaze stage.
    classical_dehazer: Callable[[Bgr], Bgr] | None = None

    def __call__(self, bgr: Bgr, stamp_sec: float | None) -> Result:
        if self.classical_dehazer is None:
            return self.pipeline(bgr, stamp_sec)
        start_sec = time.perf_counter()
        dehazed = self.classical_dehazer(bgr)
        elapsed_ms = 1e3 * (time.perf_counter() - start_sec)
        result = self.pipeline(dehazed, stamp_sec)
        result.timings_ms["dehaze"], result.applied = elapsed_ms, ("dehaze",)
        return result


def build_methods(
    settings: Settings, compared_names: Sequence[str], file_settings: Mapping[str, Settings] | None = None
) -> dict[str, Method]:
    """Build the raw and restored methods, then the compared ones. `file_settings` has those of parameter files."""
    raw_stages = tuple(stage for stage in settings.stages if stage == "detect")
    methods = {RAW: Method(build_pipeline(settings, stages=raw_stages), None)}
    methods[RESTORED] = Method(build_pipeline(settings), RAW)
    for name in compared_names:
        if file_settings and name in file_settings:
            methods[name] = Method(build_pipeline(file_settings[name]))
        elif name.lower() in CLASSICAL_METHODS:
            title, dehazer = CLASSICAL_METHODS[name.lower()]
            methods[title] = Method(build_pipeline(settings, stages=raw_stages), RESTORED, dehazer)
        else:
            methods |= _build_model_methods(settings, name)
    return methods


def build_pipeline(settings: Settings, **changes: Any) -> Pipeline:
    """Build a pipeline that reports what a node would, and also returns the weaker candidates."""
    settings = replace_options(settings, **changes)
    return Pipeline(settings, models=_get_models(settings), allow_fallback=False, candidate_score=MIN_CONFIDENCE)


def is_deployable(name: str, baseline: str | None) -> bool:
    """False for a detector alone, which is only a reference for the same detector after restoration."""
    return RESTORED in (name, baseline)


def list_reported_classes(pipeline: Pipeline) -> Sequence[str]:
    return pipeline.models.get_detector().reported_classes if "detect" in pipeline.settings.stages else ()


def read_detector_classes(settings: Settings) -> Sequence[str]:
    """Return all class names of `settings.detector_model` by class id, regardless of `settings.classes`."""
    if is_ultralytics_model(settings.detector_model):
        return _get_models(settings).get_detector().class_names
    return read_weights(settings.detector_model, "detect").class_names


def _build_model_methods(settings: Settings, name: str) -> dict[str, Method]:
    """Return the methods in which the model `name` replaces that of its stage."""
    stage = "detect" if is_ultralytics_model(name) else DESCRIPTORS[read_weights(name).architecture].stage
    stages = settings.stages if stage in ("gate", "view") else (*settings.stages, stage)
    if stage != "detect":
        return {name: Method(build_pipeline(settings, stages=stages, **{f"{stage}_model": name}))}
    # Thresholds that were chosen for one detector's classes do not apply to another's.
    settings = replace_options(settings, detector_model=name, class_confidence=())
    return {
        f"{name}, raw": Method(build_pipeline(settings, stages=("detect",)), RAW),
        f"{name}, restored": Method(build_pipeline(settings, stages=stages)),
    }


def _get_models(settings: Settings) -> Models:
    return _load_models(Settings(**{name: getattr(settings, name) for name in MODEL_SETTINGS}))


@cache
def _load_models(settings: Settings) -> Models:
    return Models(settings)
