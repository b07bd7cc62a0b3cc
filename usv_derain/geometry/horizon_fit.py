"""Measure a camera's roll and pitch from the visible horizon."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from usv_derain.core.frames import Bgr, get_size
from usv_derain.geometry.boxes import Boxes
from usv_derain.geometry.camera_model import CameraModel
from usv_derain.geometry.camera_pose import UNMEASURED_ATTITUDE_SIGMA, CameraPose
from usv_derain.geometry.horizon import find_horizon

EARTH_RADIUS_M = 6.371e6
COLUMN_COUNT, GRID_ROW_COUNT, SAMPLE_ROW_COUNT = 24, 33, 32
SEARCH_SIGMAS = 3
# Around the line that `find_horizon` gives.
SEED_SEARCH_ANGLE = math.radians(1.5)
# In grey levels, summed over the three channels.
MIN_EDGE_HEIGHT = 12
MAX_RESIDUAL_PIXELS = 1.2
MIN_INLIER_COUNT = 6
MIN_SKY_SHARE, MIN_SEA_INLIER_SHARE, MIN_COAST_INLIER_SHARE = 0.7, 0.5, 0.6
# A coast's waterline lies below the horizon, by 1 degree for a camera 3 m up and 170 m away.
OPEN_SEA_SIGMA, COAST_SIGMA = math.radians(0.15), math.radians(1)
# The error of TF's attitude changes slowly, so one measurement of it serves for this long.
TILT_PERIOD_SEC = 0.095
MAX_TILT = math.radians(30)
# How fast the last measured attitude becomes uncertain, without TF's.
ATTITUDE_DRIFT_PER_SEC = math.radians(3)
# Each line hypothesis passes through one of these pairs of columns.
COLUMN_PAIRS = np.array([(first, first + gap) for gap in (7, 12, 17) for first in range(COLUMN_COUNT - gap)]).T


@dataclass(frozen=True)
class HorizonFit:
    up: NDArray[Any]  # the vertical, in the optical frame
    sigma: float


class AttitudeRefiner:
    """For one camera model."""

    def __init__(self, model: CameraModel) -> None:
        self.model, size = model, model.size
        self._xs, self._ys = (
            (np.arange(COLUMN_COUNT) + 0.5) * size[1] / COLUMN_COUNT,
            np.linspace(0, size[0], GRID_ROW_COUNT),
        )
        pixels = np.stack(np.meshgrid(self._xs, self._ys), 2).reshape(-1, 2)
        self._grid_rays = model.compute_rays(pixels).reshape(GRID_ROW_COUNT, COLUMN_COUNT, 3)
        # Three samples side by side average the noise of each column.
        columns = (self._xs[:, None] + (-2.5, -0.5, 1.5)).ravel()
        self._map_x = np.tile(columns, (SAMPLE_ROW_COUNT, 1)).astype(np.float32)
        self._last_fit: HorizonFit | None = None
        self._last_fit_sec = 0.0
        self._tilt: NDArray[Any] | None = None  # from the vertical of TF to that of the horizon
        self._tilt_sec = -math.inf

    def refine_pose(self, pose: CameraPose, bgr: Bgr | None, boxes: Boxes, stamp_sec: float) -> CameraPose:
        """Return `pose` with the attitude that the horizon in `bgr` supports. `bgr` is None for a blind frame."""
        dip = math.sqrt(2 * pose.height_m / EARTH_RADIUS_M)
        if not pose.has_measured_attitude:
            return self._replace_attitude(
                pose, None if bgr is None else self._search_horizon(bgr, boxes, dip), stamp_sec
            )
        prior, sigma = pose.rotation[2], pose.attitude_sigma
        if not 0 <= stamp_sec - self._tilt_sec < TILT_PERIOD_SEC:
            fit = None if bgr is None else self._fit_horizon(bgr, boxes, prior, SEARCH_SIGMAS * sigma, dip)
            self._tilt, self._tilt_sec = fit.up - prior if fit and fit.sigma == OPEN_SEA_SIGMA else None, stamp_sec
        if self._tilt is None:
            return pose
        weight = sigma**2 / (sigma**2 + OPEN_SEA_SIGMA**2)
        return pose.correct_attitude(prior + weight * self._tilt, OPEN_SEA_SIGMA * math.sqrt(weight))

    def _replace_attitude(self, pose: CameraPose, fit: HorizonFit | None, stamp_sec: float) -> CameraPose:
        # A bank or a quay that runs away from the camera is straight too, but far from level.
        max_tilt = MAX_TILT if fit and fit.sigma == OPEN_SEA_SIGMA else 2 * UNMEASURED_ATTITUDE_SIGMA
        if fit and fit.up @ pose.rotation[2] > math.cos(max_tilt):
            self._last_fit, self._last_fit_sec = fit, stamp_sec
        if self._last_fit is None:
            return pose
        sigma = self._last_fit.sigma + ATTITUDE_DRIFT_PER_SEC * abs(stamp_sec - self._last_fit_sec)
        return pose.correct_attitude(self._last_fit.up, min(sigma, UNMEASURED_ATTITUDE_SIGMA))

    def _search_horizon(self, bgr: Bgr, boxes: Boxes, dip: float) -> HorizonFit | None:
        (height, width), line = get_size(bgr), find_horizon(cv2.resize(bgr, (192, 128)))
        rows = [height * (line.left + fraction * (line.right - line.left)) for fraction in (0.2, 0.8)]
        left, right = self.model.compute_rays(np.c_[(0.2 * width, 0.8 * width), rows])
        normal = np.cross(right, left)
        fit = self._fit_horizon(bgr, boxes, normal / np.linalg.norm(normal), SEED_SEARCH_ANGLE, dip)
        # Ships do not float above the horizon, as they do above the edge of a deck or of a black bar.
        if (
            fit
            and len(boxes)
            and np.median(np.array(self.model.compute_waterline_rays(boxes.tolist())) @ fit.up) > COAST_SIGMA
        ):
            return None
        return fit

    def _fit_horizon(
        self, bgr: Bgr, boxes: Boxes, prior: NDArray[Any], search_angle: float, dip: float
    ) -> HorizonFit | None:
        """Fit a great circle to the strongest edge of each column, within `search_angle` of the expected horizon."""
        columns, elevations = np.arange(COLUMN_COUNT), self._grid_rays @ prior
        is_crossing = (elevations[:-1] > 0) & (elevations[1:] <= 0)
        rows = is_crossing.argmax(0)
        upper_rays, cell_height = self._grid_rays[rows, columns], self._ys[1]
        ray_steps = (self._grid_rays[rows + 1, columns] - upper_rays) / cell_height
        pixel_angles = -ray_steps @ prior
        is_valid = is_crossing.any(0)
        if is_valid.sum() < MIN_INLIER_COUNT:
            return None
        pixel_angle = float(pixel_angles[is_valid].mean())
        offsets = np.where(is_valid, elevations[rows, columns] / np.where(is_valid, pixel_angles, 1), 0)
        step = max(2 * search_angle / pixel_angle / SAMPLE_ROW_COUNT, 1)
        edge_offsets, is_edge, is_below_sky = self._find_edges(bgr, self._ys[rows] + offsets, step)
        # A large ship's waterline is long and straight too.
        (x1, y1, x2, y2), edge_ys = boxes.T[..., None], self._ys[rows] + offsets + edge_offsets
        is_valid &= ~((x1 < self._xs) & (self._xs < x2) & (y1 < edge_ys) & (edge_ys < 1.1 * y2 - 0.1 * y1)).any(0)
        column_count, is_valid = is_valid.sum(), is_valid & is_edge
        rays = np.nan_to_num(upper_rays + (offsets + edge_offsets)[:, None] * ray_steps)
        # Solve elevation + dip = basis @ tilt, where the tilt is a small change of the vertical.
        level_rays = rays - np.outer(rays @ prior, prior)
        basis, targets = level_rays[:, ::2], rays @ prior + dip
        is_inlier = _select_inliers(basis, targets, is_valid, MAX_RESIDUAL_PIXELS * pixel_angle * max(step / 2, 1))
        if is_inlier.sum() < MIN_INLIER_COUNT:
            return None
        basis, targets = basis[is_inlier], targets[is_inlier]
        tilt_x, tilt_z = np.linalg.solve(basis.T @ basis + 1e-9 * np.eye(2), basis.T @ targets)
        tilt = np.array([tilt_x, 0, tilt_z])
        up = prior - tilt + (tilt @ prior) * prior
        sky_share, inlier_share = is_below_sky[is_inlier].mean(), is_inlier.sum() / column_count
        is_open_sea = sky_share > MIN_SKY_SHARE and inlier_share >= MIN_SEA_INLIER_SHARE
        # A skyline is rarely straight for long, and a waterline has land above it.
        is_coast = sky_share < 1 - MIN_SKY_SHARE and inlier_share >= MIN_COAST_INLIER_SHARE
        if not (is_open_sea or is_coast):
            return None
        return HorizonFit(up / np.linalg.norm(up), OPEN_SEA_SIGMA if is_open_sea else COAST_SIGMA)

    def _find_edges(self, bgr: Bgr, center_ys: NDArray[Any], step: float) -> tuple[NDArray[Any], ...]:
        """Return each column's strongest edge as an offset in pixels, whether it is one, and whether sky is above."""
        offsets = (np.arange(SAMPLE_ROW_COUNT) - (SAMPLE_ROW_COUNT - 1) / 2) * step
        map_y = (offsets[:, None] + center_ys - 0.5).astype(np.float32).repeat(3, 1)
        samples = cv2.remap(bgr, self._map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        profiles = cv2.resize(
            samples.astype(np.float32), (COLUMN_COUNT, SAMPLE_ROW_COUNT), interpolation=cv2.INTER_AREA
        )
        differences = profiles[:-2] - profiles[2:]
        gradients, columns = np.abs(differences) @ np.ones(3, np.float32), np.arange(COLUMN_COUNT)
        peaks = gradients[1:-1].argmax(0) + 1
        above, peak, below = gradients[peaks + np.array([[-1], [0], [1]]), columns]
        subpixel = (below - above) / (above + peak + below + 1e-6)
        is_higher = np.arange(len(gradients))[:, None] < peaks - 2
        is_below_sky = ((gradients * is_higher).max(0) < 0.35 * peak) & (differences[peaks, columns].sum(1) > 0)
        return offsets[peaks + 1] + subpixel * step, peak >= MIN_EDGE_HEIGHT, is_below_sky


def _select_inliers(
    basis: NDArray[Any], targets: NDArray[Any], is_valid: NDArray[Any], tolerance: float
) -> NDArray[Any]:
    """Return the largest set of valid columns that agree with the solution through a pair of them."""
    (first, second), (first_target, second_target) = basis[COLUMN_PAIRS], targets[COLUMN_PAIRS]
    determinants = first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]
    adjugate_products = (first_target[:, None] * second - second_target[:, None] * first)[:, ::-1] * (1, -1)
    residuals = adjugate_products @ basis.T - determinants[:, None] * targets
    is_inlier = (np.abs(residuals) < tolerance * np.abs(determinants)[:, None]) & is_valid
    return is_inlier[is_inlier.sum(1).argmax()]
