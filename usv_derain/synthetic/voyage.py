"""A vessel that rolls and turns among moving ships, rendered with exact geometry, to test contacts against."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from usv_derain.core.frames import Bgr, Size
from usv_derain.geometry.boxes import Boxes
from usv_derain.geometry.camera_pose import OPTICAL_TO_BODY
from usv_derain.geometry.transforms import Pose, invert_pose, make_pose
from usv_derain.synthetic.rig import CameraRig, PoseValues, make_pose_values
from usv_derain.synthetic.seascape import HORIZON_FRACTION, Seascape
from usv_derain.synthetic.ship_sprites import CANVAS_HEIGHT, CANVAS_WIDTH, render_ship_sprite

# The level view that is rotated into the frame is this much larger.
CANVAS_SCALE = 1.5


@dataclass(frozen=True)
class Ship:
    range_m: float  # at time 0, from the fixed frame's origin
    bearing_deg: float
    length_m: float
    velocity: tuple[float, float] = (0, 0)

    def get_position(self, time_sec: float) -> NDArray[Any]:
        bearing = math.radians(self.bearing_deg)
        x, y = self.range_m * np.array([math.cos(bearing), math.sin(bearing)]) + np.multiply(self.velocity, time_sec)
        return np.array([x, y, 0])


@dataclass(frozen=True)
class Voyage:
    ships: Sequence[Ship]
    speed: float = 2
    turn_deg_per_sec: float = 0
    roll_deg: float = 4
    pitch_deg: float = 1

    def get_vessel_pose(self, time_sec: float) -> PoseValues:
        yaw = math.radians(self.turn_deg_per_sec * time_sec)
        chord = self.speed * time_sec * np.sinc(yaw / 2 / np.pi)
        roll, pitch = self.roll_deg * math.sin(1.6 * time_sec + 0.5), self.pitch_deg * math.sin(1.1 * time_sec)
        return make_pose_values(
            (chord * math.cos(yaw / 2), chord * math.sin(yaw / 2), 0), math.radians(roll), math.radians(pitch), yaw
        )

    def get_ship_positions(self, time_sec: float) -> NDArray[Any]:
        """Return the middle of each ship's waterline in the vessel's frame."""
        to_vessel = invert_pose(make_pose(self.get_vessel_pose(time_sec)))
        return (
            np.reshape([ship.get_position(time_sec) for ship in self.ships], (-1, 3)) @ to_vessel[:3, :3].T
            + to_vessel[:3, 3]
        )

    def get_boxes(self, rig: CameraRig, time_sec: float) -> Boxes:
        """Return each ship's box, with the rig's distortion. It is not clipped, and is NaN behind the camera."""
        to_camera, boxes = invert_pose(self._get_camera_pose(rig, time_sec)), []
        for corners in self._get_corners(rig, time_sec):
            points, zeros = corners @ to_camera[:3, :3].T + to_camera[:3, 3], np.zeros(3)
            project: Any = cv2.fisheye.projectPoints if rig.distortion_model == "equidistant" else cv2.projectPoints
            pixels = project(points[None], zeros, zeros, rig.matrix, np.array(rig.distortion, float))[0].reshape(-1, 2)
            boxes.append([*pixels.min(0), *pixels.max(0)] if points[:, 2].min() > 0 else [np.nan] * 4)
        return np.reshape(boxes, (-1, 4))

    def render_frame(self, rig: CameraRig, time_sec: float) -> Bgr:
        """Render the view of a rig that has no distortion."""
        camera, (height, width) = (
            self._get_camera_pose(rig, time_sec),
            (round(CANVAS_SCALE * side) for side in rig.size),
        )
        yaw = math.atan2(camera[1, 2], camera[0, 2])
        level = make_pose(make_pose_values(camera[:3, 3], 0, 0, yaw)) @ OPTICAL_TO_BODY
        level_matrix = rig.matrix
        level_matrix[:2, 2] = width / 2, int(HORIZON_FRACTION * height)
        # OpenCV puts a pixel's centre, and not its corner, at integer coordinates.
        to_centers = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
        to_frame = to_centers @ rig.matrix @ camera[:3, :3].T
        homography = to_frame @ level[:3, :3] @ np.linalg.inv(to_centers @ level_matrix)
        background = _get_seascape((height, width)).render_background(time_sec)
        frame: Any = cv2.warpPerspective(background, homography, rig.size[::-1], borderMode=cv2.BORDER_REFLECT)
        all_corners = self._get_corners(rig, time_sec) - camera[:3, 3]
        for index in np.argsort(-np.linalg.norm(all_corners[:, 0], axis=1)).tolist():
            points = all_corners[index] @ to_frame.T
            if points[:, 2].min() > 0:
                frame = _draw_ship(frame, points[:, :2] / points[:, 2:], index % 3)
        return frame

    def _get_camera_pose(self, rig: CameraRig, time_sec: float) -> Pose:
        return make_pose(self.get_vessel_pose(time_sec)) @ make_pose(rig.mounting)

    def _get_corners(self, rig: CameraRig, time_sec: float) -> NDArray[Any]:
        """Each ship is a rectangle that faces the camera: top left, top right, bottom right, bottom left."""
        origin, corners = self._get_camera_pose(rig, time_sec)[:3, 3], []
        for ship in self.ships:
            position = ship.get_position(time_sec)
            right = np.cross(position - origin, (0, 0, 1))
            right, up = (
                right * ship.length_m / 2 / np.linalg.norm(right),
                np.array([0, 0, ship.length_m * CANVAS_HEIGHT / CANVAS_WIDTH]),
            )
            corners.append(position + np.array([up - right, up + right, right, -right]))
        return np.reshape(corners, (-1, 4, 3))


@cache
def _get_seascape(size: Size) -> Seascape:
    return Seascape(size)


def _draw_ship(frame: Bgr, corners: NDArray[Any], style: int) -> Bgr:
    length = int(np.clip(np.linalg.norm(corners[1] - corners[0]), 8, CANVAS_WIDTH))
    sprite = np.ascontiguousarray(render_ship_sprite(np.random.default_rng(style), length, style))
    source = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * sprite.shape[1::-1] - 0.5
    homography = cv2.getPerspectiveTransform(source.astype(np.float32), corners.astype(np.float32))
    layer: Any = cv2.warpPerspective(sprite, homography, frame.shape[1::-1])
    return cv2.add(cv2.multiply(frame, cv2.merge([~layer[..., 3]] * 3), scale=1 / 255), layer[..., :3])
