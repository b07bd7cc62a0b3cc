"""Detection overlays and side-by-side comparisons."""

from collections.abc import Sequence

import cv2
import numpy as np

from usv_derain.core.frames import Bgr, fit_size, get_size
from usv_derain.geometry.detections import Detection

BOX_COLOR = (0, 200, 255)


def downscale_image(bgr: Bgr, long_side: int) -> Bgr:
    """Return a copy whose longer side is at most `long_side`."""
    size = fit_size(get_size(bgr), min(long_side, max(get_size(bgr))))
    return cv2.resize(bgr, size[::-1], interpolation=cv2.INTER_AREA)


def draw_detections(bgr: Bgr, detections: Sequence[Detection], long_side: int | None = None) -> Bgr:
    canvas = downscale_image(bgr, long_side) if long_side else bgr.copy()
    scale, thickness = canvas.shape[1] / bgr.shape[1], 1 + canvas.shape[1] // 900
    for detection in detections:
        x1, y1, x2, y2 = (round(value * scale) for value in detection.box)
        cv2.rectangle(canvas, (x1, y1), (x2, y2), BOX_COLOR, thickness)
        track_text = "" if detection.track_id is None else f" #{detection.track_id}"
        text, origin = f"{detection.label}{track_text} {detection.score:.2f}", (x1, max(y1 - 4, 12))
        cv2.putText(canvas, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.3 + 0.1 * thickness, BOX_COLOR, 1, cv2.LINE_AA)
    return canvas


def draw_comparison(raw: Bgr, restored: Bgr, detections: Sequence[Detection], long_side: int) -> Bgr:
    return np.hstack([downscale_image(raw, long_side), draw_detections(restored, detections, long_side)])
