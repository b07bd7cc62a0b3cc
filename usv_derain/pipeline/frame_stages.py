"""The stages of the pipeline, applied to one frame."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from usv_derain.core.settings import Settings
from usv_derain.geometry.detections import Detection, Detections
from usv_derain.inference.protocol import Buffer
from usv_derain.pipeline.camera_health import HealthMonitor
from usv_derain.pipeline.camera_state import CameraState, StreamState
from usv_derain.pipeline.cut_edges import find_cut_edges
from usv_derain.pipeline.deferred import NO_WEATHER, DeferredWeather
from usv_derain.pipeline.dehazers import DehazeControls
from usv_derain.pipeline.detection import DetectorPasses, plan_tiles
from usv_derain.pipeline.horizon_band import MIN_MAGNIFICATION, Segment
from usv_derain.pipeline.lazy_image import LazyImage
from usv_derain.pipeline.mask import HullMask
from usv_derain.pipeline.models import Models
from usv_derain.pipeline.result import Health, Weather
from usv_derain.pipeline.stage_timer import StageTimer
from usv_derain.pipeline.view_gauge import ViewMeasurement

RESTORATION_STAGES = ("derain", "dehaze")
# A detection with this fraction of `confidence` can continue a track.
WEAK_SCORE_RATIO = 0.1
# A smaller frame looks misted once it is enlarged for the view gauge.
MIN_VIEW_SIDE = 64


@dataclass(frozen=True)
class Restoration:
    image: LazyImage
    # For each applied stage, a buffer on the backend that is finite only if the stage's output was.
    nan_flags: dict[str, Buffer] = field(default_factory=dict)


def uses_gate(settings: Settings) -> bool:
    return settings.gate and any(stage in settings.stages for stage in RESTORATION_STAGES)


@dataclass(frozen=True)
class FrameStages:
    models: Models
    settings: Settings
    mask: HullMask | None
    stream: StreamState
    timer: StageTimer
    is_tracked: bool
    candidate_score: float | None

    @cached_property
    def _thresholds(self) -> NDArray[Any]:
        return np.array(self.settings.get_thresholds(self.models.get_detector().class_names))

    @cached_property
    def _min_score(self) -> float:
        """The lowest score that can be reported."""
        return float(self._thresholds.min()) * (WEAK_SCORE_RATIO if self.is_tracked else 1)

    @property
    def _candidate_cutoff(self) -> float:
        """Scores below this exist only because of `candidate_score`, so they must not affect the stream."""
        return 0 if self.candidate_score is None else self._min_score

    def check_health(self, monitor: HealthMonitor, elapsed_sec: float) -> Health:
        return monitor.assess_frame(self.stream.frames.sample, elapsed_sec, self._measure_view)

    def run_gate(self, is_restorable: bool) -> tuple[Weather | DeferredWeather, dict[str, float]]:
        """Return the weather and the blend weight of each restoration stage that may run."""
        if not is_restorable:
            self.stream.reset_gates()
            self.stream.discard_measurement()
            return NO_WEATHER, {}
        measurement = self.stream.get_measurement(self.models)
        if not uses_gate(self.settings):
            self.stream.reset_gates()
            return DeferredWeather(measurement, self.timer), dict.fromkeys(RESTORATION_STAGES, 1.0)
        with self.timer.run_optional_stage("gate"):
            return self.stream.update_gates(measurement.get_weather(self.timer.context), self.settings)
        return NO_WEATHER, {}

    def restore_image(
        self, raw: LazyImage, blend_weights: dict[str, float], weather: Weather | DeferredWeather
    ) -> Restoration:
        settings, stream, context, image = self.settings, self.stream, self.timer.context, raw
        nan_flags: dict[str, Buffer] = {}
        weights = {stage: blend_weights.get(stage, 0) * (stage in settings.stages) for stage in RESTORATION_STAGES}
        if strength := weights["derain"] * settings.derain_strength:
            with self.timer.run_optional_stage("derain"):
                alignment = None if stream.history.previous_gray is None else stream.frames.get_alignment()
                pixels, nan_flags["derain"] = self.models.get_derainer().derain_frame(
                    context, raw.pixels, strength, stream.history, alignment
                )
                image = LazyImage(raw.backend, pixels)
        if strength := weights["dehaze"] * settings.dehaze_strength:
            with self.timer.run_optional_stage("dehaze"):
                haze_level = weather.haze if isinstance(weather, Weather) else 0
                controls = DehazeControls(strength, settings.keep_exposure, haze_level)
                image, nan_flags["dehaze"] = self.models.get_dehazer().dehaze_frame(
                    context, image.pixels, controls, self.mask, stream.haze_filter
                )
        return Restoration(raw) if self.timer.failures else Restoration(image, nan_flags)

    def detect_objects(self, raw: LazyImage, restoration: Restoration) -> tuple[Restoration, Detections | None]:
        """Run the detector, if it is enabled, and download its outputs together with the restorers' NaN flags.

        If a flag is set, repeat on `raw`. Return the restoration that was used.
        """
        is_enabled = "detect" in self.settings.stages
        with self.timer.measure_stage("detect" if is_enabled else "render"):
            segments = self._select_segments() if is_enabled else []
            while True:
                passes = self._run_detector(raw, restoration.image, segments) if is_enabled else []
                outputs = [output for each in passes for output in each.outputs]
                arrays = iter(self.models.backend.download_buffers(*restoration.nan_flags.values(), *outputs))
                failed_stages = [stage for stage in restoration.nan_flags if not np.isfinite(next(arrays)).all()]
                if not failed_stages:
                    return restoration, self._decode_passes(passes, arrays) if passes else None
                for stage in failed_stages:
                    self.timer.record_failure(stage, FloatingPointError("the network produced NaN"))
                restoration = Restoration(raw)

    def track_objects(self, detections: Detections, camera: CameraState) -> tuple[Detections, list[int | None]]:
        """Return the detections to report, and their track ids."""
        stream, detections = self.stream, detections[detections.scores >= self._candidate_cutoff]
        if self.is_tracked:
            from usv_derain.tracking.tracker import Tracker

            with self.timer.run_optional_stage("track"):
                frame_size = stream.frames.sample.frame_size
                tracker = stream.tracker = stream.tracker or Tracker(frame_size, camera.track_ids)
                motion = stream.frames.motion if tracker.has_tracks() else None
                return tracker.update_tracks(detections, self._thresholds, motion, stream.frames.elapsed_sec)
        reported = detections[detections.scores >= self._thresholds[detections.class_ids]]
        return reported, [None] * len(reported)

    def label_detections(
        self, detections: Detections, track_ids: list[int | None], offset_xy: tuple[int, int]
    ) -> list[Detection]:
        """`offset_xy` is the picture's position in the frame."""
        class_names, boxes = self.models.get_detector().class_names, detections.translate_boxes(offset_xy).xyxy
        cut_edges = find_cut_edges(detections.xyxy, self.stream.frames.sample.frame_size, self.mask)
        rows = zip(boxes.tolist(), detections.scores.tolist(), detections.class_ids, track_ids, cut_edges, strict=True)
        return [
            Detection(tuple(box), score, class_names[class_id], track_id, edges)
            for box, score, class_id, track_id, edges in rows
        ]

    def _measure_view(self) -> ViewMeasurement | None:
        sample = self.stream.frames.sample
        if min(sample.frame_size) >= MIN_VIEW_SIDE:
            with self.timer.run_optional_stage("view"):
                return self.models.get_view_gauge().measure_view(self.timer.context, sample, self.mask)
        return None

    def _select_segments(self) -> list[Segment]:
        settings, frames = self.settings, self.stream.frames
        magnification = max(frames.sample.frame_size) / settings.get_whole_frame_size()
        if settings.tiles and magnification > 1:
            return plan_tiles(frames.sample.frame_size)
        if settings.detector_size == "auto" and magnification >= MIN_MAGNIFICATION:
            return self.stream.horizon_band.select_segments(frames.sample.thumbnail, frames.elapsed_sec)
        return []

    def _run_detector(self, raw: LazyImage, restored: LazyImage, segments: list[Segment]) -> list[DetectorPasses]:
        settings, context, detector = self.settings, self.timer.context, self.models.get_detector()
        inputs = {"raw": [raw], "restored": [restored], "both": [raw] if restored is raw else [restored, raw]}
        min_score = min(self._min_score, 1 if self.candidate_score is None else self.candidate_score)
        return [
            DetectorPasses(context, detector, image, settings.get_whole_frame_size(), segments, min_score, self.mask)
            for image in inputs[settings.detect_on]
        ]

    def _decode_passes(self, passes: list[DetectorPasses], arrays: Iterator[NDArray[Any]]) -> Detections:
        parts = []
        for each in passes:
            detections, dependent_scores = each.decode_outputs(arrays)
            parts.append(detections)
            if not self.settings.tiles:
                scores = {index: score for index, score in dependent_scores.items() if score >= self._candidate_cutoff}
                self.stream.horizon_band.follow_objects(scores, self._thresholds.min())
        return Detections.concatenate(parts).suppress_overlaps() if len(parts) > 1 else parts[0]
