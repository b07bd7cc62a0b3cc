"""Dehazers behind one interface."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from usv_derain.inference.graphs.haze_maps import (
    FILTER_STATE_SHAPE,
    MAP_SIZE,
    make_apply_maps_spec,
    make_exposure_maps_spec,
    make_haze_maps_spec,
)
from usv_derain.inference.protocol import Backend, Buffer, RunContext
from usv_derain.inference.resizing import resize_by_halving
from usv_derain.networks.veil import VEIL_INPUT_SIZE
from usv_derain.networks.weights_file import Weights
from usv_derain.pipeline.frame_restorer import FrameRestorer
from usv_derain.pipeline.lazy_image import HazeMaps, LazyImage
from usv_derain.pipeline.mask import HullMask

# VeilNet's gain stays near or below 1 in featureless fog, where a faint ship needs it most. The gain's lower bound
# is 1 plus this value times the haze level.
MIN_GAIN_PER_HAZE_LEVEL = 0.6


@dataclass
class HazeFilterState:
    """One camera's filtered haze estimate, and its weight relative to the current frame's estimate."""

    estimate: Buffer = None
    decay: float = 0


@dataclass(frozen=True)
class DehazeControls:
    strength: float = 1
    keep_exposure: float = 0
    haze_level: float = 0  # 0 if the gate does not measure it


class Dehazer(Protocol):
    def dehaze_frame(
        self,
        context: RunContext,
        frame: Buffer,
        controls: DehazeControls,
        mask: HullMask | None,
        haze_filter: HazeFilterState,
    ) -> tuple[LazyImage, Buffer]:
        """Return the dehazed image, and a small buffer that is finite only if the network's output was."""


class FrameDehazer:
    """Runs a network on the full-resolution frame."""

    def __init__(self, backend: Backend, weights: Weights) -> None:
        self._backend, self._restorer = backend, FrameRestorer(backend, weights)
        self._run_exposure_graph = backend.load_graph(make_exposure_maps_spec())
        self._run_output_graph = backend.load_graph(make_apply_maps_spec(has_compression=True))

    def dehaze_frame(
        self,
        context: RunContext,
        frame: Buffer,
        controls: DehazeControls,
        mask: HullMask | None,
        haze_filter: HazeFilterState,
    ) -> tuple[LazyImage, Buffer]:
        backend = self._backend
        dehazed, nan_flag = self._restorer.restore_frame(context, controls.strength, frame)
        if not controls.keep_exposure:
            return LazyImage(backend, dehazed), nan_flag
        thumbnails = (resize_by_halving(backend.resize_image, image, MAP_SIZE) for image in (frame, dehazed))
        keep_exposure = backend.upload_array(np.array([controls.keep_exposure], np.float32))
        maps = self._run_exposure_graph(context, *thumbnails, keep_exposure)
        return LazyImage(backend, dehazed, None, HazeMaps(maps, self._run_output_graph)), nan_flag


class HazeMapDehazer:
    """Predicts maps from a thumbnail, and leaves their application to `LazyImage`."""

    def __init__(self, backend: Backend, weights: Weights) -> None:
        self._backend = backend
        self._run_maps_graph = backend.load_graph(make_haze_maps_spec(weights))
        self._run_apply_graph = backend.load_graph(make_apply_maps_spec(has_compression=False))
        self._run_output_graph = backend.load_graph(make_apply_maps_spec(has_compression=True))
        self._all_visible = backend.upload_array(np.ones(MAP_SIZE, np.float32))
        self._zero_estimate = backend.upload_array(np.zeros(FILTER_STATE_SHAPE, np.float32))

    def dehaze_frame(
        self,
        context: RunContext,
        frame: Buffer,
        controls: DehazeControls,
        mask: HullMask | None,
        haze_filter: HazeFilterState,
    ) -> tuple[LazyImage, Buffer]:
        backend, visible = self._backend, self._all_visible
        thumbnail = resize_by_halving(backend.resize_image, frame, VEIL_INPUT_SIZE, antialias=True)
        if mask:
            thumbnail, visible = mask.inpaint_hull(thumbnail), backend.upload_array(mask.get_visibility(MAP_SIZE))
        is_first_frame = haze_filter.estimate is None
        previous, decay = (self._zero_estimate, 0) if is_first_frame else (haze_filter.estimate, haze_filter.decay)
        min_gain = 1 + MIN_GAIN_PER_HAZE_LEVEL * controls.haze_level
        values = backend.upload_array(
            np.array([decay, controls.strength, min_gain, controls.keep_exposure], np.float32)
        )
        *maps, haze_filter.estimate = self._run_maps_graph(context, thumbnail, visible, previous, values)
        detector_maps, output_maps = (
            HazeMaps(maps[:2], self._run_apply_graph),
            HazeMaps(maps[2:], self._run_output_graph),
        )
        return LazyImage(backend, frame, detector_maps, output_maps), haze_filter.estimate


def load_dehazer(backend: Backend, weights: Weights) -> Dehazer:
    predicts_maps = weights.descriptor.graph_kind == "haze_maps"
    return HazeMapDehazer(backend, weights) if predicts_maps else FrameDehazer(backend, weights)
