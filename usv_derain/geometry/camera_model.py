"""Pixels to rays in the camera's optical frame: x right, y down, z forward."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from usv_derain.core.errors import FrameError
from usv_derain.core.frames import Size

UNDISTORT_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-4)
# OpenCV 5 merged undistortPointsIter into undistortPoints.
_undistort_points = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
IDENTITY = np.eye(3)
PINHOLE_MODELS = ("", "none", "pinhole", "plumb_bob", "radtan", "rational_polynomial")
FISHEYE_MODELS = ("equidistant", "fisheye", "kannala_brandt")
RECTIFIED_WORDS = {"rect", "rectified", "undistorted"}
MAX_REPROJECTION_ERROR_PIXELS = 1.0


def is_rectified_topic(topic: str) -> bool:
    return bool(RECTIFIED_WORDS.intersection(topic.replace("/", "_").split("_")))


def rectify_camera_info(info: Any) -> Any:
    """Return a `CameraInfo` whose `k` and `d` describe the rectified image, whatever topic that is published on."""
    matrix = np.reshape(info.p, (3, 4))[:, :3].ravel() if info.p[0] else info.k
    return replace(info, distortion_model="plumb_bob", d=np.zeros(5), k=matrix, r=np.eye(3).ravel())


@dataclass(frozen=True)
class CameraModel:
    matrix: NDArray[Any]
    distortion: NDArray[Any]
    is_fisheye: bool
    size: Size

    @classmethod
    def from_info(cls, info: Any, size: Size) -> "CameraModel | None":
        """Build the model for frames of `size`. Return None if `info` is uncalibrated, and raise if it is invalid."""
        matrix, distortion = np.array(info.k, float).reshape(3, 3), np.array(info.d, float)
        if not (np.isfinite(matrix).all() and np.isfinite(distortion).all()):
            raise FrameError("no bearings: the CameraInfo has NaN or infinite values")
        if matrix[0, 0] == 0:
            return None
        if not (matrix[0, 0] > 0 and matrix[1, 1] > 0):
            raise FrameError(f"no bearings: the CameraInfo's focal lengths are {matrix[0, 0]:g} and {matrix[1, 1]:g}")
        model_name = info.distortion_model.lower()
        is_fisheye = model_name in FISHEYE_MODELS
        # An equidistant lens is not a pinhole even if all its coefficients are zero.
        distortion = distortion if distortion.any() else np.zeros(4)
        is_pinhole = model_name in PINHOLE_MODELS and len(distortion) in (4, 5, 8, 12, 14)
        if not (is_pinhole or (is_fisheye and len(distortion) >= 4)):
            raise FrameError(
                f"no bearings: unsupported distortion model {info.distortion_model!r} with {len(info.d)} coefficients"
            )
        # A region of interest shifts the principal point. Binning and scaling are inferred from the frame size.
        roi_size = np.array([info.roi.width or info.width or size[1], info.roi.height or info.height or size[0]])
        matrix[:2, 2] -= (info.roi.x_offset, info.roi.y_offset)
        matrix[:2] *= (size[::-1] / roi_size)[:, None]
        return cls(matrix, distortion, is_fisheye, size)

    def compute_waterline_rays(self, boxes: Sequence[Sequence[float]]) -> list[Any]:
        """Return the unit ray through the midpoint of each box's bottom edge, or zeros where the model has none."""
        pixels = np.reshape([[(x1 + x2) / 2, y2] for x1, _, x2, y2 in boxes], (-1, 2))
        return list(np.nan_to_num(self.compute_rays(pixels)).tolist())

    def compute_rays(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Return the unit rays through N x 2 `pixels`, or NaN where the model has none."""
        if self.is_fisheye:
            return self._unproject_fisheye(pixels)
        if len(pixels) and self.distortion.any():
            rays = self._unproject_pinhole(np.ascontiguousarray(pixels, float), check_result=not self._is_invertible)
        else:
            rays = np.ones((len(pixels), 3))
            rays[:, :2] = (pixels - self.matrix[:2, 2]) / self.matrix.diagonal()[:2]
        return rays / np.sqrt(np.square(rays) @ np.ones((3, 1)))

    @cached_property
    def _is_invertible(self) -> bool:
        """Whether the distortion can be undone over the whole frame."""
        pixels = np.indices((9, 9)).reshape(2, -1).T * np.divide(self.size[::-1], 8)
        return bool(np.isfinite(self._unproject_pinhole(np.ascontiguousarray(pixels), check_result=True)).all())

    def _unproject_pinhole(self, pixels: NDArray[Any], check_result: bool) -> NDArray[Any]:
        normalized = _undistort_points(
            pixels[:, None], self.matrix, self.distortion, R=IDENTITY, P=IDENTITY, criteria=UNDISTORT_CRITERIA
        )
        rays = np.ones((len(pixels), 3))
        rays[:, :2] = normalized[:, 0]
        if not check_result:
            return rays
        # Beyond the radius at which the polynomial turns back, the iteration returns an arbitrary point.
        reprojected = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), self.matrix, self.distortion)[0][:, 0]
        errors = np.linalg.norm(reprojected - pixels, axis=1, keepdims=True)
        return np.where(errors <= MAX_REPROJECTION_ERROR_PIXELS, rays, np.nan)

    @cached_property
    def _fisheye_table(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The normalised radius at each angle from the axis, for as long as it rises; and those angles."""
        angles = np.linspace(0, np.pi, 2048)
        radii = angles * np.polyval([*self.distortion[3::-1], 1], angles**2)
        count = np.append(np.diff(radii) > 0, False).argmin() + 1
        return radii[:count], angles[:count]

    def _unproject_fisheye(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """OpenCV's function stops at 90 degrees from the axis, so this inverts a table of the lens's polynomial."""
        points = (pixels - self.matrix[:2, 2]) / self.matrix.diagonal()[:2]
        polar = np.interp(np.hypot(*points.T), *self._fisheye_table, right=np.nan)
        azimuth = np.arctan2(points[:, 1], points[:, 0])
        return np.c_[np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)]
