"""The classical baselines: CLAHE, and the dark channel prior (He, Sun and Tang, 2009) with guided filtering."""

from typing import Any

import cv2
import numpy as np

from usv_derain.core.frames import Bgr

PATCH_KERNEL = np.ones((15, 15), np.uint8)
HAZE_REMOVAL_FRACTION = 0.95
MIN_TRANSMISSION = 0.1
AIRLIGHT_PIXEL_FRACTION = 0.001
GUIDED_FILTER_SIZE = 61
GUIDED_FILTER_EPSILON = 1e-3


def dehaze_with_dark_channel(bgr: Bgr) -> Bgr:
    image = bgr.astype(np.float32) / 255
    dark_channel = cv2.erode(image.min(2), PATCH_KERNEL).ravel()
    haziest_pixels = image.reshape(-1, 3)[dark_channel >= np.quantile(dark_channel, 1 - AIRLIGHT_PIXEL_FRACTION)]
    airlight = haziest_pixels[haziest_pixels.sum(1).argmax()].clip(min=1 / 255)
    coarse_transmission = 1 - HAZE_REMOVAL_FRACTION * cv2.erode((image / airlight).min(2), PATCH_KERNEL)
    transmission = _apply_guided_filter(image.mean(2), coarse_transmission).clip(MIN_TRANSMISSION, 1)
    radiance = (image - airlight) / transmission[..., None] + airlight
    return (255 * radiance).round().clip(0, 255).astype(np.uint8)


def _apply_guided_filter(guide: Any, values: Any) -> Any:
    def box_filter(plane: Any) -> Any:
        return cv2.blur(plane, (GUIDED_FILTER_SIZE, GUIDED_FILTER_SIZE))

    guide_mean, values_mean = box_filter(guide), box_filter(values)
    covariance = box_filter(guide * values) - guide_mean * values_mean
    variance = box_filter(guide**2) - guide_mean**2
    slope = covariance / (variance + GUIDED_FILTER_EPSILON)
    intercept = values_mean - slope * guide_mean
    return box_filter(slope) * guide + box_filter(intercept)


def apply_clahe(bgr: Bgr) -> Bgr:
    """Equalise the lightness in 8x8 tiles with a clip limit of 2, the values in common use."""
    lab = cv2.cvtColor(bgr, cv2.COLOR_BGR2LAB)
    lab[..., 0] = cv2.createCLAHE(2.0, (8, 8)).apply(lab[..., 0])
    return cv2.cvtColor(lab, cv2.COLOR_LAB2BGR)
