"""Measure how much one frame shows: what hides the view, and the light, contrast and noise of the rest."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from usv_derain.core.frames import Bgr
from usv_derain.inference.graphs.view_gauge import make_view_spec
from usv_derain.inference.protocol import Backend, RunContext
from usv_derain.inference.resizing import resize_on_host
from usv_derain.networks.view import VIEW_CLASSES, VIEW_INPUT_SIZE, VIEW_MAP_SIZE
from usv_derain.networks.weights_file import Weights
from usv_derain.pipeline.frame_sample import FrameSample
from usv_derain.pipeline.mask import HullMask

# Burnt-in text lies within this many rows of the thumbnail's top or bottom.
OVERLAY_ROWS = 20
MAX_DARK_LEVEL = 70
NEIGHBOR_KERNEL = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
CONTRAST_QUANTILE = 0.998
SECOND_DERIVATIVE = np.array([1, -2, 1], np.float32)
# The responses of the two filters to an edge of height 1, and to noise of sigma 1.
EDGE_RESPONSE, NOISE_RESPONSE = 0.36, 4.8


@dataclass(frozen=True)
class ViewMeasurement:
    probabilities: dict[str, float]  # by `VIEW_CLASSES`
    cover: NDArray[Any]  # each cell's share of cover
    drops: NDArray[Any]  # and of drops or dirt
    cell_weights: NDArray[Any]  # each cell's share of the unmasked view
    # In grey levels of the thumbnail: the median, the height of the strongest edges, and the sigma of the noise.
    brightness: float
    contrast: float
    noise: float


class ViewGauge:
    def __init__(self, backend: Backend, weights: Weights) -> None:
        self._backend, self._run_graph = backend, backend.load_graph(make_view_spec(weights))

    def measure_view(self, context: RunContext, sample: FrameSample, mask: HullMask | None) -> ViewMeasurement:
        backend, reduced = self._backend, sample.reduced
        if sample.gray.mean() < MAX_DARK_LEVEL:
            # A hot pixel would pass for a light. It exceeds its neighbours by at most one native pixel's share.
            max_excess = math.ceil(255 * (len(reduced) / sample.frame_size[0]) ** 2)
            reduced = reduced - np.minimum(cv2.subtract(reduced, cv2.dilate(reduced, NEIGHBOR_KERNEL)), max_excess)
        thumbnail = resize_on_host(reduced, VIEW_INPUT_SIZE)
        thumbnail = mask.inpaint_hull_on_host(thumbnail) if mask else thumbnail
        outputs = self._run_graph(context, backend.upload_array(thumbnail))
        statistics = _measure_statistics(cv2.cvtColor(thumbnail[OVERLAY_ROWS:-OVERLAY_ROWS], cv2.COLOR_BGR2GRAY))
        probabilities, (cover, drops) = backend.download_buffers(*outputs)
        if not np.isfinite(probabilities).all():
            raise FloatingPointError("the view gauge produced NaN")
        visibility = mask.get_visibility(VIEW_MAP_SIZE) if mask else np.ones(VIEW_MAP_SIZE)
        by_class = dict(zip(VIEW_CLASSES, probabilities.tolist(), strict=True))
        return ViewMeasurement(by_class, cover, drops, visibility / visibility.sum(), *statistics)


def _measure_statistics(gray: Bgr) -> tuple[float, float, float]:
    levels: Any = gray.astype(np.float32)
    edges = np.abs(cv2.blur(levels, (3, 3)) - cv2.blur(levels, (11, 11)))
    # The second derivative along both axes cancels edges, and the smoothest blocks have no texture but the noise.
    residual = np.abs(cv2.sepFilter2D(levels, -1, SECOND_DERIVATIVE, SECOND_DERIVATIVE))
    noise = np.quantile(cv2.resize(residual, (18, 8), interpolation=cv2.INTER_AREA), 0.15) / NOISE_RESPONSE
    return (
        float(np.median(gray[::4, ::4])),
        float(np.quantile(edges[::2, ::2], CONTRAST_QUANTILE) / EDGE_RESPONSE),
        float(noise),
    )
