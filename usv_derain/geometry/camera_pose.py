"""Locate a camera above the sea, from TF or from its settings."""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from usv_derain.core.errors import ConfigurationError
from usv_derain.core.settings import Settings
from usv_derain.geometry.transforms import Pose, TransformBuffer, invert_pose, make_pose

OPTICAL_TO_BODY = make_pose((0, 0, 0, -0.5, 0.5, -0.5, 0.5))
# A frame whose z axis is this close to the vertical cannot be optical, so it is taken as x forward.
MIN_BODY_FRAME_COSINE = 0.85
MIN_HEIGHT_M = 0.1
# Of a vessel that is assumed to be level.
UNMEASURED_ATTITUDE_SIGMA = math.radians(3)


@dataclass(frozen=True)
class CameraPose:
    """In the fixed frame, whose z axis is up."""

    fixed_frame: str
    rotation: NDArray[Any]  # from the optical frame
    position: NDArray[Any]
    height_m: float  # above the sea
    vessel_position: NDArray[Any]
    to_target: Pose
    is_target_on_vessel: bool
    has_odometry: bool  # otherwise the fixed frame is the vessel's own
    has_measured_attitude: bool
    attitude_sigma: float  # of roll and pitch, in radians

    def correct_attitude(self, up: NDArray[Any], sigma: float) -> "CameraPose":
        """Tilt the camera, and a target frame that moves with it, until the optical frame's vertical is `up`."""
        x, y, z = (self.rotation @ up).tolist()
        correction, tilt = np.eye(4), math.hypot(x, y)
        correction[:3, :3] = cv2.Rodrigues(np.array([y, -x, 0]) * math.atan2(tilt, z) / max(tilt, 1e-12))[0].T
        correction[:3, 3] = self.position - correction[:3, :3] @ self.position
        to_target = self.to_target @ correction if self.is_target_on_vessel else self.to_target
        return replace(self, rotation=correction[:3, :3].T @ self.rotation, to_target=to_target, attitude_sigma=sigma)


def locate_camera(
    transforms: TransformBuffer, camera_frame: str, stamp_ns: int, settings: Settings, tolerance_ns: int = 0
) -> CameraPose:
    """Raise `MissingTransformError` if TF lacks a link, and `ConfigurationError` if the camera is not above the sea."""

    def lookup_transform(target: str, source: str) -> Pose:
        return transforms.lookup_transform(target, source, stamp_ns, tolerance_ns)

    target_chain = transforms.list_ancestors(settings.target_frame)
    is_in_tree = transforms.list_ancestors(camera_frame)[-1] == target_chain[-1]
    if is_in_tree or not settings.camera_height_m:
        vessel_frame = _find_vessel_frame(transforms, camera_frame) if is_in_tree else settings.target_frame
        mounting = lookup_transform(vessel_frame, camera_frame)
        mounting = mounting @ OPTICAL_TO_BODY if mounting[2, 2] > MIN_BODY_FRAME_COSINE else mounting
    else:
        vessel_frame, half_yaw = settings.target_frame, math.radians(settings.camera_yaw_deg) / 2
        height_m = settings.camera_height_m + settings.waterline_height_m
        mounting = make_pose((0, 0, height_m, 0, 0, math.sin(half_yaw), math.cos(half_yaw))) @ OPTICAL_TO_BODY
    fixed_frame = settings.fixed_frame or _find_fixed_frame(transforms.list_ancestors(vessel_frame))
    vessel = lookup_transform(fixed_frame, vessel_frame)
    camera = vessel @ mounting
    # The sea follows the vessel, since the altitude of odometry drifts by more than a camera's height.
    height_m = settings.camera_height_m or camera[2, 3] - vessel[2, 3] - settings.waterline_height_m
    if height_m < MIN_HEIGHT_M:
        raise ConfigurationError(
            f"{camera_frame} is {height_m:.2f} m above the sea; set waterline_height_m or camera_height_m"
        )
    # Planar odometry has exactly no roll and no pitch.
    has_measured_attitude = is_in_tree and bool(abs(vessel[2, 0]) + abs(vessel[2, 1]) > 1e-9)
    is_target = vessel_frame == settings.target_frame
    to_target = invert_pose(vessel) if is_target else lookup_transform(settings.target_frame, fixed_frame)
    return CameraPose(
        fixed_frame=fixed_frame,
        rotation=camera[:3, :3],
        position=camera[:3, 3],
        height_m=float(height_m),
        vessel_position=vessel[:3, 3],
        to_target=to_target,
        is_target_on_vessel=vessel_frame in target_chain,
        has_odometry=fixed_frame != vessel_frame,
        has_measured_attitude=has_measured_attitude,
        attitude_sigma=math.radians(settings.attitude_sigma_deg)
        if has_measured_attitude
        else UNMEASURED_ATTITUDE_SIGMA,
    )


def _find_vessel_frame(transforms: TransformBuffer, camera_frame: str) -> str:
    """Return the `base_link` above the camera, or else the highest frame that it is rigidly attached to."""
    base_links = [frame for frame in transforms.list_ancestors(camera_frame) if frame.endswith("base_link")]
    return base_links[0] if base_links else transforms.list_ancestors(camera_frame, static_only=True)[-1]


def _find_fixed_frame(ancestors: list[str]) -> str:
    """Prefer `odom`, which does not jump. The z axis of `earth` is not vertical."""
    odometry_frames = [frame for frame in ancestors if frame.endswith("odom")]
    return (odometry_frames or [frame for frame in reversed(ancestors) if frame != "earth"] or ancestors)[0]
