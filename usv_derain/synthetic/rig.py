"""The calibration and mounting of a rendered camera, as the messages that a real vessel would publish."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from usv_derain.core.frames import Size
from usv_derain.geometry.camera_pose import OPTICAL_TO_BODY
from usv_derain.messages import cdr
from usv_derain.messages.cdr import make_message

VESSEL_FRAME, FIXED_FRAME = "base_link", "odom"
# A translation and a quaternion.
PoseValues = tuple[float, ...]


def make_pose_values(position: Any, roll: float, pitch: float, yaw: float) -> PoseValues:
    return (*position, *Rotation.from_euler("xyz", (roll, pitch, yaw)).as_quat())


def serialize_transform(parent: str, child: str, stamp_ns: int, values: PoseValues) -> bytes:
    parts = make_message("geometry_msgs/Vector3", *values[:3]), make_message("geometry_msgs/Quaternion", *values[3:])
    fields = cdr.make_header(stamp_ns, parent), child, make_message("geometry_msgs/Transform", *parts)
    return cdr.serialize_message(cdr.TRANSFORMS, [make_message("geometry_msgs/TransformStamped", *fields)])


@dataclass(frozen=True)
class CameraRig:
    size: Size
    height_m: float
    yaw_deg: float = 0
    pitch_deg: float = 0
    frame_id: str = "camera_optical_frame"
    center_y_fraction: float = 0.5
    distortion_model: str = "plumb_bob"
    distortion: tuple[float, ...] = (0, 0, 0, 0, 0)

    @property
    def matrix(self) -> NDArray[Any]:
        """The horizontal field of view is 64 degrees."""
        height, width = self.size
        return np.array([[0.8 * width, 0, width / 2], [0, 0.8 * width, self.center_y_fraction * height], [0, 0, 1]])

    @property
    def mounting(self) -> PoseValues:
        body = Rotation.from_euler("yz", (self.pitch_deg, self.yaw_deg), degrees=True)
        return (0, 0, self.height_m, *(body * Rotation.from_matrix(OPTICAL_TO_BODY[:3, :3])).as_quat())

    def serialize_mounting(self) -> bytes:
        return serialize_transform(VESSEL_FRAME, self.frame_id, 0, self.mounting)

    def serialize_info(self, stamp_ns: int) -> bytes:
        calibration = (
            np.array(self.distortion, float),
            self.matrix.ravel(),
            np.eye(3).ravel(),
            (self.matrix @ np.eye(3, 4)).ravel(),
        )
        region = make_message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        header = cdr.make_header(stamp_ns, self.frame_id)
        return cdr.serialize_message(
            cdr.CAMERA_INFO, header, *self.size, self.distortion_model, *calibration, 0, 0, region
        )
