"""Measure the rain and haze levels of a frame."""

import math

import cv2
import numpy as np

from usv_derain.core.frames import Bgr
from usv_derain.inference.graphs.haze_gauge import make_haze_level_spec
from usv_derain.inference.protocol import Backend, RunContext
from usv_derain.networks.weights_file import Weights
from usv_derain.pipeline.frame_restorer import FrameRestorer
from usv_derain.pipeline.frame_sample import PATCH_COLUMNS, PATCH_ROWS, PATCH_SIDE, FrameSample
from usv_derain.pipeline.result import Weather

# The border of each patch is excluded, because the mosaic's seams resemble streaks.
PATCH_BORDER = 4
# Drop the highest-scoring patches: rigging causes local false positives, whereas rain is spatially uniform.
DROPPED_PATCH_COUNT = 3
# The derainer removes about this many grey levels from any fine texture, plus this fraction of a sharp edge.
NOISE_FLOOR = 2
EDGE_FRACTION = 0.2
# Streaks have low contrast in haze, and dehazing amplifies them by about 1 + HAZE_GAIN * haze.
HAZE_GAIN = 1.5
# The RMS streak amplitude, in grey levels, that maps to a rain level of 0.5. With two frames the derainer finds
# several times more real rain, and also a little of the moving waves.
ONE_FRAME_AMPLITUDE, TWO_FRAME_AMPLITUDE = 0.12, 0.25


class WeatherGauge:
    """Rain is measured as the derainer's residual on the patches, and haze by a classifier on the thumbnail."""

    def __init__(self, backend: Backend, derainer: FrameRestorer, haze_weights: Weights) -> None:
        self._backend, self._derainer = backend, derainer
        self._run_haze_graph = backend.load_graph(make_haze_level_spec(haze_weights))

    def measure_weather(self, context: RunContext, sample: FrameSample, previous_patches: Bgr | None) -> Weather:
        """`previous_patches` are the previous frame's grey patches, aligned to those of `sample`."""
        backend, gray = self._backend, cv2.cvtColor(sample.patches, cv2.COLOR_BGR2GRAY)
        images = sample.patches, gray[..., None], (gray if previous_patches is None else previous_patches)[..., None]
        (haze,), derained, residual_mean = backend.download_buffers(
            *self._run_haze_graph(context, backend.upload_array(sample.thumbnail)),
            *self._derainer.run_graph(context, 1, *map(backend.upload_array, images)),
        )
        haze = float(haze)
        if not (math.isfinite(haze) and np.isfinite(residual_mean).all()):
            raise FloatingPointError("the weather gauge produced NaN")
        residual = sample.patches[..., 1].astype(np.float32) - derained[..., 1]
        edges = cv2.morphologyEx(derained[..., 1], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        streaks = ((residual - EDGE_FRACTION * edges) * (1 + HAZE_GAIN * haze) - NOISE_FLOOR).clip(min=0)
        interior = slice(PATCH_BORDER, -PATCH_BORDER)
        patches = streaks.reshape(PATCH_ROWS, PATCH_SIDE, PATCH_COLUMNS, PATCH_SIDE)[:, interior, :, interior]
        amplitudes = np.sqrt(np.square(patches).mean((1, 3)))
        amplitude = float(np.sort(amplitudes, None)[:-DROPPED_PATCH_COUNT].mean())
        half_level_amplitude = ONE_FRAME_AMPLITUDE if previous_patches is None else TWO_FRAME_AMPLITUDE
        return Weather(amplitude / (amplitude + half_level_amplitude), haze)
