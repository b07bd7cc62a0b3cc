"""Contacts as they are published."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Contacts:
    """N contacts in the target frame. The velocities and closest approaches are NaN where the range is unknown."""

    ids: Sequence[str]
    labels: Sequence[str]
    scores: Sequence[float]
    positions: NDArray[Any]  # N x 3, on the sea surface
    covariances: NDArray[Any]  # N x 3 x 3
    is_range_known: NDArray[Any]
    sizes: NDArray[Any]  # N x 3: along the line of sight, across it, and up
    velocities: NDArray[Any]  # N x 3, over the fixed frame
    speed_sigmas: NDArray[Any]
    approach_distances: NDArray[Any]
    approach_times_sec: NDArray[Any]
    unseen_sec: NDArray[Any]  # since the last sighting
    camera_position: NDArray[Any]
    up: NDArray[Any]
