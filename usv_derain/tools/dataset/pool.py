"""A bounded pool of the most valuable and most different frames seen so far."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from usv_derain.tools.dataset.candidate import Candidate
from usv_derain.tools.dataset.signature import VECTOR_LENGTH, Signature, is_near_duplicate

DUPLICATE_CHECK_COUNT = 8
ADJACENT_SEC = 1.0
# A duplicate replaces a frame only for a clear gain, since each replacement costs an image encoding.
REPLACEMENT_RATIO = 1.1
# No two frames are further apart.
MAX_DISTANCE = 255.0


class CandidatePool:
    """A frame's priority is its value times the square root of the distance to its nearest neighbour.

    `existing` describes the frames that the data set already has. They count as neighbours, and are never evicted.
    """

    def __init__(self, capacity: int, existing: Sequence[Signature]) -> None:
        self._existing_count, slot_count = len(existing), len(existing) + capacity + 1
        self._signatures: dict[int, Signature] = {}
        self._times_sec = np.full(slot_count, np.nan)
        self._candidates: dict[int, Candidate] = {}
        self._free_slots = list(range(slot_count - 1, len(existing) - 1, -1))
        self._vectors = np.zeros((slot_count, VECTOR_LENGTH), np.float32)
        # An infinite norm marks a free slot, and an infinite value one that cannot be evicted.
        self._squared_norms, self._values = np.full((2, slot_count), np.inf)
        self._nearest_distances, self._nearest_slots = np.full(slot_count, MAX_DISTANCE), np.full(slot_count, -1)
        for slot, signature in enumerate(existing):
            self._store_frame(slot, signature, np.nan)

    def __len__(self) -> int:
        return len(self._candidates)

    def set_existing_times(self, times_sec: Sequence[float | None]) -> None:
        """Set the times of the existing frames on the timeline of the source that is read next."""
        self._times_sec[: self._existing_count] = np.array(times_sec, float)

    def add_candidate(self, candidate: Candidate) -> list[Candidate]:
        """Return the frames that are dropped as a result, which may include `candidate`."""
        distances = self._compute_distances(candidate.signature.vector)
        is_adjacent = np.abs(self._times_sec - candidate.time_sec) <= ADJACENT_SEC
        duplicate_slots = [
            slot
            for slot in np.argsort(distances * np.where(is_adjacent, 0.1, 1))[:DUPLICATE_CHECK_COUNT].tolist()
            if slot in self._signatures
            and is_near_duplicate(candidate.signature, self._signatures[slot], is_adjacent[slot])
        ]
        if (candidate.value <= REPLACEMENT_RATIO * self._values[duplicate_slots]).any():
            return [candidate]
        dropped = [self._remove_slot(slot) for slot in duplicate_slots]
        distances[duplicate_slots] = np.inf
        slot = self._free_slots.pop()
        self._candidates[slot], self._values[slot] = candidate, candidate.value
        is_nearer = distances < self._nearest_distances
        self._nearest_distances[is_nearer], self._nearest_slots[is_nearer] = distances[is_nearer], slot
        self._set_nearest(slot, distances)
        self._store_frame(slot, candidate.signature, candidate.time_sec)
        if not self._free_slots:
            dropped.append(self._remove_slot(int(_compute_priorities(self._values, self._nearest_distances).argmin())))
        return dropped

    def rank_candidates(self) -> Iterator[Candidate]:
        """Yield the frames greedily: each has the best priority relative to the existing and the earlier ones."""
        slots = list(self._candidates)
        distances = np.full(len(slots), MAX_DISTANCE)
        for slot in range(self._existing_count):
            distances = np.minimum(distances, self._compute_distances(self._vectors[slot])[slots])
        values = self._values[slots]
        for _ in slots:
            index = int(_compute_priorities(values, distances).argmax())
            values[index] = -1
            yield self._candidates[slots[index]]
            distances = np.minimum(distances, self._compute_distances(self._vectors[slots[index]])[slots])

    def _store_frame(self, slot: int, signature: Signature, time_sec: float) -> None:
        self._signatures[slot], self._times_sec[slot] = signature, time_sec
        self._vectors[slot], self._squared_norms[slot] = signature.vector, signature.vector @ signature.vector

    def _compute_distances(self, vector: NDArray[Any]) -> NDArray[Any]:
        # einsum, because the threads of BLAS would spin against those of the detector.
        products = np.einsum("ij,j", self._vectors, vector)
        return np.sqrt((self._squared_norms - 2 * products + vector @ vector).clip(min=1e-4))

    def _set_nearest(self, slot: int, distances: NDArray[Any]) -> None:
        distances[slot] = MAX_DISTANCE
        self._nearest_distances[slot], self._nearest_slots[slot] = distances.min(), distances.argmin()

    def _remove_slot(self, slot: int) -> Candidate:
        del self._signatures[slot]
        candidate = self._candidates.pop(slot)
        self._squared_norms[slot] = self._values[slot] = np.inf
        self._free_slots.append(slot)
        for other in np.flatnonzero((self._nearest_slots == slot) & np.isfinite(self._values)).tolist():
            self._set_nearest(other, self._compute_distances(self._vectors[other]))
        return candidate


def _compute_priorities(values: NDArray[Any], distances: NDArray[Any]) -> NDArray[Any]:
    return values * np.sqrt(distances)
