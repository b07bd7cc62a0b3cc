"""Decide from each frame and the stream's history whether a camera is blind, degraded or neither."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from usv_derain.core.frames import Bgr, compute_mean_difference
from usv_derain.pipeline.frame_sample import PATCH_COLUMNS, PATCH_ROWS, PATCH_SIDE, FrameSample
from usv_derain.pipeline.result import BlindReason, DegradedReason, Health
from usv_derain.pipeline.scene_cut import CUT_MIN_DIFFERENCE, extract_detail, is_scene_cut
from usv_derain.pipeline.view_gauge import MAX_DARK_LEVEL, ViewMeasurement

MEASUREMENT_PERIOD_SEC = 0.25
FROZEN_TIMEOUT_SEC, FROZEN_MIN_REPEATS = 1.0, 3
# A frame whose grey levels all lie within this range is blank, whatever the view gauge says.
MAX_FLAT_RANGE = 2
# A bright frame with more noise is a dark scene at a high sensor gain.
MAX_DAYLIGHT_NOISE = 1.5
# The probability of being blind that one frame must reach, the one that suffices if the view has also changed, and the
# one below which a frame becomes the reference for that change.
BLIND_PROBABILITY, SUSPECT_PROBABILITY, USABLE_PROBABILITY = 0.75, 0.3, 0.1
MIN_SHAPE_AMPLITUDE, MIN_SHAPE_TO_NOISE = 0.6, 5
# Drops stay where they are, whereas the clouds and foam that resemble them move.
DROPS_TIME_CONSTANT_SEC = 0.6
MIN_CELL_SHARE = 0.1
# Recall has fallen by a quarter to a half at these values (benchmarks/visibility.py).
MIN_DARK_CONTRAST, MIN_BRIGHT_CONTRAST, MIN_CONTRAST_TO_NOISE = 25, 10, 25
MIN_BRIGHTNESS = 16
MAX_COVER_SHARE, MAX_DROP_SHARE = 0.3, 0.25
# A degraded view recovers only this far beyond those values.
HYSTERESIS_RATIO = 1.15
BLIND_REASONS: dict[str, BlindReason] = {"misted": "misted", "covered": "covered", "no signal": "no signal"}


class HealthMonitor:
    """It outlives a scene cut and a jump in time, since both accompany the faults that it looks for."""

    def __init__(self) -> None:
        self._previous: FrameSample | None = None
        self._repeat_count, self._repeated_sec = 0, 0.0
        self._health = Health()
        self._measured_gray: Bgr | None = None
        self._measurement_age_sec = 0.0
        self._usable_gray: Bgr | None = None  # the last view that was clearly usable
        self._drops: NDArray[Any] | None = None

    def assess_frame(
        self, sample: FrameSample, elapsed_sec: float, measure_view: Callable[[], ViewMeasurement | None]
    ) -> Health:
        """`measure_view` is called a few times a second, and at once after a large change. It may return None."""
        is_repeat = self._previous is not None and _is_repeat(self._previous, sample)
        self._repeat_count = (self._repeat_count + 1) * is_repeat
        self._repeated_sec = (self._repeated_sec + elapsed_sec) * is_repeat
        self._previous, gray = sample, sample.gray
        self._measurement_age_sec += elapsed_sec
        if self._measurement_age_sec >= MEASUREMENT_PERIOD_SEC or self._has_changed(gray):
            view = measure_view()
            self._health = self._classify_view(view, sample) if view else Health()
            self._measured_gray, self._measurement_age_sec = gray if view else None, 0
        blind = self._health.blind or (_name_blank_view(float(gray[0, 0])) if np.ptp(gray) <= MAX_FLAT_RANGE else None)
        if self._repeat_count >= FROZEN_MIN_REPEATS and self._repeated_sec >= FROZEN_TIMEOUT_SEC - 1e-6:
            blind = blind or "frozen"
        return Health(blind, None if blind else self._health.degraded, self._health.lens_obscured)

    def _has_changed(self, gray: Bgr) -> bool:
        previous = self._measured_gray
        return previous is None or compute_mean_difference(previous, gray) > min(
            CUT_MIN_DIFFERENCE, 2 + gray.mean() / 4
        )

    def _classify_view(self, view: ViewMeasurement, sample: FrameSample) -> Health:
        causes, gray = dict(view.probabilities), sample.gray
        blind_probability, cause = 1 - causes.pop("usable"), max(causes, key=causes.__getitem__)
        if blind_probability < USABLE_PROBABILITY:
            self._usable_gray = gray
        is_suspect = blind_probability >= SUSPECT_PROBABILITY and not (cause == "blank" and _is_dim_scene(view, sample))
        if is_suspect and (blind_probability >= BLIND_PROBABILITY or self._has_lost_view(gray)):
            self._drops = None
            return Health(BLIND_REASONS.get(cause) or _name_blank_view(view.brightness), None, float(cause == "misted"))
        decay = math.exp(-self._measurement_age_sec / DROPS_TIME_CONSTANT_SEC)
        self._drops = view.drops if self._drops is None else decay * self._drops + (1 - decay) * view.drops
        drop_share = float((self._drops * (self._drops > MIN_CELL_SHARE) * view.cell_weights).sum())
        return Health(None, self._find_degradation(view, drop_share), drop_share)

    def _has_lost_view(self, gray: Bgr) -> bool:
        """Return whether `gray` shows another scene than the last usable view, or half of its detail."""
        usable = self._usable_gray
        if usable is None:
            return False
        return (
            is_scene_cut(usable, gray) or np.abs(extract_detail(gray)).sum() < np.abs(extract_detail(usable)).sum() / 2
        )

    def _find_degradation(self, view: ViewMeasurement, drop_share: float) -> DegradedReason | None:
        margin = HYSTERESIS_RATIO if self._health.degraded else 1
        if (view.cover * view.cell_weights).sum() * margin > MAX_COVER_SHARE:
            return "partly covered"
        if drop_share * margin > MAX_DROP_SHARE:
            return "wet or dirty lens"
        is_dark = view.brightness < MAX_DARK_LEVEL
        min_contrast = max(MIN_DARK_CONTRAST if is_dark else MIN_BRIGHT_CONTRAST, MIN_CONTRAST_TO_NOISE * view.noise)
        if view.contrast < margin * min_contrast or view.brightness < margin * MIN_BRIGHTNESS:
            return "low light" if is_dark or view.noise > MAX_DAYLIGHT_NOISE else "dense fog"
        return None


def _is_dim_scene(view: ViewMeasurement, sample: FrameSample) -> bool:
    """Return whether a dark frame has large shapes that its noise cannot explain, unlike a lens cap."""
    if view.brightness >= MAX_DARK_LEVEL:
        return False
    margin = len(sample.motion_gray) // 9  # the rows of a burnt-in timestamp
    gray = sample.motion_gray[margin:-margin]
    gray = np.minimum(gray, np.quantile(gray[::2, ::2], 0.99), dtype=np.float32)  # without hot pixels
    fine, coarse = (cv2.resize(gray, size, interpolation=cv2.INTER_AREA) for size in ((96, 64), (24, 16)))
    # A coarse cell averages 16 fine ones. The median absolute difference of two samples is 0.95 sigma.
    coarse_noise = np.median(np.abs(np.diff(fine))) / 0.95 / 4
    shapes = (coarse - cv2.blur(coarse, (5, 5)))[2:-2, 2:-2]
    amplitude = np.quantile(np.abs(shapes - np.median(shapes)), 0.98)  # the median is the curvature of vignetting
    return bool(amplitude > max(MIN_SHAPE_AMPLITUDE, MIN_SHAPE_TO_NOISE * coarse_noise))


def _name_blank_view(brightness: float) -> BlindReason:
    return "dark" if brightness < MAX_DARK_LEVEL else "washed out"


def _is_repeat(previous: FrameSample, sample: FrameSample) -> bool:
    """Return whether the frames are equal, except for a burnt-in clock near the top or the bottom."""
    margin = len(sample.motion_gray) // 8
    rows = slice(margin, len(sample.motion_gray) - margin)
    if not np.array_equal(previous.motion_gray[rows], sample.motion_gray[rows]):
        return False
    is_changed = (previous.patches != sample.patches).reshape(PATCH_ROWS, PATCH_SIDE, PATCH_COLUMNS, -1).any((1, 3))
    return bool(is_changed.mean() <= 0.25)
