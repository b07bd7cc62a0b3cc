"""Per-camera pipeline: restore a BGR frame and detect ships."""

import itertools
import math
from collections.abc import Iterator
from importlib import import_module
from typing import Any, NamedTuple

from usv_derain.core.errors import ConfigurationError, FrameError
from usv_derain.core.frames import Bgr, check_frame, get_size
from usv_derain.core.options import replace_options
from usv_derain.core.settings import MODEL_SETTINGS, Settings, parse_class_confidence
from usv_derain.inference.protocol import RunContext
from usv_derain.pipeline.camera_state import CameraState
from usv_derain.pipeline.deferred import DeferredImage
from usv_derain.pipeline.frame_sample import sample_frame
from usv_derain.pipeline.frame_stages import FrameStages, uses_gate
from usv_derain.pipeline.lazy_image import LazyImage
from usv_derain.pipeline.mask import HullMask
from usv_derain.pipeline.mask_file import read_visible_pixels
from usv_derain.pipeline.models import Models
from usv_derain.pipeline.result import Result
from usv_derain.pipeline.stage_timer import StageTimer
from usv_derain.pipeline.viewport import find_viewport

MIN_RESTORED_SIDE = 32


class SettingsSnapshot(NamedTuple):
    """Replaced as a whole, so that a frame never sees a partial update from another thread."""

    settings: Settings
    mask: HullMask | None


class Pipeline:
    """Takes a `Settings`, its fields as keywords, or both. Pass `models` to share them between cameras.

    With `allow_fallback=True`, a new frame size runs on a slower fallback while it compiles. With `False` the call
    blocks, and results are bit-reproducible. By default, fallbacks are allowed once a stream has changed size.
    `track_ids` yields the ids of new tracks, for cameras that must not share one. By default they count from 1.
    With `candidate_score`, the unreported detections down to that score are returned in `Result.candidates`.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        models: Models | None = None,
        allow_fallback: bool | None = None,
        track_ids: Iterator[int] | None = None,
        candidate_score: float | None = None,
        **changes: Any,
    ) -> None:
        settings = replace_options(settings or (models.settings if models else Settings()), **changes)
        self.models = models or Models(settings)
        self._allow_fallback, self._track_ids, self._candidate_score = allow_fallback, track_ids, candidate_score
        self._snapshot = SettingsSnapshot(settings, None)
        self.reset()
        self.configure()

    @property
    def settings(self) -> Settings:
        return self._snapshot.settings

    def reset(self) -> None:
        """Clear the tracks, the filters and the gate state."""
        self._state = CameraState(self._track_ids or itertools.count(1))

    def configure(self, **changes: Any) -> None:
        """Change settings between frames. An invalid value raises `InputError` and changes nothing."""
        self.apply_snapshot(self.prepare_snapshot(**changes))

    def apply_snapshot(self, snapshot: SettingsSnapshot) -> None:
        self._snapshot = snapshot

    def prepare_snapshot(self, **changes: Any) -> SettingsSnapshot:
        """Validate `changes` and load what they need. A `mask` among them is read again, since it may be edited."""
        settings = replace_options(self.settings, **changes)
        for name in MODEL_SETTINGS:
            if (requested := getattr(settings, name)) != (current := getattr(self.models.settings, name)):
                raise ConfigurationError(
                    f"{name} cannot be changed after the models are loaded "
                    f"(current: {current!r}, requested: {requested!r})"
                )
        mask = None if "mask" in changes else self._snapshot.mask
        if settings.mask and mask is None:
            mask = HullMask(read_visible_pixels(settings.mask), self.models.backend)
        self.models.load_stages(settings.stages)
        if "detect" in settings.stages and settings.class_confidence:
            class_names = self.models.get_detector().reported_classes
            for name in parse_class_confidence(settings.class_confidence).keys() - set(map(str.casefold, class_names)):
                raise ConfigurationError(f"class_confidence: {name} is not one of {', '.join(class_names)}")
        self.models.get_view_gauge()
        if uses_gate(settings):
            self.models.get_gauge()
        if settings.track and "detect" in settings.stages:
            import_module("usv_derain.tracking.tracker")  # a slow import, which must not delay the first frame
        return SettingsSnapshot(settings, mask)

    def __call__(self, bgr: Bgr, stamp_sec: float | None = None) -> Result:
        """Process a frame. With a stamp it continues the stream; without one it is processed independently."""
        result = self.begin(bgr, stamp_sec)
        _ = result.image
        return result

    def begin(self, bgr: Bgr, stamp_sec: float | None = None) -> Result:
        """Return as soon as the detections are known. Do not modify `bgr` before reading the result's `image`."""
        check_frame(bgr)
        if stamp_sec is not None and not math.isfinite(stamp_sec):
            raise FrameError(f"stamp_sec must be a finite number, not {stamp_sec}")
        (settings, mask), state, backend = self._snapshot, self._state, self.models.backend
        timer = StageTimer(RunContext(), state.logged_stages)
        with timer.measure_stage("look"):
            viewport = find_viewport(bgr, None if stamp_sec is None else state.viewport)
            if stamp_sec is not None:
                state.viewport = viewport
            rows, columns = viewport.get_slices()
            picture, mask = bgr[rows, columns], mask and mask.crop_to_viewport(viewport)
            stream = state.advance_stream(sample_frame(picture, mask), stamp_sec)
        timer.context.allow_fallback = state.has_changed_size if self._allow_fallback is None else self._allow_fallback
        is_tracked = settings.track and stamp_sec is not None
        stages = FrameStages(self.models, settings, mask, stream, timer, is_tracked, self._candidate_score)

        health = stages.check_health(*state.advance_health_monitor(stamp_sec))
        weather, blend_weights = stages.run_gate(not health.blind and min(get_size(picture)) >= MIN_RESTORED_SIDE)
        with timer.measure_stage("look"):
            raw = LazyImage(backend, backend.upload_array(picture))
        restoration, detections = stages.detect_objects(raw, stages.restore_image(raw, blend_weights, weather))
        applied, labeled, candidates = tuple(restoration.nan_flags), [], []
        if "dehaze" not in applied:
            stream.haze_filter.estimate = None
        if detections is not None:
            reported, track_ids = stages.track_objects(detections, state)
            labeled = stages.label_detections(reported, track_ids, (columns.start, rows.start))
            if self._candidate_score is not None:
                unreported = detections[~(detections.xyxy[:, None] == reported.xyxy).all(2).any(1)]
                candidates = stages.label_detections(unreported, [None] * len(unreported), (columns.start, rows.start))
        image = DeferredImage(bgr, viewport, restoration.image if applied else None, timer)
        return Result(
            image,
            weather,
            labeled,
            detections is not None,
            **vars(health),
            applied=applied,
            failures=timer.failures,
            timings_ms=timer.timings_ms,
            is_new_stream=stream.frames.previous is None,
            candidates=candidates,
        )
