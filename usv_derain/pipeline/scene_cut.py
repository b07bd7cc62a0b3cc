"""Detect scene cuts in greyscale thumbnails."""

import cv2
import numpy as np

from usv_derain.core.frames import Bgr, compute_mean_difference

CUT_MIN_DIFFERENCE = 15
CUT_MAX_CORRELATION = 0.6
# A cut between similar scenes: the difference is this many times that of the preceding frames, and no detail matches.
SPIKE_RATIO, SPIKE_MIN_DIFFERENCE, SPIKE_MAX_CORRELATION = 4, 5, 0.5


def is_scene_cut(previous: Bgr, current: Bgr, expected_difference: float = np.inf) -> bool:
    """Roll, exposure changes and fog keep the low-frequency pattern correlated, whereas most cuts do not."""
    difference = compute_mean_difference(previous, current)
    if difference >= CUT_MIN_DIFFERENCE:
        first, second = (cv2.resize(gray, (12, 8), interpolation=cv2.INTER_AREA) for gray in (previous, current))
        if cv2.matchTemplate(first, second, cv2.TM_CCOEFF_NORMED)[0, 0] < CUT_MAX_CORRELATION:
            return True
    if difference < max(SPIKE_MIN_DIFFERENCE, SPIKE_RATIO * expected_difference):
        return False
    # Without horizontal edges, since the horizon would match in any two scenes.
    first, second = (extract_detail(gray, (9, 1)) for gray in (previous, current))
    # The margins allow for a jolt of an eighth of the frame.
    return bool(cv2.matchTemplate(first, second[8:-8, 12:-12], cv2.TM_CCOEFF_NORMED).max() < SPIKE_MAX_CORRELATION)


def extract_detail(gray: Bgr, kernel_size: tuple[int, int] = (9, 9)) -> Bgr:
    """Return a 96x64 band-pass of `gray`, which has little of its noise and none of its gradients."""
    small = cv2.resize(gray, (96, 64), interpolation=cv2.INTER_AREA).astype(np.float32)
    return small - cv2.blur(small, kernel_size)
