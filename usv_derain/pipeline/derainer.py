"""Derainers, which may also read the previous frame."""

from dataclasses import dataclass

import numpy as np

from usv_derain.core.frames import get_size
from usv_derain.geometry.affine import Affine
from usv_derain.inference.protocol import Buffer, RunContext
from usv_derain.pipeline.frame_restorer import FrameRestorer


@dataclass
class FrameHistory:
    """One stream's raw grey frames on the backend. A frame that was not derained has none."""

    previous_gray: Buffer = None
    gray: Buffer = None


class Derainer(FrameRestorer):
    def derain_frame(
        self, context: RunContext, frame: Buffer, strength: float, history: FrameHistory, motion: Affine | None
    ) -> tuple[Buffer, Buffer]:
        """Without a previous frame or without `motion`, the difference is zero, which gives the one-frame network."""
        if not self.reads_previous_frame:
            return self.restore_frame(context, strength, frame)
        history.gray = aligned = self.backend.convert_to_gray(frame)
        if history.previous_gray is not None and motion is not None:
            aligned = self.backend.warp_image(history.previous_gray, np.linalg.inv(motion), get_size(frame))
        return self.restore_frame(context, strength, frame, history.gray, aligned)
