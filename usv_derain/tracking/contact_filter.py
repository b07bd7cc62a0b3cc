"""A constant-velocity Kalman filter over all contacts at once, in the fixed frame.

Each update runs in bearing and inverse range about the camera. There it is linear, so a contact near the horizon, whose
range is unobservable, neither overshoots nor gains a false confidence.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from simdkalman import primitives

Array = NDArray[Any]
ACCELERATION_DENSITY = 0.1  # m^2 / s^3
INITIAL_SPEED_SIGMA = 6.0
# Beyond this range the noise of the motion grows with the range, since a wrong range scales the apparent speed.
NOISE_REFERENCE_RANGE_M = 200.0
POSITION_MODEL, IDENTITY = np.eye(2, 4), np.eye(4)


@dataclass(frozen=True)
class States:
    """N states of x, y, vx, vy; in polar form, the bearing and the inverse range replace x and y."""

    means: Array
    covariances: Array

    def __getitem__(self, selection: Any) -> "States":
        return States(self.means[selection], self.covariances[selection])

    def append_states(self, other: "States") -> "States":
        return States(np.concatenate([self.means, other.means]), np.concatenate([self.covariances, other.covariances]))


def create_polar_states(values: Array, variances: Array) -> States:
    speed_sigmas = INITIAL_SPEED_SIGMA * np.maximum(1 / (values[:, 1:] * NOISE_REFERENCE_RANGE_M), 1)
    diagonals = np.hstack([variances, speed_sigmas**2, speed_sigmas**2])
    return States(np.hstack([values, np.zeros_like(values)]), diagonals[:, None] * IDENTITY)


def predict_states(states: States, elapsed_sec: float, origin: Array) -> States:
    """`elapsed_sec` is negative for a camera whose frame is older than another's; that adds no noise."""
    transition, t = IDENTITY + elapsed_sec * np.eye(4, k=2), max(elapsed_sec, 0)
    a, b = t**3 / 3, t**2 / 2
    noise = ACCELERATION_DENSITY * np.array([[a, 0, b, 0], [0, a, 0, b], [b, 0, t, 0], [0, b, 0, t]])
    scales = np.maximum(np.square(states.means[:, :2] - origin).sum(1) / NOISE_REFERENCE_RANGE_M**2, 1)
    means, covariances = primitives.predict(
        states.means[..., None], states.covariances, transition, scales[:, None, None] * noise
    )
    return States(means[..., 0], covariances)


def update_polar_states(states: States, values: Array, variances: Array) -> States:
    noise = variances[:, None] * IDENTITY[:2, :2]
    means, covariances = primitives.update(
        states.means[..., None], states.covariances, POSITION_MODEL, noise, values[..., None]
    )
    return States(means[..., 0], covariances)


def convert_to_polar(states: States, origin: Array) -> States:
    x, y = (states.means[:, :2] - origin).T
    q = 1 / np.maximum(np.hypot(x, y), 1e-3)
    return _replace_position(states, (np.arctan2(y, x), q), ((-y * q**2, x * q**2), (-x * q**3, -y * q**3)))


def convert_to_cartesian(states: States, origin: Array) -> States:
    bearings, ranges = states.means[:, 0], 1 / states.means[:, 1]
    x, y = ranges * np.cos(bearings), ranges * np.sin(bearings)
    return _replace_position(states, (x + origin[0], y + origin[1]), ((-y, -x * ranges), (x, -y * ranges)))


def _replace_position(states: States, position: Any, jacobian: Any) -> States:
    means, transforms = states.means.copy(), IDENTITY[None].repeat(len(states.means), 0)
    means.T[:2], transforms[:, :2, :2] = position, np.array(jacobian).transpose(2, 0, 1)
    return States(means, transforms @ states.covariances @ transforms.transpose(0, 2, 1))
