"""Run a restoration network on a full-resolution frame, in tiles if it is large."""

from functools import partial

import numpy as np

from usv_derain.core.frames import get_size
from usv_derain.inference.graphs.restorer import make_restorer_spec
from usv_derain.inference.protocol import Backend, Buffer, RunContext
from usv_derain.networks.weights_file import Weights
from usv_derain.pipeline.tiling import restore_in_tiles


class FrameRestorer:
    def __init__(self, backend: Backend, weights: Weights) -> None:
        self.backend, self.reads_previous_frame = backend, weights.reads_previous_frame
        self._descriptor, self._runner = weights.descriptor, backend.load_graph(make_restorer_spec(weights))

    def restore_frame(self, context: RunContext, strength: float, *images: Buffer) -> tuple[Buffer, Buffer]:
        """Return the restored frame, and a small buffer that is finite only if the network's output was.

        `images` are the frame and the graph's other inputs of the same size.
        """
        descriptor, restore = self._descriptor, partial(self.run_graph, context, strength)
        if np.prod(get_size(images[0])) <= descriptor.tile_pixels:
            return restore(*images)
        return restore_in_tiles(self.backend, images, restore, descriptor.tile_pixels, descriptor.tile_margin)

    def run_graph(self, context: RunContext, strength: float, *images: Buffer) -> tuple[Buffer, Buffer]:
        strength_buffer = self.backend.upload_array(np.array([strength], np.float32))
        restored, residual_mean = self._runner(context, *images, strength_buffer)
        return restored, residual_mean
