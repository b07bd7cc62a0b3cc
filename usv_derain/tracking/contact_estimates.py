"""Turn the tracker's states into published contacts: total covariance, velocity and closest point of approach."""

from collections import deque

import numpy as np

from usv_derain.geometry.camera_pose import CameraPose
from usv_derain.geometry.contacts import Contacts
from usv_derain.tracking.contact_filter import Array
from usv_derain.tracking.contact_tracker import ContactTracker

# The range is unknown once its bias reaches this fraction of it: the 95% interval then nears the horizon.
MAX_RANGE_BIAS_FRACTION = 0.33
UNKNOWN_RANGE_SIGMA_M = 10_000.0
SURFACE_VARIANCE = 0.25
OWN_VELOCITY_WINDOW_SEC = 1.0


class OwnVelocity:
    """The vessel's velocity in the fixed frame, from its positions at the recent frames."""

    def __init__(self) -> None:
        self._history: deque[tuple[float, Array]] = deque()

    def update_velocity(self, stamp_sec: float, position: Array) -> Array:
        history = self._history
        if history and not history[0][0] <= stamp_sec:
            history.clear()
        while len(history) > 1 and history[1][0] <= stamp_sec - OWN_VELOCITY_WINDOW_SEC:
            history.popleft()
        if not history or stamp_sec > history[-1][0]:
            history.append((stamp_sec, position))
        return (position - history[0][1]) / max(stamp_sec - history[0][0], 1e-3)


def estimate_contacts(tracker: ContactTracker, pose: CameraPose, stamp_sec: float, own_velocity: Array) -> Contacts:
    rows = [row for row, record in enumerate(tracker.records) if record.id]
    records, indices = [tracker.records[row] for row in rows], np.array(rows, int)
    states, attributes = tracker.states[indices], tracker.attributes[indices]
    positions, velocities = states.means[:, :2], states.means[:, 2:]
    offsets = positions - pose.position[:2]
    ranges = np.maximum(np.hypot(*offsets.T), 1e-3)
    bias_fractions = np.sqrt(attributes[:, 3]) * ranges
    is_known = bias_fractions < MAX_RANGE_BIAS_FRACTION
    # The filter averages the jitter, but not the bias. The far side of the range's interval is the longer one.
    range_sigmas = np.where(is_known, ranges * bias_fractions * (1 + bias_fractions / 2), UNKNOWN_RANGE_SIGMA_M)
    radial = offsets * (range_sigmas / ranges)[:, None]
    lateral = offsets[:, ::-1] * (-1, 1) * np.sqrt(attributes[:, 2:3])
    covariances = (
        states.covariances[:, :2, :2] + radial[:, None] * radial[..., None] + lateral[:, None] * lateral[..., None]
    )

    velocities = np.where(is_known[:, None], velocities, np.nan)
    relative_positions, relative_velocities = positions - pose.vessel_position[:2], velocities - own_velocity[:2]
    closing_rates = -(relative_positions * relative_velocities).sum(1)
    times_sec = np.maximum(closing_rates, 0) / np.maximum(np.square(relative_velocities).sum(1), 1e-6)
    axes, up, translation = pose.to_target[:3, :2], pose.to_target[:3, 2], pose.to_target[:3, 3]
    widths, heights = attributes[:, :2].T
    return Contacts(
        ids=[record.id for record in records],
        labels=[record.label for record in records],
        scores=[record.score for record in records],
        positions=positions @ axes.T + (translation + up * (pose.position[2] - pose.height_m)),
        covariances=axes @ covariances @ axes.T + SURFACE_VARIANCE * np.outer(up, up),
        is_range_known=is_known,
        # One view does not show a ship's depth.
        sizes=np.array([np.minimum(widths, heights), widths, heights]).T,
        velocities=velocities @ axes.T,
        speed_sigmas=np.sqrt(states.covariances[:, 2, 2] + states.covariances[:, 3, 3]),
        approach_distances=np.hypot(*(relative_positions + times_sec[:, None] * relative_velocities).T),
        approach_times_sec=times_sec,
        unseen_sec=np.maximum(stamp_sec - np.array([record.last_seen_sec for record in records]), 0),
        camera_position=pose.to_target[:3, :3] @ pose.position + translation,
        up=up,
    )
