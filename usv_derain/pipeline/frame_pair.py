"""A frame's samples, and its motion relative to the previous frame, which is estimated at most once."""

from dataclasses import dataclass
from functools import cached_property

from usv_derain.core.frames import Bgr
from usv_derain.geometry.affine import Affine
from usv_derain.pipeline.frame_sample import FrameSample, align_patches
from usv_derain.tracking.camera_motion import estimate_camera_motion

# After a longer interval the waves and the ships have moved too far for a frame difference to isolate rain.
MAX_DIFFERENCE_INTERVAL_SEC = 0.35


@dataclass
class FramePair:
    sample: FrameSample
    previous: FrameSample | None  # `None` on a stream's first frame
    elapsed_sec: float

    @cached_property
    def motion(self) -> Affine | None:
        """The transform from the previous frame's pixels to this one's, or `None` if it is unknown."""
        previous, sample = self.previous, self.sample
        if previous is None:
            return None
        return estimate_camera_motion(
            previous.motion_gray, sample.motion_gray, previous.gray, previous.corner_mask, sample.frame_size
        )

    def get_alignment(self) -> Affine | None:
        """Return `motion` if the previous frame is recent enough for a frame difference."""
        return self.motion if self.elapsed_sec <= MAX_DIFFERENCE_INTERVAL_SEC else None

    def align_previous_patches(self) -> Bgr | None:
        previous, alignment = self.previous, self.get_alignment()
        if previous is None or alignment is None or previous.patch_origins != self.sample.patch_origins:
            return None
        return align_patches(previous, self.sample, alignment)
