"""Convert the published images and videos to training images. A label row is class, centre and size, as fractions."""

import io
from collections.abc import Iterator
from typing import Any

import av
import cv2
import numpy as np

from usv_derain.core.frames import Bgr
from usv_derain.geometry.boxes import Boxes
from usv_derain.training.crops import Rng

WEBCAM_CROP_WH = np.array([640, 384])


def limit_size(image: Any, long_side: int) -> Bgr:
    scale = min(1, long_side / max(image.shape))
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def extract_ship_views(rng: Rng, kind: str, image: Bgr, labels: Boxes) -> list[tuple[Bgr, Boxes]]:
    image_wh = np.array(image.shape[1::-1])
    if kind == "portrait":  # published stretched to a square
        return [(cv2.resize(image, (528, 352), interpolation=cv2.INTER_AREA), labels)]
    if kind == "equalised":  # published with black bars
        x, y, width, height = cv2.boundingRect((image.max(2) > 24).astype(np.uint8))
        return [_crop_with_labels(image, labels, np.array([x, y]), np.array([width, height]))]
    if kind == "webcam":
        crop_wh = np.minimum(WEBCAM_CROP_WH, image_wh)
        centers = labels[rng.integers(len(labels), size=2), 1:3] if len(labels) else rng.random((2, 2))
        origins = np.clip(centers * image_wh - rng.uniform(0.15, 0.85, (2, 2)) * crop_wh, 0, image_wh - crop_wh)
        return [_crop_with_labels(image, labels, origin, crop_wh) for origin in origins.astype(int)]
    long_side = 1024 if (labels[:, 3] < 0.12).any() else 800 if kind in ("seaships", "shore") else 640
    return [(limit_size(image, long_side), labels)]


def extract_rain_triples(video: bytes) -> Iterator[tuple[Bgr, Bgr, Bgr]]:
    """Yield a frame, its aligned previous frame, and the frame minus the streaks that its other neighbours lack."""
    with av.open(io.BytesIO(video), "r") as container:
        frames: Any = [limit_size(frame.to_ndarray(format="bgr24"), 960) for frame in container.decode(video=0)]
    # The manifest's long clip is stored rotated; its news clips have captions at the top and bottom.
    frames = [cv2.rotate(frame, cv2.ROTATE_90_CLOCKWISE) if len(frames) > 100 else frame[60:440] for frame in frames]
    grays = [cv2.GaussianBlur(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), (0, 0), 1.2) for frame in frames]
    flow: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    grid = np.indices(grays[0].shape)[::-1].transpose(1, 2, 0).astype(np.float32)

    def align_frame(index: int, other_index: int) -> Any:
        xs, ys = cv2.split(grid + cv2.GaussianBlur(flow.calc(grays[index], grays[other_index], None), (0, 0), 6))
        return cv2.remap(frames[other_index], xs, ys, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)

    for index in range(4, len(frames) - 3, max(len(frames) // 26, 2)):
        frame, neighbors = frames[index], [align_frame(index, index + offset) for offset in (-4, -3, -2, 1, 2, 3)]
        residual = (frame - np.median([frame, *neighbors], 0)).mean(2)
        # Only long, vertical residuals count as rain, so that ripples are kept.
        mask = cv2.dilate((cv2.blur(residual, (1, 11)) > 2.5).astype(np.float32), np.ones((7, 3)))
        target = frame - (cv2.GaussianBlur(mask, (0, 0), 0.8) * residual.clip(0))[..., None]
        yield frame, align_frame(index, index - 1), target.round().clip(0, 255).astype(np.uint8)


def _crop_with_labels(image: Bgr, labels: Boxes, origin: Any, crop_wh: Any) -> tuple[Bgr, Boxes]:
    image_wh, centers, sides = np.array(image.shape[1::-1]), labels[:, 1:3], labels[:, 3:]
    low, high = (np.clip((centers + sign * sides / 2) * image_wh - origin, 0, crop_wh) for sign in (-1, 1))
    is_visible = (high - low).prod(1) > 0.3 * (sides * image_wh).prod(1)
    crop = image[origin[1] : origin[1] + crop_wh[1], origin[0] : origin[0] + crop_wh[0]]
    return crop, np.hstack([labels[:, :1], (low + high) / 2 / crop_wh, (high - low) / crop_wh])[is_visible]
